package jail_test

import (
	"os"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

func TestFoldersAboveTheWorkspaceListOnlyTheWayDown(t *testing.T) {
	const throughDescriptor = `
import os
home = os.open("..", os.O_RDONLY)
at = lambda path, flags: os.open(path, flags, dir_fd=home)
print(os.read(at("project/file", os.O_RDONLY), 9), os.stat("project/file", dir_fd=home).st_size, open(f"/proc/self/fd/{home}/project/file").read())
os.close(at("project/new", os.O_CREAT))
for path, flags in ("diary", os.O_RDONLY), ("../outside", os.O_RDONLY), ("planted", os.O_CREAT), (f"/proc/self/fd/{home}/diary", os.O_RDONLY):
    try: at(path, flags); print("opened", path)
    except OSError: pass
step = os.open("/", os.O_RDONLY)
for name in os.getcwd().split("/")[1:]:
    assert name in os.listdir(step), name
    entry = os.stat(name, dir_fd=step, follow_symlinks=False)
    step = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=step)
    assert os.path.samestat(os.fstat(step), entry), name
assert os.path.samestat(os.fstat(home), os.stat("..")) and os.path.samestat(os.fstat(os.open("/", os.O_RDONLY)), os.stat("/"))
assert os.path.samestat(os.fstat(step), os.stat("."))
os.fchdir(home)
print(open("project/file").read(), sorted(os.listdir(f"/proc/self/fd/{home}")))
os.chdir("project")
print(os.getcwd())`
	everywhere(t, func(w *world) {
		testhost.Need(w, "python3")
		w.write("file", "mine")
		w.write(w.home+"/diary", secret)
		notes := w.write(w.home+"/notes/approved", "approved")
		w.write(w.home+"/notes/other", secret)
		listing := func(policy jail.Policy, folder, want string) {
			w.Helper()
			listed := w.shWith(policy, "echo $(LC_ALL=C ls -A "+folder+")").works()
			listed.expect(strings.TrimSpace(listed.output) == want, "only "+want)
		}
		listing(writable, "..", ".marex project")
		listing(writable, "../..", "home")
		listing(jail.Policy{Read: []string{notes}}, "../notes", "approved")
		listing(jail.Policy{Write: []string{notes}}, "../notes", "approved")
		listing(writable, "..", ".marex project")
		w.sh("exec 3< ../notes").denied(jail.RuleOutside)

		used := w.run(jail.Command{Args: []string{"python3", "-c", throughDescriptor}, Policy: writable}).works().keepsSecret()
		used.expect(used.output == "b'mine' 4 mine\nmine ['.marex', 'project']\n"+w.workspace+"\n" && w.exists("new"), "each use to reach the workspace, and nothing else")

		before, _ := os.ReadDir(w.config.Private + "/settings")
		w.restart()
		if after, _ := os.ReadDir(w.config.Private + "/settings"); len(after) != len(before)-1 {
			w.Errorf("the jail's mirrors are to go with it; before: %v, after: %v", before, after)
		}
	})
}

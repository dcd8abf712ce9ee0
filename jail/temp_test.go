package jail_test

import (
	"os"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

func (w *world) folderIn(temp string) string {
	top, err := os.MkdirTemp(temp, "marex-test-")
	w.must(err)
	w.Cleanup(func() { os.RemoveAll(top) })
	return top
}

// moveInto puts the workspace two levels down in a temp folder of the host's, and returns the level between.
func (w *world) moveInto(temp string) string {
	top := w.folderIn(temp)
	w.workspace = top + "/project"
	w.config.Workspace = w.workspace
	w.must(os.Mkdir(w.workspace, 0o755))
	return top
}

func TestApprovingATempFolderOpensWhatLiesBesideTheWorkspace(t *testing.T) {
	everywhere(t, func(w *world) {
		for _, temp := range []string{"/tmp", "/dev/shm"} {
			beside := w.write(w.moveInto(temp)+"/beside", secret)
			w.sh("cat " + beside).denied(jail.RuleOutside)
			w.shWith(jail.Policy{Read: []string{temp}}, "cat "+beside).works().prints(secret)
			w.shWith(jail.Policy{Write: []string{temp}}, "echo changed > "+beside).works()
			if got := w.content(beside); got != "changed\n" {
				w.Errorf("%s holds %q", beside, got)
			}
			w.restart()
		}
	})
}

func TestATempFolderCannotCarryAnApprovedPathAway(t *testing.T) {
	everywhere(t, func(w *world) {
		top := w.folderIn("/tmp")
		file := w.write(top+"/approved/file", "old")
		w.sh("mkdir " + top).works() // the jail's own, under the same name
		w.background(shell(jail.Policy{Read: []string{top + "/approved"}}, "cat "+file+"; echo; exec sleep 600"))
		w.sh("mv " + top + " /tmp/moved").denied(jail.RuleHidden)
		w.sh("rmdir " + top + "/approved").prints("busy")
	}, testhost.Native())
}

func TestWithoutASupervisorNoWriteBesideTheWorkspaceIsLost(t *testing.T) {
	everywhere(t, func(w *world) {
		o := w.sh("echo x > " + w.moveInto("/tmp") + "/beside")
		o.expect(o.Status != 0, "failure")
		w.sh("echo x > file; echo x > /tmp/file").works()
	}, testhost.Native().WithListener())
}

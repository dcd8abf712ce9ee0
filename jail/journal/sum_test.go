package journal

import (
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
)

func TestTheSumOfAnIndexIsWhatIsStaged(t *testing.T) {
	testhost.Need(t, "git")
	for name, setUp := range map[string]string{
		"version 2": "git init -q",
		"version 4": "git init -q && git config index.version 4",
		"sha256":    "git init -q --object-format=sha256",
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			sumAfter := func(script string) uint64 {
				git := exec.Command("sh", "-c", script)
				git.Dir, git.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
				if out, err := git.CombinedOutput(); err != nil {
					t.Fatalf("%s: %v\n%s", script, err, out)
				}
				state, err := lookAt(unix.AT_FDCWD, dir+"/.git/index")
				must(t, err)
				return sumAt(unix.AT_FDCWD, dir+"/.git/index", "index", state)
			}
			first := sumAfter(setUp + " && mkdir d && echo 1 >d/a && echo 2 >d/ab && git add d")
			if sumAfter("touch -d 2001-01-01 d/a && git status && git write-tree") != first {
				t.Error("a refresh changed the sum")
			}
			seen := map[uint64]bool{first: true}
			for _, script := range []string{"echo 3 >d/a && git add d", "chmod +x d/a && git add d", "git mv d/ab d/ac", "touch n && git add -N n"} {
				sum := sumAfter(script)
				if seen[sum] {
					t.Errorf("%s left the sum as it was", script)
				}
				seen[sum] = true
			}
		})
	}
}

package journal

import (
	"os"
	"os/exec"
	"testing"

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
				index, err := os.ReadFile(dir + "/.git/index")
				must(t, err)
				for n := range len(index) { // no cut may crash the parser
					stagedSum(index[:n])
				}
				sum, ok := stagedSum(index)
				if !ok {
					t.Fatalf("%s: the index does not parse", script)
				}
				return sum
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

func FuzzStagedSum(f *testing.F) {
	for _, version := range []string{"\x02", "\x04"} {
		f.Add(append([]byte("DIRC\x00\x00\x00"+version+"\x00\x00\x00\x01"), make([]byte, 84)...))
	}
	f.Fuzz(func(t *testing.T, index []byte) {
		if sum, ok := stagedSum(index); ok == (sum == 0) {
			t.Errorf("got %d, %v", sum, ok)
		}
	})
}

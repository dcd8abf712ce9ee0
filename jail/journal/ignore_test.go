package journal

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
)

func TestIgnores(t *testing.T) {
	testhost.Need(t, "git")
	d := newDesk(t)
	setUp := exec.Command("sh", "-ec", `git init -q; mkdir -p dist sub inner/.git cache tool logs
		printf '\357\273\277*.o\r\n/dist/\r\n' >.gitignore; echo '!kept.o' >sub/.gitignore; echo local >>.git/info/exclude
		printf '# made by a tool\n*\n' >tool/.gitignore; printf '*\n!keep\n' >logs/.gitignore
		touch dist/tracked cache/CACHEDIR.TAG; git add -f dist/tracked`)
	setUp.Dir, setUp.Env = d.work, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + d.work}
	if out, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	tree := NewTree(d.root)
	defer tree.Forget()
	ignores := NewIgnores(tree, d.work)
	for path, want := range map[string]string{
		"main.c": "", "main.o": "main.o", "sub/a.o": "sub/a.o", "sub/kept.o": "", "local": "local",
		"dist/a/b": "dist", "sub/dist/a": "", "dist/tracked": "", "inner/a.o": "", ".git/a.o": "", "../a.o": "",
		"cache/a": "cache", "tool/a": "tool", "logs/a": "logs/a", "logs/keep": "", "sub/node_modules/a/b": "sub/node_modules",
	} {
		if got := strings.TrimPrefix(ignores.Top(filepath.Join(d.work, path), false), d.work+"/"); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func FuzzPackedRefs(f *testing.F) {
	f.Add([]byte("# pack-refs with: peeled\n" + strings.Repeat("a", 40) + " refs/heads/main\n^" + strings.Repeat("b", 40) + "\n"))
	f.Fuzz(func(t *testing.T, content []byte) {
		for name := range ParsePackedRefs(content) {
			if !strings.HasPrefix(filepath.Join("/git", name), "/git/refs/") {
				t.Errorf("%q leads out of refs", name)
			}
		}
	})
}

package tools

import (
	"os/exec"
	"testing"

	"marex/internal/testkit/testhost"
)

func TestGlobFindsWhatGitTracksDespiteIgnoreRules(t *testing.T) {
	testhost.Need(t, "git")
	w := newTree(t, ".gitignore", "*.log\nbuild/\n", "build/.gitignore", "!junk\n")
	for _, name := range []string{"kept.log", "junk.log", "build/junk", "build/deep/kept", "build/deep/junk", "build/other/junk", "build.x", "src/kept.log", "src/junk.log"} {
		w.put(name, "x")
	}
	git := exec.Command("sh", "-ec", "git init -q; git add -f kept.log build/deep/kept src/kept.log; git ls-files -co --exclude-standard | LC_ALL=C sort")
	git.Dir = w.root
	want, err := git.Output()
	must(t, err)
	wantWords(t, string(want), "build/deep/kept")
	wantText(t, w.run(".", GlobArgs{Pattern: "**/*"}).Text, string(want))
	wantText(t, w.run("src", GlobArgs{Pattern: "*"}).Text, "src/kept.log\n")
}

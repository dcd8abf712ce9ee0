package tools

import (
	"fmt"
	"math/rand"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"pgregory.net/rapid"

	"marex/internal/testkit/testhost"
)

func TestGlob(t *testing.T) {
	w := newTree(t, "a.go", "", "b.md", "", "src/c.go", "", "src/deep/d.go", "", "src/[id].ts", "", ".github/ci.yml", "",
		".git/HEAD", "", ".marex/x.go", "", ".gitignore", "\uFEFFbuild/\r\n*.gen.go\r\n", "build/out/e.go", "", "src/f.gen.go", "")
	outside := newTree(t, "decoy.go", "")
	must(t, os.Symlink(outside.root, w.path("out")))
	for _, c := range []struct{ path, pattern, want string }{
		{".", "*.go", "a.go"},
		{".", "./*.{go,md}", "a.go b.md"},
		{".", "**/*.go", "a.go src/c.go src/deep/d.go"},
		{".", "{src/deep,.github}/*", ".github/ci.yml src/deep/d.go"},
		{".", `src/\[id\].ts`, "src/[id].ts"},
		{".", w.path("src/*.go"), "src/c.go"},
		{".", "ou*", "out"},
		{"src", "*.go", "src/c.go"},
		{"build", "**/*.go", "build/out/e.go"},
	} {
		wantText(t, strings.Join(strings.Fields(w.run(c.path, GlobArgs{Pattern: c.pattern}).Text), " "), c.want)
	}
	for _, pattern := range []string{"out/*", "**/HEAD", "build/**"} {
		wantWords(t, w.run(".", GlobArgs{Pattern: pattern}).Text, "No files match")
	}
	w.fails(".", GlobArgs{Pattern: "../*"}, "leads outside")
	w.fails(".", GlobArgs{Pattern: outside.path("*")}, "leads outside")
	w.fails(".", GlobArgs{Pattern: "[a"}, "not a valid glob")
}

func TestGlobStopsAtItsLimit(t *testing.T) {
	w := newTree(t, "0", "")
	for i := range maxGlobResults {
		must(t, os.Link(w.path("0"), w.path(fmt.Sprintf("f%d", i))))
	}
	if text := w.run(".", GlobArgs{Pattern: "f*"}).Text; strings.Count(text, "\n") != maxGlobResults {
		t.Fatalf("got %d lines", strings.Count(text, "\n"))
	}
	wantWords(t, w.run(".", GlobArgs{Pattern: "*"}).Text, "Stopped after 1000 files")
}

func TestPruningLosesNoMatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		join := func(label string, parts ...string) string {
			return strings.Join(rapid.SliceOfN(rapid.SampledFrom(parts), 1, 3).Draw(t, label), "/")
		}
		pattern, folder := join("pattern", "a", "b", "*", "**", "?", "{a,b/a}", "[ab]"), join("folder", "a", "b")
		if doublestar.MatchUnvalidated(pattern, folder+"/a") && !mayHold(pattern, folder) {
			t.Fatalf("%s is pruned for %s", folder, pattern)
		}
	})
}

func TestIgnoreRulesAgreeWithGit(t *testing.T) {
	testhost.Need(t, "git")
	random := rand.New(rand.NewSource(1))
	rules := []string{"a", "b/", "/a", "*.x", "!*.x", "!a", "!b/", "a/b", "**/b/f.x", "b/*", "!g", "a/**", "g"}
	w := newTree(t)
	git := func(args ...string) string {
		command := exec.Command("git", args...)
		command.Dir, command.Env = w.root, []string{"HOME=" + w.root, "GIT_CONFIG_NOSYSTEM=1"}
		output, err := command.Output()
		must(t, err)
		return string(output)
	}
	git("init", "-q")
	for range 40 {
		for _, folder := range []string{".git/info/exclude", "", "a/", "b/", "a/a/", "a/b/", "b/a/", "b/b/"} {
			content := rules[random.Intn(len(rules))] + "\n" + rules[random.Intn(len(rules))]
			if strings.HasPrefix(folder, ".git") {
				w.put(folder, content)
				continue
			}
			w.put(folder+".gitignore", content)
			w.put(folder+"f.x", "")
			w.put(folder+"g", "")
		}
		want := strings.Fields(git("ls-files", "--others", "--exclude-standard"))
		slices.Sort(want)
		wantText(t, w.run(".", GlobArgs{Pattern: "**"}).Text, strings.Join(want, "\n")+"\n")
	}
}

func TestAnInnerRepositoryHasItsOwnRules(t *testing.T) {
	w := newTree(t, ".gitignore", "*.x", "a.x", "", "inner/.git", "gitdir: elsewhere", "inner/b.x", "")
	wantText(t, w.run(".", GlobArgs{Pattern: "**/*.x"}).Text, "inner/b.x\n")
}

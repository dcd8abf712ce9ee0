package tools

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"marex/internal/testkit/testhost"
)

func BenchmarkWarmRead(b *testing.B) {
	j := newJailed(newTree(b, "f", strings.Repeat("a line of a source file, of the usual length\n", 100)))
	job := j.reading("f")
	j.do(job)
	for b.Loop() {
		if _, err := j.Run(b.Context(), job); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkGrep searches a copy of Go's source tree, beside ripgrep.
func BenchmarkGrep(b *testing.B) {
	testhost.Need(b, "go", "cp", "rg")
	goroot, err := exec.Command("go", "env", "GOROOT").Output()
	must(b, err)
	w := newTree(b)
	must(b, exec.Command("cp", "-rL", "--no-preserve=mode", filepath.Join(strings.TrimSpace(string(goroot)), "src"), w.root).Run())
	j := newJailed(w)
	for _, search := range []struct{ name, pattern string }{
		{"literal", "ErrUnexpectedEOF"},
		{"common letters", "internal state"},
		{"any case", "(?i)deadlineexceeded"},
		{"expression", `func \w+Locked\(|atomic\.Value`},
	} {
		b.Run(search.name+"/marex", func(b *testing.B) {
			for b.Loop() {
				_, err := j.Run(b.Context(), Job{Args: GrepArgs{Pattern: search.pattern}, Path: w.root})
				must(b, err)
			}
		})
		b.Run(search.name+"/ripgrep", func(b *testing.B) {
			for b.Loop() {
				_, err := exec.Command("rg", "-n", search.pattern, w.root).Output()
				must(b, err)
			}
		})
	}
}

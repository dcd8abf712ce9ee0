package runner

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/testkit/testhost"
	"marex/risk"
)

// turn runs a script in the jail as a turn of its own.
func (r *rig) turn(script string) {
	exit, err := r.Exec(r.t.Context(), Command{Args: []string{"sh", "-ec", script}, Stderr: os.Stderr})
	if err != nil || exit.Status != 0 {
		r.t.Fatalf("%s: %+v, %v", script, exit, err)
	}
}

func (r *rig) unjailed(script string) {
	shell := exec.Command("sh", "-ec", script)
	shell.Dir, shell.Env = r.work, r.options.Environ
	if out, err := shell.CombinedOutput(); err != nil {
		r.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

// A turn that changes one file should cost the same whatever the size of the tree.
func BenchmarkUndoOneFileChange(b *testing.B) {
	for _, files := range []int{1_000, 100_000} {
		b.Run(fmt.Sprint(files, "-files"), func(b *testing.B) {
			r := newRig(b, risk.Auto)
			for i := range files {
				r.put(fmt.Sprint(i/100, "/", i), "")
			}
			for b.Loop() {
				r.turn("echo x >>a.txt")
			}
		})
	}
}

// againstUnjailed runs a script in and out of the jail by turns, and reports the ratio of the medians.
func againstUnjailed(b *testing.B, r *rig, script string) {
	var times [2][]time.Duration
	for b.Loop() {
		for i, run := range []func(string){r.unjailed, r.turn} {
			start := time.Now()
			run(script)
			times[i] = append(times[i], time.Since(start))
		}
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(times[0]), "s-unjailed")
	b.ReportMetric(median(times[1])/median(times[0]), "x-unjailed")
}

// goRig is a rig with Go on its PATH, and Go's root folder.
func goRig(b *testing.B) (*rig, string) {
	testhost.Need(b, "go", "tar")
	printed, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		b.Fatal(err)
	}
	root := strings.TrimSpace(string(printed))
	return newRig(b, risk.Auto, func(s *setup) {
		s.Environ = append(s.Environ, "PATH="+filepath.Join(root, "bin")+":/usr/bin:/bin")
	}), root
}

func BenchmarkUndoUnpackAndDelete(b *testing.B) {
	r, root := goRig(b)
	r.unjailed("tar -cf go.tar --mode=u+w -C '" + root + "' src/.")
	againstUnjailed(b, r, "tar -xf go.tar; rm -rf src")
}

func BenchmarkUndoColdGoBuild(b *testing.B) {
	r, _ := goRig(b)
	r.put("go.mod", "module hello\n")
	r.put("main.go", "package main\n\nimport \"net/http\"\n\nfunc main() { println(http.StatusText(200)) }\n")
	againstUnjailed(b, r, `export GOCACHE="$(mktemp -d)" CGO_ENABLED=0; go build -o hello; rm -rf hello "$GOCACHE"`)
}

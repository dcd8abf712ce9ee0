package e2e_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
)

// A child is marex's own executable, so it pays for the package init that comes before it takes over.
func TestChildrenRunLittlePackageInit(t *testing.T) {
	for _, child := range []struct {
		name                  string
		packages, allocations int
		never                 []string
	}{
		{"jail-warden", 135, 1100, []string{"net", "net/http", "crypto/tls", "github.com/alecthomas/kong", "github.com/yuin/goldmark/util"}},
		{"marex-tool", 165, 3600, []string{"marex/runner"}},
	} {
		null, err := os.Open(os.DevNull)
		if err != nil {
			t.Fatal(err)
		}
		defer null.Close()
		// With nobody at the other end, each ends as soon as it has taken over.
		cmd := &exec.Cmd{Path: e2e.Binary(t), Args: []string{child.name}, Env: []string{"GODEBUG=inittrace=1"}, ExtraFiles: []*os.File{null}}
		trace, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", child.name, err, trace)
		}
		var packages, allocations int
		for line := range strings.Lines(string(trace)) {
			var name string
			var start, clock float64
			var size, count int
			if _, err := fmt.Sscanf(line, "init %s @%f ms, %f ms clock, %d bytes, %d allocs", &name, &start, &clock, &size, &count); err != nil {
				t.Fatalf("%s printed %q: %v", child.name, line, err)
			}
			if packages, allocations = packages+1, allocations+count; slices.Contains(child.never, name) {
				t.Errorf("%s initialises %s", child.name, name)
			}
		}
		if packages == 0 || packages > child.packages || allocations > child.allocations {
			t.Errorf("%s initialises %d packages with %d allocations; the most is %d with %d",
				child.name, packages, allocations, child.packages, child.allocations)
		}
	}
}

// Nearly every package waits for unicode, so one that does not comes before them.
func TestTheWardenOfRunStartsBeforeMostPackageInit(t *testing.T) {
	cmd := exec.Command(e2e.Binary(t), "run", "--help")
	cmd.Env = []string{"GODEBUG=inittrace=1"}
	trace, err := cmd.CombinedOutput()
	before, _, found := strings.Cut(string(trace), "init unicode @")
	if err != nil || !found || !strings.Contains(before, "init marex/internal/headstart @") {
		t.Errorf("want headstart before unicode; got %v and:\n%s", err, trace)
	}
}

package suites

import (
	_ "embed"
	"strings"
	"testing"
)

//go:embed losses.txt
var losses string

// maxGoFailures is how many of Go's tests may fail in one mode.
const maxGoFailures = 3

// A loss is a line of losses.txt.
type loss struct {
	test    string
	outcome outcome
}

// listedLosses returns the losses of a mode and a Landlock ABI, in the suites whose names start with prefix.
func listedLosses(t *testing.T, mode string, abi int, prefix string) (listed []loss) {
	t.Helper()
	promise := ""
	for line := range strings.Lines(losses) {
		switch fields := strings.Fields(line); {
		case len(fields) == 0:
			promise = ""
		case fields[0] == "Promise":
			promise = line
		case fields[0] == "#":
		case len(fields) != 4 || promise == "":
			t.Fatalf("losses.txt: want a mode, an outcome, a suite and a test, under a promise; got %q", line)
		case (fields[0] == mode || fields[0] == "below-abi-9" && abi < 9) && strings.HasPrefix(fields[2], prefix):
			listed = append(listed, loss{test: fields[3], outcome: outcome(fields[1])})
		}
	}
	return listed
}

func TestFewOfGosTestsMayFail(t *testing.T) {
	for _, mode := range []string{"namespaces", "landlock"} {
		var failures []string
		for _, l := range listedLosses(t, mode, 1, "go/") {
			if l.outcome != skipped {
				failures = append(failures, l.test)
			}
		}
		if len(failures) > maxGoFailures {
			t.Errorf("%s mode may lose %d of Go's tests; losses.txt has %v", mode, maxGoFailures, failures)
		}
	}
}

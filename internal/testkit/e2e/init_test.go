package e2e_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
)

// initialised lists, in order, the packages that run init code when the binary starts with the arguments.
func initialised(t *testing.T, args ...string) (packages []string) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		t.Fatal(err)
	}
	defer null.Close()
	// With nobody at the other end, a child ends as soon as it has taken over.
	cmd := &exec.Cmd{Path: e2e.Binary(t), Args: args, Env: []string{"GODEBUG=inittrace=1"}, ExtraFiles: []*os.File{null}}
	trace, err := cmd.CombinedOutput()
	for line := range strings.Lines(string(trace)) {
		if fields := strings.Fields(line); len(fields) > 2 && fields[0] == "init" && fields[2][0] == '@' {
			packages = append(packages, fields[1])
		}
	}
	if err != nil || len(packages) == 0 {
		t.Fatalf("%s: %v\n%s", args, err, trace)
	}
	return packages
}

// A child is marex's own executable, so each start of one pays for the package init that comes before it takes over.
func TestChildrenTakeOverBeforeWhatOnlyTheParentNeeds(t *testing.T) {
	parent := initialised(t, "marex", "--help")
	for child, needless := range map[string][]string{
		"jail-warden": {"net", "net/http", "crypto/tls", "github.com/alecthomas/kong", "github.com/yuin/goldmark/util", "marex/runner"},
		"marex-tool":  {"marex/runner"},
	} {
		packages := initialised(t, child)
		for _, name := range needless {
			if !slices.Contains(parent, name) {
				t.Errorf("%s has no init code any more, so it shows nothing here", name)
			} else if slices.Contains(packages, name) {
				t.Errorf("%s initialises %s", child, name)
			}
		}
	}
}

// Nearly every package waits for unicode, so one that does not comes before them.
func TestTheWardenOfRunStartsBeforeMostPackageInit(t *testing.T) {
	packages := initialised(t, "marex", "run", "--help")
	if start := slices.Index(packages, "marex/internal/headstart"); start < 0 || start > slices.Index(packages, "unicode") {
		t.Errorf("want headstart before unicode; got %s", packages)
	}
}

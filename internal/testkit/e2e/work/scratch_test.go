package work

import (
	"os/exec"
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// each runs body in every place, once the programs are known to be there. The host is offline to the jail throughout.
func each(t *testing.T, programs string, body func(t *testing.T, s *e2e.Scratch)) {
	t.Helper()
	testhost.Need(t, strings.Fields(programs)...)
	e2e.Each(t, body)
}

// jailed runs a Bash script in the jail, which stops at its first failure.
func jailed(s *e2e.Scratch, script string, flags ...string) e2e.Result {
	return s.Jailed(script, flags...)
}

// setPath puts folders of the scratch home in front of the system's.
func setPath(s *e2e.Scratch, folders ...string) {
	s.Env = append(s.Env, "PATH="+strings.Join(append(folders, "/usr/local/bin:/usr/bin:/bin"), ":"))
}

// ask returns the line that a program of this machine prints.
func ask(t *testing.T, name string, args ...string) string {
	t.Helper()
	output, err := exec.Command(name, args...).Output()
	if err != nil {
		t.Fatalf("%s %q: %v", name, args, err)
	}
	return strings.TrimSpace(string(output))
}

// adopt copies parts of one of this machine's toolchains to a folder of the scratch, since the
// scratch's user may be unable to reach the original. Files are shared by hard links where they can be.
func adopt(t *testing.T, s *e2e.Scratch, from, to string, parts ...string) {
	t.Helper()
	s.Mkdir(to)
	for _, part := range parts {
		ask(t, "sh", "-c", `cp -RHl "$1" "$2/" 2>/dev/null || { rm -rf "$2/${1##*/}"; cp -RH "$1" "$2/"; }`, "sh", from+"/"+part, to)
	}
}

package jail_test

import (
	"os"
	"os/exec"
	"testing"

	"marex/internal/testhost"
)

// As after "sudo ~/bin/marex", where the user's umask keeps others out.
func TestRootKeepsItsModeInAProgramThatOnlyAnotherUserMayRun(t *testing.T) {
	const variable = "MAREX_TEST_MODE"
	if os.Getuid() != 0 {
		t.Skip("this test needs root")
	}
	w := newWorld(t, testhost.Here())
	status := w.jail().Status()
	if want := os.Getenv(variable); want != "" {
		if string(status.Mode) != want {
			t.Errorf("status %+v, want the mode %s", status, want)
		}
		w.sh("echo x > file; grep CapEff /proc/self/status").works().prints("0000000000000000")
		return
	}
	program, err := os.ReadFile("/proc/self/exe")
	w.must(err)
	private := w.outside + "/program"
	w.must(os.WriteFile(private, program, 0o700))
	testhost.Ordinary().Own(t, private)
	again := exec.Command(private, "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"="+string(status.Mode))
	if out, err := again.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

package jail_test

import (
	"os"
	"os/exec"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/jail"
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
		w.restart()
		w.keepsNoInheritedDescriptor()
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

// A container's process 1 is often a sleep or a tail, which would keep each as a zombie.
func TestInAContainerTheOwnerReapsItsWarden(t *testing.T) {
	testhost.Need(t, "unshare", "bash")
	w := newWorld(t, testhost.Here())
	if w.jail().Status().Mode != jail.ModeNamespaces {
		testhost.Lacks(t, "namespaces")
	}
	self, err := os.Executable()
	w.must(err)
	owner := exec.Command("unshare", "--map-root-user", "--pid", "--fork", "--mount-proc",
		"bash", "-c", `exec -a "$0" "$@"`, probeName, self, "close-jail", w.workspace)
	owner.Env = w.config.Environ
	if out, err := owner.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

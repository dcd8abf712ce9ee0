// Package endurance_test wears the real binary out: with many calls, a dying jail and SIGKILL.
// `make test-endurance` raises the counts.
package endurance_test

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

var (
	callCount = flag.Int("calls", 450, "how many calls one process serves")
	killCount = flag.Int("kills", 8, "how many runs are killed")
	seed      = flag.Uint64("seed", 1, "picks the calls and the moments")
)

const (
	wardenName = "jail-warden"
	workerName = "marex-tool"
	// patience is how long something may take that is all but instant on a quiet machine.
	patience = 30 * time.Second
)

// inBothModes runs body as an ordinary user in each mode, and confirms that it was that mode.
// The subtests run one at a time, since each takes every orphaned process for its own.
func inBothModes(t *testing.T, body func(t *testing.T, s *e2e.Scratch)) {
	e2e.Binary(t)
	must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	for mode, host := range map[string]testhost.Host{"namespaces": testhost.Native(), "landlock": testhost.Container()} {
		t.Run(mode, func(t *testing.T) {
			s := e2e.NewAt(t, testhost.Place{User: testhost.Ordinary(), Host: host})
			s.Env = append(s.Env, "MAREX_PERMISSION_LEVEL=auto", "MAREX_MODEL=scripted")
			s.Run("run", "--", "true").Want(0)
			if !strings.Contains(s.Run("audit", "--json").Want(0).Stdout, `"mode":"`+mode+`"`) {
				testhost.Lacks(t, mode+" mode")
			}
			wantNoProcess(t)
			t.Cleanup(func() { wantNoProcess(t) })
			body(t, s)
			s.Run("audit", "verify").Want(0)
		})
	}
}

// wantNoProcess checks that every descendant of the test ends. It must not be called while a command is yet to be waited for.
func wantNoProcess(t *testing.T) {
	t.Helper()
	none := eventually(func() bool {
		for {
			if pid, err := unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil); pid <= 0 {
				return errors.Is(err, unix.ECHILD)
			}
		}
	})
	if !none {
		left := e2e.Family(os.Getpid())[1:]
		for _, p := range left {
			_ = syscall.Kill(p.PID, syscall.SIGKILL) // It may have gone with its parent.
		}
		t.Fatalf("processes were left: %+v", left)
	}
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		if holds() {
			return true
		}
	}
	return false
}

// server is a `marex mcp`, with no limit on its life but that it must keep answering.
type server struct {
	*e2e.Client
	pid      int
	watchdog *time.Timer
}

func serve(t *testing.T, s *e2e.Scratch) *server {
	cmd := exec.Command(e2e.Binary(t), "mcp")
	cmd.Dir, cmd.Env, cmd.Stderr = s.Workspace, s.Env, os.Stderr
	client, err := e2e.Connect(s.Place.Wrap(cmd))
	must(t, err)
	// SIGQUIT makes it print what it was waiting for.
	watchdog := time.AfterFunc(4*patience, func() { _ = cmd.Process.Signal(syscall.SIGQUIT) })
	t.Cleanup(func() {
		defer watchdog.Stop()
		must(t, client.Close())
	})
	return &server{client, cmd.Process.Pid, watchdog}
}

// named returns the descendants of pid that have that argv[0].
func named(pid int, name string) (found []e2e.Process) {
	for _, p := range e2e.Family(pid) {
		if p.Name == name {
			found = append(found, p)
		}
	}
	return found
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

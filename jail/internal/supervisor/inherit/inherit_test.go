package inherit_test

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail/internal/supervisor/inherit"
)

// deep makes the goroutine's stack grow, and so move.
func deep(depth int) int {
	var frame [256]byte
	if frame[depth%len(frame)] = 1; depth == 0 {
		runtime.GC()
		return 0
	}
	return deep(depth-1) + int(frame[depth%len(frame)])
}

// inClones runs prepare on a locked thread, and then check on clones of it and on clones of those.
func inClones(t *testing.T, prepare, check func() error) {
	const chains, length = 4, 8
	results := make(chan error)
	var chain func(left int)
	chain = func(left int) {
		err := inherit.Go(func() {
			if err := check(); err != nil || left == 0 {
				results <- err
			} else {
				chain(left - 1)
			}
		})
		if err != nil {
			results <- err
		}
	}
	for range chains {
		go func() {
			inherit.LockThread()
			if err := prepare(); err != nil {
				results <- err
			} else {
				chain(length)
			}
		}()
	}
	for range chains {
		if err := <-results; err != nil {
			t.Error(err)
		}
	}
}

func TestACloneRunsGoAndKeepsItsThread(t *testing.T) {
	inClones(t, func() error { return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) }, func() error {
		tid := unix.Gettid()
		depth := deep(2000)
		runtime.Gosched()
		var mask unix.Sigset_t
		inherited, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
		err = errors.Join(err, unix.PthreadSigmask(unix.SIG_BLOCK, nil, &mask))
		if blocked := mask.Val[0]>>(unix.SIGURG-1)&1 == 1; depth != 2000 || tid != unix.Gettid() || inherited != 1 || !blocked {
			return fmt.Errorf("depth %d, thread %d then %d, no_new_privs %d, mask %x", depth, tid, unix.Gettid(), inherited, mask.Val[0])
		}
		return err
	})
}

func TestACloneIsInTheCallersLandlockDomain(t *testing.T) {
	if _, err := ll.LandlockGetABIVersion(); err != nil {
		testhost.Lacks(t, "Landlock")
	}
	allowed, outside := t.TempDir(), t.TempDir()
	ruleset, _, err := landlock.Config{HandledAccessFS: ll.AccessFSReadDir}.NewRulesetFD(landlock.PathAccess(ll.AccessFSReadDir, allowed))
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(ruleset)
	inClones(t, func() error {
		return errors.Join(unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), ll.LandlockRestrictSelf(ruleset, 0))
	}, func() error {
		if _, err := os.ReadDir(outside); !errors.Is(err, unix.EACCES) {
			return fmt.Errorf("outside the ruleset: %w, want EACCES", err)
		}
		_, err := os.ReadDir(allowed)
		return err
	})
	if _, err := os.ReadDir(outside); err != nil {
		t.Errorf("the confinement has reached another goroutine: %v", err)
	}
}

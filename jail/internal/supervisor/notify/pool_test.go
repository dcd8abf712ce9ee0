package notify_test

import (
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail/internal/filter"
	"marex/jail/internal/guard"
	"marex/jail/internal/supervisor/inherit"
	"marex/jail/internal/supervisor/notify"
)

// trapped makes the one system call that these tests trap.
func trapped(argument int) (int, unix.Errno) {
	value, _, errno := unix.Syscall(unix.SYS_GETPRIORITY, uintptr(argument), 0, 0)
	return int(value), errno
}

// supervise runs each caller on a thread of its own under the listener, and returns when all have ended.
func supervise(t *testing.T, l *notify.Listener, handle func(*notify.Request) error, callers ...func()) {
	program := filter.Program{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_GETPRIORITY, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	done := make(chan error)
	go func() {
		inherit.LockThread()
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			l.FD, err = program.Install(unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
		}
		for i := 0; i < len(callers) && err == nil; i++ {
			err = inherit.Go(callers[i])
		}
		done <- err
	}()
	if err := <-done; errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EBUSY) {
		testhost.Lacks(t, "a seccomp listener that waits killably")
	} else if err != nil {
		t.Fatal(err)
	}
	l.WaitsKillably = true
	var serving sync.WaitGroup
	serving.Go(func() {
		inherit.LockThread()
		l.Serve(handle)
	})
	serving.Wait()
}

// The main goroutine keeps the main thread, which could not end if it got the filter.
func init() { inherit.LockThread() }

func TestOtherRequestsAreServedWhileOneWaitsForTheOwner(t *testing.T) {
	const plain, allowed, refused, askers = 0, 1, 2, 12
	asked, served := make(chan struct{}, 2*askers), make(chan struct{})
	var questions atomic.Int32
	l := &notify.Listener{Allow: func(denial guard.Denial) bool {
		questions.Add(1)
		asked <- struct{}{}
		<-served
		return denial.Target == "allowed"
	}}
	handle := func(r *notify.Request) error {
		if scope := []string{plain: "", allowed: "allowed", refused: "refused"}[r.Int(0)]; scope != "" {
			if err := r.Ask(guard.Denial{Rule: guard.Git, Target: scope}, scope, unix.EACCES); err != nil {
				return err
			}
		}
		return r.Return(7)
	}
	expect := func(argument, value int, errno unix.Errno) {
		if got, failure := trapped(argument); got != value || failure != errno {
			t.Errorf("request %d gave %d, %v; want %d, %v", argument, got, failure, value, errno)
		}
	}
	callers := []func(){func() {
		<-asked
		expect(plain, 7, 0)
		close(served)
	}}
	for range askers {
		callers = append(callers, func() { expect(allowed, 7, 0) }, func() { expect(refused, -1, unix.EACCES) })
	}
	supervise(t, l, handle, callers...)
	if denials := l.Denials().Kept; questions.Load() != 2 || len(denials) != 1 || denials[0].Target != "refused" {
		t.Errorf("%d questions and the denials %v; want one question for each scope, and one denial", questions.Load(), denials)
	}
}

func TestThePoolGrowsOnlyWithTheWork(t *testing.T) {
	threadsFor := func(callers, requests int) int {
		var mutex sync.Mutex
		threads := map[int]bool{}
		handle := func(r *notify.Request) error {
			mutex.Lock()
			defer mutex.Unlock()
			threads[unix.Gettid()] = true
			return r.Return(r.Int(0))
		}
		all := make([]func(), callers)
		for caller := range all {
			all[caller] = func() {
				for i := range requests {
					if value, errno := trapped(caller*requests + i); value != caller*requests+i {
						t.Errorf("request %d of caller %d gave %d, %v", i, caller, value, errno)
						return
					}
				}
			}
		}
		supervise(t, new(notify.Listener), handle, all...)
		return len(threads)
	}
	if threads := threadsFor(1, 50); threads != 1 {
		t.Errorf("a short command got %d threads", threads)
	}
	if threads := threadsFor(16, 1000); threads < 2 || threads > 8 {
		t.Errorf("a busy command got %d threads", threads)
	}
}

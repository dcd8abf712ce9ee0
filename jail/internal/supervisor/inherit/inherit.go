// Package inherit runs a goroutine on a thread that inherits the caller's confinement.
//
// A supervisor can read a command's memory only from a Landlock domain that the
// command's is nested in. A second thread that enforced the same ruleset would
// get a domain of its own, so it has to be cloned from the first. Go never clones
// from a locked thread. So this package does, and the clone stands in for a thread
// that Go made: it takes that thread's stack and thread-local storage while the
// thread sleeps, and gives them back before it exits.
package inherit

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// A handoff is what one thread leaves for the other. The assembly knows its fields.
//
//nolint:unused // only the assembly uses most of them
type handoff struct {
	// Two futexes: enter sets ready, and the kernel clears alive when the clone exits.
	ready, alive uint32
	// The registers that Go expects a call to keep. Only arm64 needs lr and g.
	sp, fp, tls, lr, g uintptr
}

// clone starts a thread that sleeps until enter is called. It returns the thread's id, or a negated errno.
func clone(flags uintptr, h *handoff) int

// enter puts the calling thread to sleep, and returns on the clone.
func enter(h *handoff)

// leave ends the clone, and returns on the thread that called enter.
func leave(h *handoff)

// Go runs f in a new goroutine, on a thread that has the calling thread's Landlock domain,
// mounts, capabilities and signal mask. That thread must be locked, and have every signal blocked.
func Go(f func()) error {
	const thread = unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_FILES | unix.CLONE_SIGHAND | unix.CLONE_SYSVSEM | unix.CLONE_THREAD
	h := &handoff{alive: 1}
	if result := clone(thread|unix.CLONE_CHILD_CLEARTID, h); result < 0 {
		return os.NewSyscallError("clone", unix.Errno(-result))
	}
	go func() {
		LockThread() // a signal handler on the sleeping thread would take the clone's goroutine for its own
		enter(h)
		defer leave(h)
		f()
	}()
	return nil
}

// LockThread ties the goroutine to its thread until both end, and blocks every signal there.
func LockThread() {
	runtime.LockOSThread()
	all := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil) // fails only on a bad argument
}

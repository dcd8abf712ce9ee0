package notify

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/inherit"
	"marex/jail/internal/threads"
)

const (
	// signalPoll is how soon a system call that blocks notices a signal.
	signalPoll = 10 * time.Millisecond
	// maxBlocked bounds the system calls that block at one time. Each takes two threads, and Go aborts at 10,000.
	maxBlocked = 1024
	// errRestart is the kernel's ERESTARTSYS. It becomes a restart or EINTR, as the caller's signal handler asked.
	errRestart = unix.Errno(512)
	// ErrStopped is what [Work] returns when it was stopped before it did anything.
	ErrStopped = unix.ECANCELED
)

// allBlocked counts the system calls that block, in all commands: threads are a resource of the whole process.
var allBlocked atomic.Int32

// Unconfined runs f on a thread outside the command's Landlock domain. f must
// act only on descriptors that have been checked, since it sees the host's mounts.
func Unconfined(f func() error) error {
	done := make(chan error)
	go func() { done <- f() }()
	return <-done
}

// Work is the part of a handler that may block. It runs as [Unconfined] does, and
// replies through r, which owns the first request's descriptors. It must return
// soon after stop is closed: the caller has then died, or has a signal to handle.
type Work func(r *Request, stop <-chan struct{}) error

// Later leaves the reply to work, so that a system call that blocks holds up no other.
func (r *Request) Later(work Work) error {
	if allBlocked.Load() >= maxBlocked {
		return unix.ENOBUFS
	}
	if err := threads.Take(2); err != nil {
		return err
	}
	r.reply = reply{work: work}
	return nil
}

func (l *Listener) answerLater(first *Request) {
	r, work := &Request{notification: first.notification, listener: l, owned: first.owned}, first.reply.work
	first.owned = nil
	tooMany := allBlocked.Add(1) > maxBlocked // several threads can pass the check in Later together
	l.blocked.Go(func() {
		defer allBlocked.Add(-1)
		stop, done := make(chan struct{}), make(chan struct{})
		go func() {
			defer close(done)
			r.finish(work(r, stop))
			r.closeOwned()
		}()
		inherit.LockThread()
		var interruption error = unix.ENOBUFS
		if !tooMany {
			interruption = r.watch(done)
		}
		close(stop)
		if <-done; interruption != nil && errors.Is(r.reply.err, ErrStopped) {
			r.reply.err = interruption
		}
		r.deliver()
		r.reply.discard()
	})
}

// watch returns nil when done is closed, or sooner the error that interrupts the system call.
func (r *Request) watch(done <-chan struct{}) error {
	tick := time.NewTicker(signalPoll)
	defer tick.Stop()
	for sharedBefore := false; ; {
		select {
		case <-done:
			return nil
		case <-tick.C:
		}
		// However many wait, together they take no more time than eight would.
		tick.Reset(signalPoll * time.Duration(max(1, allBlocked.Load()/8)))
		status := ReadProc(r.ProcPath("status"))
		masked, _ := status.Number("SigBlk", 16)
		own, _ := status.Number("SigPnd", 16)
		shared, _ := status.Number("ShdPnd", 16)
		threadCount, _ := status.Number("Threads", 10)
		own, shared = own&^masked, shared&^masked
		switch {
		case !r.Valid():
			return unix.EINTR
		case own != 0 || shared != 0 && threadCount == 1:
			return errRestart
		case shared != 0 && sharedBefore: // the signal is for any thread of the process, and no other has taken it
			return unix.EINTR
		}
		sharedBefore = shared != 0
	}
}

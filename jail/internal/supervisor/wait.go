package supervisor

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

// signalPoll is how soon a call that blocks notices a signal.
const signalPoll = 10 * time.Millisecond

// maxWaiting bounds the calls that block at one time. Each takes two threads, and Go aborts at 10,000.
const maxWaiting = 1024

// crowded reports whether one more call would be too many for [Call.later].
func (j *Jail) crowded() bool { return j.waiting.Load() >= maxWaiting }

// errRestart is the kernel's ERESTARTSYS. With a signal pending, it becomes a
// restart or EINTR, as the handler asked.
const errRestart = unix.Errno(512)

// BlockSignals blocks every signal on the calling thread, which must be locked for good.
func BlockSignals() error {
	all := unix.Sigset_t{Val: [16]uint64{^uint64(0)}}
	return unix.PthreadSigmask(unix.SIG_SETMASK, &all, nil)
}

// later answers from another thread, so that a call that blocks holds up no
// other. The work runs unconfined, on checked descriptors only. It must return
// soon after stop is closed, which happens when the caller has died or has a
// signal to handle.
func (c *Call) later(original *request, work func(stop <-chan struct{}) answer) answer {
	r := &request{notification: original.notification}
	c.Jail.waiting.Add(1)
	c.waiting.Go(func() {
		defer c.Jail.waiting.Add(-1)
		stop, done := make(chan struct{}), make(chan answer, 1)
		go func() { done <- work(stop) }()
		runtime.LockOSThread() // never unlocked: the thread ends with its signals blocked
		if err := BlockSignals(); err != nil {
			close(stop)
		} else if a, ok := c.watch(r, done, stop); ok {
			c.deliver(r, a)
			a.release()
			return
		}
		(<-done).release()
		c.deliver(r, result(unix.EINTR))
	})
	return answer{kind: answeredElsewhere}
}

// watch waits for the work's answer. It returns false, having closed stop, if the caller has gone.
func (c *Call) watch(r *request, done <-chan answer, stop chan<- struct{}) (answer, bool) {
	tick := time.NewTicker(signalPoll)
	defer tick.Stop()
	for sharedBefore := false; ; {
		select {
		case a := <-done:
			return a, true
		case <-tick.C:
		}
		// However many wait, together they take no more time than eight would.
		tick.Reset(signalPoll * time.Duration(max(1, c.Jail.waiting.Load()/8)))
		if !c.waits(r) {
			close(stop)
			return answer{}, false
		}
		status := readProc(procPath(r.tid(), "status"))
		blocked, _ := status.number("SigBlk", 16)
		own, _ := status.number("SigPnd", 16)
		shared, _ := status.number("ShdPnd", 16)
		threads, _ := status.number("Threads", 10)
		var interruption error
		switch {
		case own&^blocked != 0 || shared&^blocked != 0 && threads == 1:
			interruption = errRestart
		case shared&^blocked != 0 && sharedBefore: // no other thread has taken it
			interruption = unix.EINTR
		default:
			sharedBefore = shared&^blocked != 0
			continue
		}
		close(stop)
		if a := <-done; a.err != errStopped { //nolint:errorlint // never wrapped
			return a, true
		}
		return result(interruption), true
	}
}

// errStopped is what work returns when it was stopped before it did anything.
const errStopped = unix.ECANCELED

// openWaiting opens the object, which it takes over. A FIFO waits for its other end.
func (c *Call) openWaiting(r *request, object, flags int, cloexec bool) answer {
	if c.Jail.crowded() {
		unix.Close(object)
		return result(unix.ENOBUFS)
	}
	flags = flags&^(unix.O_CREAT|unix.O_EXCL|unix.O_NOFOLLOW) | unix.O_CLOEXEC | unix.O_NOCTTY
	return c.later(r, func(stop <-chan struct{}) answer {
		defer unix.Close(object)
		thread, opened := make(chan int, 1), make(chan answer, 1)
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			thread <- unix.Gettid()
			fd, err := unix.Open(nolink.Descriptor(object), flags, 0)
			opened <- file(fd, cloexec, err)
		}()
		select {
		case a := <-opened:
			return a
		case <-stop:
		}
		// Go restarts an interrupted open, which looks its path up afresh. So
		// put something that cannot be opened under that number, and interrupt it.
		if unopenable, err := unix.Eventfd(0, unix.EFD_CLOEXEC); err == nil {
			_ = unix.Dup3(unopenable, object, unix.O_CLOEXEC)
			unix.Close(unopenable)
		}
		for tid := <-thread; ; {
			_ = unix.Tgkill(unix.Getpid(), tid, unix.SIGURG)
			select {
			case a := <-opened:
				if a.err != nil {
					a.err = errStopped
				}
				return a
			case <-time.After(time.Millisecond):
			}
		}
	})
}

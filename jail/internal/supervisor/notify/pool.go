package notify

import (
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/inherit"
	"marex/jail/internal/threads"
)

const (
	// maxThreads bounds the threads that serve one command. Each request wakes all that are idle, so more would cost.
	maxThreads = 8
	// maxAsking bounds the further threads that stand in for those that wait for the owner.
	maxAsking = 64
	// longRun is how many requests make a second thread worth starting even for one caller. It takes the
	// next request while the first thread still waits to be woken from its hand-over of a descriptor.
	longRun = 256
)

// A pool counts the threads that serve one command. It starts as one thread, which is all that a short command gets.
type pool struct {
	// threads does not count those that wait for the owner, which asking does. idle counts those that wait for a request.
	threads, asking, idle atomic.Int32
	clones                sync.WaitGroup
	// refused is set once a thread could not be had. Only a wait for the owner then tries again.
	refused atomic.Bool
}

func threadLimit() int32 { return int32(min(max(2, runtime.NumCPU()), maxThreads)) }

// serve is the loop of each thread.
func (l *Listener) serve(first bool) {
	r := &Request{listener: l}
	defer r.proc.close()
	for served, lastTID := 0, 0; ; served, lastTID = served+1, r.TID() {
		l.pool.idle.Add(1)
		more := l.receive(r)
		othersIdle := l.pool.idle.Add(-1) > 0
		if !more {
			return
		}
		if first && served == longRun && l.pool.threads.Load() == 1 ||
			!othersIdle && r.TID() != lastTID && l.pool.threads.Load() < threadLimit() && !l.pool.refused.Load() && l.poll(0)&unix.POLLIN != 0 {
			l.grow()
		}
		l.answer(r)
		// Once the owner has answered there are too many. The first thread stays, since the command dies with it.
		if count := l.pool.threads.Load(); !first && count > threadLimit() && l.pool.threads.CompareAndSwap(count, count-1) {
			return
		}
	}
}

// grow adds a thread, which inherits the calling one's confinement. If that fails, requests wait their turn.
func (l *Listener) grow() {
	if !l.WaitsKillably { // a second thread could get a restarted system call before the first has kept its result
		return
	}
	l.pool.threads.Add(1)
	l.pool.clones.Add(1)
	serve := func() {
		defer l.pool.clones.Done()
		l.serve(false)
	}
	if threads.Take(1) != nil || inherit.Go(serve) != nil {
		l.pool.refused.Store(true)
		l.pool.threads.Add(-1)
		l.pool.clones.Done()
	}
}

// standAside lets other threads serve the command while this one waits for the owner.
func (l *Listener) standAside(wait func()) {
	defer l.pool.asking.Add(-1)
	defer l.pool.threads.Add(1)
	if l.pool.threads.Add(-1) == 0 && l.pool.asking.Load() < maxAsking {
		l.grow()
	}
	l.pool.asking.Add(1)
	wait()
}

// poll returns the listener's events, or none if it fails.
func (l *Listener) poll(milliseconds int) int16 {
	events := [1]unix.PollFd{{Fd: int32(l.FD), Events: unix.POLLIN}}
	_, _ = unix.Poll(events[:], milliseconds)
	return events[0].Revents
}

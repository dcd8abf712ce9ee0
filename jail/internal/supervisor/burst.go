package supervisor

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Requests and answers pass on one processor, but to hand a descriptor over the kernel
// wakes the caller on any idle one. That can cost more than all the rest of an open. So
// in a burst, as of tar or cp, the two are held on one processor for the hand-over. The
// caller has its own choice of processors back before it runs again, which takes a kernel
// in which no signal ends its wait.

const (
	// longBurst is how many requests in a row from one thread make that worth its while.
	longBurst = 16
	// burstStage is after how many requests the supervisor is free to move again.
	burstStage = 128
)

// A burst is the requests that one thread has made with no other's in between.
type burst struct {
	tid, length int
	// free is where the supervisor's thread may run.
	free unix.CPUSet
	// place is where it is held, if it is. placed is set once that is settled for the stage.
	place  *place
	placed bool
}

// A place is the processor that a stage is held on.
type place struct {
	number int
	// alone holds just that one, and usable all that the machine and the cgroup allow.
	alone, usable unix.CPUSet
	// tasks is a handle on the folder in /proc that lists the caller's threads.
	tasks int
}

func (b *burst) note(tid int) {
	if b.length++; tid != b.tid {
		b.tid, b.length = tid, 0
	}
	if b.length%burstStage == 0 {
		b.release()
	}
}

func (b *burst) release() {
	if b.place != nil {
		unix.Close(b.place.tasks)
		_ = unix.SchedSetaffinity(0, &b.free) // at worst it stays where it is
	}
	b.place, b.placed = nil, false
}

// hold keeps the supervisor on its processor and returns that, or nil if it should not.
func (b *burst) hold() *place {
	if b.placed || b.length < longBurst {
		return b.place
	}
	tasks, err := unix.Open(procPath(b.tid, "task"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		if b.place = (&place{tasks: tasks}); !b.place.hasOneThread() || !b.place.take() {
			b.release()
		}
	}
	b.placed = true
	return b.place
}

func (p *place) take() bool {
	var number uint32
	_, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&number)), 0, 0)
	p.number = int(number)
	p.alone.Set(p.number)
	return errno == 0 && unix.SchedSetaffinity(0, anywhere()) == nil && unix.SchedGetaffinity(0, &p.usable) == nil &&
		unix.SchedSetaffinity(0, &p.alone) == nil
}

// hasOneThread reports whether the caller has no other thread, which could ask where it may run, or change that.
func (p *place) hasOneThread() bool {
	const links = 3 // one for each thread, and a folder's usual two
	var stat unix.Stat_t
	return unix.Fstat(p.tasks, &stat) == nil && stat.Nlink == links
}

func anywhere() *unix.CPUSet {
	all := new(unix.CPUSet)
	all.Fill()
	return all
}

// handOverInPlace gives the caller the answer's file, and returns the answer that
// tells it the number. If it cannot do so on one processor, it returns the answer as it is.
func (c *Call) handOverInPlace(r *request, a answer) answer {
	var own unix.CPUSet
	place := c.burst.hold()
	if place == nil || !place.hasOneThread() || unix.SchedGetaffinity(r.tid(), &own) != nil || !own.IsSet(place.number) ||
		!c.waits(r) || unix.SchedSetaffinity(r.tid(), &place.alone) != nil {
		return a
	}
	defer a.release()
	number, err := c.addFile(r, a.value, a.kind == returnFileCloexec, 0)
	if own == place.usable {
		own = *anywhere() // or the kernel would keep it off any processor that is added later
	}
	_ = unix.SchedSetaffinity(r.tid(), &own) // fails only if it has died
	return answer{value: number, err: err}
}

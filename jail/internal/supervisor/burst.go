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
	// place is the one processor that it is held on, if any. placed is set once that is settled for the stage.
	place  *processor
	placed bool
}

type processor struct {
	number int
	alone  unix.CPUSet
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
		_ = unix.SchedSetaffinity(0, &b.free) // at worst it stays where it is
	}
	b.place, b.placed = nil, false
}

// hold keeps the supervisor on its processor and returns that, or nil if it should not.
func (b *burst) hold() *processor {
	if b.placed || b.length < longBurst {
		return b.place
	}
	b.placed = true
	// Another thread of the caller's might ask where it may run, or change that.
	const oneThread = 3 // the links to a task folder: one for each thread, and the usual two
	var tasks unix.Stat_t
	if unix.Stat(procPath(b.tid, "task"), &tasks) != nil || tasks.Nlink != oneThread {
		return nil
	}
	var number uint32
	if _, _, errno := unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&number)), 0, 0); errno != 0 {
		return nil
	}
	place := &processor{number: int(number)}
	if place.alone.Set(place.number); unix.SchedSetaffinity(0, &place.alone) == nil {
		b.place = place
	}
	return b.place
}

// handOverInPlace gives the caller the answer's file, and returns the answer that
// tells it the number. If it cannot do so on one processor, it returns the answer as it is.
func (c *Call) handOverInPlace(r *request, a answer) answer {
	var own unix.CPUSet
	place := c.burst.hold()
	if place == nil || unix.SchedGetaffinity(r.tid(), &own) != nil || !own.IsSet(place.number) ||
		!c.waits(r) || unix.SchedSetaffinity(r.tid(), &place.alone) != nil {
		return a
	}
	defer a.release()
	number, err := c.addFile(r, a.value, a.kind == returnFileCloexec, 0)
	_ = unix.SchedSetaffinity(r.tid(), &own) // fails only if it has died
	return answer{value: number, err: err}
}

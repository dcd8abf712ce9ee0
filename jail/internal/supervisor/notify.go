package supervisor

import (
	"errors"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is struct seccomp_notif.
type notification struct {
	id     uint64
	pid    uint32
	_      uint32
	number int32
	_      uint32
	ip     uint64
	args   [6]uint64
}

// A request is one trapped system call.
type request struct {
	notification
	// texts holds the strings that were read for it.
	texts []textArgument
}

type textArgument struct {
	address uint64
	value   string
}

func (r *request) tid() int { return int(r.pid) }

// int returns an argument of C type int.
func (r *request) int(i int) int { return int(int32(r.args[i])) }

// An answer ends a request.
type answer struct {
	kind  answerKind
	value int
	err   error
}

type answerKind uint8

const (
	returnValue       answerKind = iota // value, or err if it is set
	returnFile                          // value is a descriptor to hand over and close
	returnFileCloexec                   // the same, with close-on-exec
	letContinue                         // the kernel runs the call itself
	answeredElsewhere
)

var proceed = answer{kind: letContinue}

func result(err error) answer { return answer{err: err} }

func file(fd int, cloexec bool, err error) answer {
	switch {
	case err != nil:
		return result(err)
	case cloexec:
		return answer{kind: returnFileCloexec, value: fd}
	}
	return answer{kind: returnFile, value: fd}
}

func (a answer) isFile() bool { return a.kind == returnFile || a.kind == returnFileCloexec }

func (c *Call) control(request uintptr, argument unsafe.Pointer) (int, error) {
	value, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), request, uintptr(argument))
	if errno != 0 {
		return -1, errno
	}
	return int(value), nil
}

// preferDirectSwitch has the kernel run the supervisor on the caller's
// processor. It is only faster, and kernels before 6.6 lack it.
func (c *Call) preferDirectSwitch() bool {
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.listener), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	return errno == 0
}

// receive waits for a request, and returns false once no process is left to make one.
func (c *Call) receive(r *request) bool {
	take := func() bool {
		r.notification, r.texts = notification{}, r.texts[:0]
		_, err := c.control(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&r.notification))
		return err == nil
	}
	if c.Jail.ReceiveEnds && take() {
		return true
	}
	for {
		ready := [1]unix.PollFd{{Fd: int32(c.listener), Events: unix.POLLIN}}
		if _, err := unix.Poll(ready[:], -1); err != nil {
			continue
		}
		if ready[0].Revents&unix.POLLHUP != 0 {
			return false
		}
		if ready[0].Revents&unix.POLLIN != 0 && take() {
			return true
		}
	}
}

// waits reports whether the thread still waits for the answer. If it does, what
// was read by its id was read from it, and not from a successor with that id.
func (c *Call) waits(r *request) bool {
	_, err := c.control(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&r.id))
	return err == nil
}

// addFile gives the thread a copy of fd, and returns its number there.
func (c *Call) addFile(r *request, fd int, cloexec bool, flags uint32) (int, error) {
	add := struct { // struct seccomp_notif_addfd
		id                            uint64
		flags, source, _, targetFlags uint32
	}{id: r.id, flags: flags, source: uint32(fd)}
	if cloexec {
		add.targetFlags = unix.O_CLOEXEC
	}
	return c.control(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
}

// deliver reports whether the thread got the answer.
func (c *Call) deliver(r *request, a answer) bool {
	if a.isFile() {
		cloexec := a.kind == returnFileCloexec
		number, err := c.addFile(r, a.value, cloexec, unix.SECCOMP_ADDFD_FLAG_SEND)
		if err == nil {
			return true
		}
		if errors.Is(err, unix.EINVAL) { // Linux 5.13 takes two steps
			number, err = c.addFile(r, a.value, cloexec, 0)
		}
		a = answer{value: number, err: err}
	}
	response := struct { // struct seccomp_notif_resp
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: r.id, value: int64(a.value)}
	if a.kind == letContinue {
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	} else if a.err != nil {
		errno, ok := errors.AsType[unix.Errno](a.err)
		if !ok {
			errno = unix.EIO
		}
		response.value, response.errno = 0, -int32(errno)
	}
	_, err := c.control(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response))
	return err == nil
}

func (a answer) release() {
	if a.isFile() {
		unix.Close(a.value)
	}
}

// Before Linux 5.19 a signal can pull a thread out of a call that the
// supervisor has already carried out. The thread then makes the call again, and
// must get the first result, not EEXIST from its own mkdir.
type undelivered struct {
	request request
	answer  answer
	at      time.Time
}

const redeliveryTime = 5 * time.Second

func (c *Call) send(r *request, a answer) {
	if a.kind == answeredElsewhere {
		return
	}
	if a.isFile() {
		a = c.handOverInPlace(r, a)
	}
	if c.deliver(r, a) || a.err != nil || a.kind == letContinue || c.Jail.WaitsKillably || !c.Tag.Covers(r.tid()) {
		a.release()
		return
	}
	if c.undelivered == nil {
		c.undelivered = map[int]undelivered{}
	}
	c.undelivered[r.tid()].answer.release()
	c.undelivered[r.tid()] = undelivered{request{r.notification, slices.Clone(r.texts)}, a, time.Now()}
}

func (c *Call) redeliver(r *request) (answer, bool) {
	first, ok := c.undelivered[r.tid()]
	if !ok {
		return answer{}, false
	}
	delete(c.undelivered, r.tid())
	same := first.request.number == r.number && first.request.ip == r.ip && first.request.args == r.args && time.Since(first.at) < redeliveryTime
	for _, text := range first.request.texts {
		now, _ := c.readText(r, text.address)
		same = same && now == text.value
	}
	if !same {
		first.answer.release()
	}
	return first.answer, same
}

func (c *Call) dropUndelivered() {
	for _, first := range c.undelivered {
		first.answer.release()
	}
}

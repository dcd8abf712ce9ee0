package relay

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// userTerminal is the terminal that marex was started on. Its modes are changed, and its keys read,
// only while marex is the foreground job: from the background either would get marex stopped.
type userTerminal struct {
	fd int

	mu sync.Mutex
	// wanted is the modes to set, or nil to leave them as they are.
	wanted *unix.Termios
	// original is the modes to restore, and nil while none have been set.
	original *unix.Termios
	paused   bool
}

// openUserTerminal picks a descriptor that can be both read and written.
func openUserTerminal(terminals []int) *userTerminal {
	for _, fd := range terminals {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); err == nil && flags&unix.O_ACCMODE == unix.O_RDWR {
			return &userTerminal{fd: fd}
		}
	}
	if fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		return &userTerminal{fd: fd}
	}
	return &userTerminal{fd: terminals[len(terminals)-1]}
}

// raw returns modes in which the terminal passes every byte as it is, both ways.
func raw(modes unix.Termios) *unix.Termios {
	modes.Iflag &^= unix.IGNBRK | unix.BRKINT | unix.PARMRK | unix.ISTRIP | unix.INLCR | unix.IGNCR | unix.ICRNL | unix.IXON
	modes.Oflag &^= unix.OPOST
	modes.Lflag &^= unix.ECHO | unix.ECHONL | unix.ICANON | unix.ISIG | unix.IEXTEN
	modes.Cc[unix.VMIN], modes.Cc[unix.VTIME] = 1, 0
	return &modes
}

// foreground is also true of a terminal that is not the controlling one, and so has no jobs.
func (u *userTerminal) foreground() bool {
	group, err := unix.IoctlGetUint32(u.fd, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

func (u *userTerminal) modes() unix.Termios {
	if modes, err := unix.IoctlGetTermios(u.fd, unix.TCGETS); err == nil {
		return *modes
	}
	return unix.Termios{}
}

// cooked reports whether the terminal edits and echoes lines, as it does when no program has taken it over.
func (u *userTerminal) cooked() bool {
	const both = unix.ICANON | unix.ECHO
	return u.modes().Lflag&both == both
}

// want sets the modes now, or as soon as it may.
func (u *userTerminal) want(modes *unix.Termios) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.wanted = modes
	if modes == nil {
		u.restore()
	} else if !u.paused && u.foreground() {
		u.apply()
	}
}

// claim reports whether the keys are marex's to read. They are not if another program has taken a shared terminal over.
func (u *userTerminal) claim() bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.paused || !u.foreground():
		return false
	case u.wanted == nil:
		return u.cooked()
	case u.original == nil:
		u.apply()
	}
	return true
}

func (u *userTerminal) apply() {
	if u.original == nil {
		u.original = new(u.modes())
	}
	u.set(u.wanted)
}

func (u *userTerminal) restore() {
	if u.original != nil {
		u.set(u.original)
		u.original = nil
	}
}

// set blocks SIGTTOU, so that the modes are restored even if the shell has already taken the terminal back.
func (u *userTerminal) set(modes *unix.Termios) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, before unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &before)
	_ = unix.IoctlSetTermios(u.fd, unix.TCSETS, modes) // It fails only after a hang-up.
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &before, nil)
}

// pause gives the terminal back as it was found.
func (u *userTerminal) pause() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.paused = true
	u.restore()
}

func (u *userTerminal) resume() {
	u.mu.Lock()
	u.paused = false
	u.mu.Unlock()
	u.claim()
}

// poll returns the events that came in time.
func poll(fd int, events int16, patience time.Duration) int16 {
	watched := []unix.PollFd{{Fd: int32(fd), Events: events}}
	_, _ = unix.Poll(watched, int(patience.Milliseconds())) // An interrupted poll has no events.
	return watched[0].Revents
}

func (u *userTerminal) readable(patience time.Duration) bool {
	return poll(u.fd, unix.POLLIN, patience) != 0
}

// hasLine reports whether a whole line, or an end of input, is waiting.
func (u *userTerminal) hasLine() bool { return u.foreground() && u.cooked() && u.readable(0) }

// read returns no keys for the end-of-input key, and an error after a hang-up.
func (u *userTerminal) read() ([]byte, error) {
	keys := make([]byte, 4096)
	for {
		n, err := unix.Read(u.fd, keys)
		switch {
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
			u.readable(time.Second)
		case err != nil:
			return nil, err
		case n == 0 && poll(u.fd, unix.POLLIN, 0)&unix.POLLHUP != 0:
			return nil, io.EOF
		case n > 0 || u.modes().Lflag&unix.ICANON != 0:
			return keys[:n], nil
		}
	}
}

// print drops output that a terminal which has hung up cannot take, so that the command is never held up by it.
func (u *userTerminal) print(output []byte) {
	const addsReturns = unix.OPOST | unix.ONLCR
	if u.modes().Oflag&addsReturns == addsReturns {
		// The jail's terminal has added the returns, and this one is about to.
		output = bytes.ReplaceAll(output, []byte("\r\n"), []byte("\n"))
	}
	for len(output) > 0 {
		n, err := unix.Write(u.fd, output)
		switch {
		case errors.Is(err, unix.EINTR) || errors.Is(err, unix.EAGAIN):
			poll(u.fd, unix.POLLOUT, time.Second)
		case err != nil:
			return
		default:
			output = output[n:]
		}
	}
}

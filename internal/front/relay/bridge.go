package relay

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// backgroundPause is how often a job that may not read the terminal looks again. A shell's fg sends a running job no signal.
const backgroundPause = 100 * time.Millisecond

// bridge joins the user's terminal to the master of the jail's, in one of two ways.
//
// When stdin and stdout are both terminals, the user's is made raw, and the jail's edits, echoes and signals.
//
// Otherwise the terminal is shared, for the rest of a pipeline may print on it, page on it or ask
// for a password. It keeps its modes until the command changes those of its own, and then mirrors
// them. The jail's terminal is set to EXTPROC, with which it leaves editing to the user's, and
// reports each change of mode in a packet.
type bridge struct {
	user          *userTerminal
	master, slave *os.File
	// inner is the master's descriptor, through which the modes of both ends are set.
	inner  int
	shared bool
	// initial is the modes that the command started with.
	initial unix.Termios
	drained chan struct{}
}

func newBridge(terminals []int, master, slave *os.File) (*bridge, error) {
	b := &bridge{
		master:  master,
		slave:   slave,
		inner:   int(master.Fd()),
		shared:  !slices.Contains(terminals, 0) || !slices.Contains(terminals, 1),
		drained: make(chan struct{}),
	}
	b.user = openUserTerminal(terminals)
	if err := b.prepare(); err != nil {
		return nil, fmt.Errorf("set up the jail's terminal: %w", err)
	}
	b.resize()
	if !b.shared {
		// Ctrl-D that was typed ahead would turn into a NUL in raw mode.
		for more := true; more && b.user.hasLine(); {
			more = b.passInput()
		}
		b.user.want(raw(b.initial))
	}
	go b.copyOutput()
	go b.copyInput()
	return b, nil
}

func (b *bridge) prepare() error {
	// While another job has the terminal, its modes are that job's, and a new terminal's are the better guess.
	source := b.inner
	if b.user.foreground() && (!b.shared || b.user.cooked()) {
		source = b.user.fd
	}
	modes, err := unix.IoctlGetTermios(source, unix.TCGETS)
	if err != nil {
		return err
	}
	b.initial = *modes
	if b.shared {
		modes.Lflag |= unix.EXTPROC
	}
	return errors.Join(
		unix.IoctlSetTermios(b.inner, unix.TCSETS, modes),
		unix.IoctlSetPointerInt(b.inner, unix.TIOCPKT, 1),
		unix.SetNonblock(b.inner, false))
}

// resize also has the kernel send the command SIGWINCH.
func (b *bridge) resize() {
	if size, err := unix.IoctlGetWinsize(b.user.fd, unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(b.inner, unix.TIOCSWINSZ, size) // It fails only once the command has ended.
	}
}

func (b *bridge) pause() { b.user.pause() }

func (b *bridge) resume() {
	b.user.resume()
	b.resize()
}

func (b *bridge) close() {
	<-b.drained
	b.user.pause()
}

// copyOutput runs until the last process has closed the jail's terminal.
func (b *bridge) copyOutput() {
	defer close(b.drained)
	packet := make([]byte, 32<<10)
	for {
		n, err := b.master.Read(packet)
		switch {
		case err != nil:
			return
		case packet[0] == unix.TIOCPKT_DATA:
			b.user.print(packet[1:n])
		case packet[0]&unix.TIOCPKT_IOCTL != 0 && b.shared:
			b.mirror()
		}
	}
}

// mirror gives the shared terminal the modes that the command has just set.
func (b *bridge) mirror() {
	modes, err := unix.IoctlGetTermios(b.inner, unix.TCGETS)
	if err != nil {
		return
	}
	if modes.Lflag&unix.EXTPROC == 0 {
		modes.Lflag |= unix.EXTPROC
		_ = unix.IoctlSetTermios(b.inner, unix.TCSETS, modes) // At worst, input is echoed twice.
	}
	modes.Lflag &^= unix.EXTPROC
	// The speed and the line discipline are not the command's to choose.
	modes.Cflag, modes.Line = b.initial.Cflag, b.initial.Line
	if *modes == b.initial {
		modes = nil
	}
	b.user.want(modes)
}

// copyInput runs until the terminal hangs up, or the process ends.
func (b *bridge) copyInput() {
	for {
		switch {
		case !b.user.claim():
			time.Sleep(backgroundPause)
		case b.user.readable(backgroundPause) && b.user.claim() && !b.passInput():
			return
		}
	}
}

// passInput passes on one read's worth of keys, and reports whether there can be more.
func (b *bridge) passInput() bool {
	keys, err := b.user.read()
	if err != nil {
		return false
	}
	modes, err := unix.IoctlGetTermios(b.inner, unix.TCGETS)
	if err != nil {
		return false
	}
	if len(keys) == 0 {
		keys = []byte{modes.Cc[unix.VEOF]}
		// Under EXTPROC this key ends the input only if a read finds it alone.
		b.awaitRead()
		defer b.awaitRead()
	}
	before, after, suspend := bytes.Cut(keys, []byte{modes.Cc[unix.VSUSP]})
	if suspend = suspend && !b.shared && b.suspendsCommand(modes); suspend {
		keys = slices.Concat(before, after)
	}
	_, err = b.master.Write(keys)
	if suspend {
		// The whole job stops, as it would for the key itself. A parent may stop first, and the shell then takes the terminal.
		b.pause()
		_ = unix.Kill(0, unix.SIGTSTP) // A process may always signal itself.
	}
	return err == nil
}

// awaitRead returns once the command has read all the input that a shared terminal has passed it.
func (b *bridge) awaitRead() {
	slave, err := b.slave.SyscallConn()
	for unread := b.shared; unread && err == nil; {
		err = slave.Control(func(fd uintptr) { unread = poll(int(fd), unix.POLLIN, 0)&unix.POLLIN != 0 })
		if unread {
			time.Sleep(backgroundPause / 10)
		}
	}
}

// suspendsCommand reports whether the suspend key is meant for the command itself. It is not
// when a shell in the jail has put a job of its own in the foreground, or waits at its prompt.
func (b *bridge) suspendsCommand(modes *unix.Termios) bool {
	if modes.Lflag&unix.ISIG == 0 || modes.Cc[unix.VSUSP] == 0 {
		return false
	}
	group, groupErr := unix.IoctlGetUint32(b.inner, unix.TIOCGPGRP)
	leader, leaderErr := unix.IoctlGetUint32(b.inner, unix.TIOCGSID)
	return groupErr == nil && leaderErr == nil && group == leader && !ignores(leader, unix.SIGTSTP)
}

func ignores(pid uint32, sig unix.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "\nSigIgn:\t")
	hex, _, _ := strings.Cut(rest, "\n")
	mask, _ := strconv.ParseUint(hex, 16, 64)
	return mask&(1<<(sig-1)) != 0
}

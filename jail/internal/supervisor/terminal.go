package supervisor

import (
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

const (
	terminalDir = "/dev/pts/"
	// terminalMajor is the device number of the far ends of pseudo-terminals.
	terminalMajor = 136
)

// terminals holds a handle on the far end of each pseudo-terminal that the jail
// made, by path. The kernel unlinks that file when the terminal closes, so a
// later terminal with the same number is not taken for it.
type terminals struct {
	sync.Mutex
	own map[string]int
}

func (t *terminals) mayOpen(path string) bool {
	if name, ok := strings.CutPrefix(path, terminalDir); !ok || name == "ptmx" {
		return true
	}
	t.Lock()
	defer t.Unlock()
	handle, ok := t.own[path]
	var stat unix.Stat_t
	return ok && unix.Fstat(handle, &stat) == nil && stat.Nlink > 0
}

// open opens a device for the thread.
func (t *terminals) open(tid int, n *node, flags int) (int, error) {
	if n.path == "/dev/tty" { // the caller's terminal, not the supervisor's
		if n = t.controlling(tid); n == nil {
			return -1, unix.ENXIO
		}
	}
	fd, err := openExisting(n, flags)
	if err != nil || !strings.HasSuffix(n.path, "/ptmx") {
		return fd, err
	}
	if _, err := t.claim(fd); err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func (t *terminals) controlling(tid int) *node {
	t.Lock()
	none := len(t.own) == 0
	t.Unlock()
	if none { // every shell asks, so spare it the look at /proc
		return nil
	}
	fields := statFields(tid)
	if fields == nil {
		return nil
	}
	device, _ := strconv.ParseUint(fields[statTerminal], 10, 64)
	n := &node{path: terminalDir + strconv.Itoa(int(unix.Minor(device)))}
	if unix.Major(device) != terminalMajor || !t.mayOpen(n.path) {
		return nil
	}
	return n
}

// claim records the terminal behind a master, and returns the path of its far end.
func (t *terminals) claim(master int) (string, error) {
	number, err := unix.IoctlGetUint32(master, unix.TIOCGPTN)
	if err != nil {
		return "", err
	}
	path := terminalDir + strconv.Itoa(int(number))
	handle, err := nolink.Open(path, unix.O_PATH, 0)
	if err != nil {
		return "", err
	}
	t.Lock()
	defer t.Unlock()
	if t.own == nil {
		t.own = map[string]int{}
	}
	if old, ok := t.own[path]; ok {
		unix.Close(old)
	}
	t.own[path] = handle
	return path, nil
}

// Terminal makes a pseudo-terminal that belongs to the jail.
func (j *Jail) Terminal() (master, slave int, err error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	multiplexer := "/dev/ptmx"
	if j.Namespaces {
		multiplexer = terminalDir + "ptmx"
	}
	if master, err = unix.Open(multiplexer, flags, 0); err != nil {
		return -1, -1, err
	}
	path, err := j.terminals.claim(master)
	if err == nil {
		err = unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0)
	}
	if err == nil {
		slave, err = unix.Open(path, flags, 0)
	}
	if err != nil {
		unix.Close(master)
		return -1, -1, err
	}
	return master, slave, nil
}

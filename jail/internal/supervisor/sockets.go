package supervisor

import (
	"encoding/binary"
	"errors"
	"maps"
	"net/netip"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/tag"
)

// The supervisor has to bind and connect a command's sockets itself, and a
// container may refuse it pidfd_getfd. So it makes every socket, and holds a
// copy for as long as the socket can still be given an address: a stream until
// it connects or listens, a datagram socket until the jail has closed it.
type sockets struct {
	sync.Mutex
	held map[uint64]*socket
	// datagrams counts the held sockets that heed an address in a send.
	datagrams int
	// collectAt is the size of held at which closed sockets are looked for.
	collectAt int
	// sending holds the threads whose send was let continue while there was no such socket.
	sending map[int]struct{}
	// listeners and files hold what the jail has bound, by address and by inode.
	listeners map[netip.AddrPort][]uint64
	files     map[fileID]int
}

type socket struct {
	fd           int
	inode        uint64
	domain, kind int
	// handed is set once the command has its copy.
	handed bool
}

func (s socket) isInternet() bool { return s.domain == unix.AF_INET || s.domain == unix.AF_INET6 }

// steerable reports whether a send on the socket can name a receiver that is not the jail's.
func (j *Jail) steerable(s socket) bool {
	return s.kind == unix.SOCK_DGRAM && (s.domain == unix.AF_UNIX || s.isInternet() && !j.Namespaces)
}

const (
	kindMask        = 0xf
	loopbackIndex   = 1
	firstCollection = 128
)

func (c *Call) socket(r *request) answer {
	s := socket{domain: r.int(0), kind: r.int(1) & kindMask}
	switch protocol := r.int(2); {
	case s.domain == unix.AF_UNIX:
		if s.kind == unix.SOCK_RAW {
			s.kind = unix.SOCK_DGRAM
		}
	case s.domain == unix.AF_NETLINK:
		if protocol != unix.NETLINK_ROUTE && (protocol != unix.NETLINK_SOCK_DIAG || !c.Jail.Namespaces) {
			return result(unix.EPROTONOSUPPORT)
		}
	case !s.isInternet():
		return result(unix.EAFNOSUPPORT)
	case s.kind == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP):
	case s.kind == unix.SOCK_DGRAM && (protocol == 0 || protocol == unix.IPPROTO_UDP):
	default:
		return result(unix.EPROTONOSUPPORT)
	}
	var err error
	if s.fd, err = unix.Socket(s.domain, r.int(1)|unix.SOCK_CLOEXEC, r.int(2)); err != nil {
		return result(err)
	}
	if err := c.Jail.keepOnLoopback(s); err != nil {
		unix.Close(s.fd)
		return result(err)
	}
	number, err := c.handOver(r, s)
	return answer{value: number, err: err}
}

// keepOnLoopback ties a UDP socket on the host's network to that interface, as a
// plain write would bind it to all of them. A disconnect undoes the tie.
func (j *Jail) keepOnLoopback(s socket) error {
	if !s.isInternet() || !j.steerable(s) {
		return nil
	}
	return unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, loopbackIndex)
}

// socketPair serves pairs of datagram sockets. The kernel makes the others itself.
func (c *Call) socketPair(r *request) answer {
	if r.int(0) != unix.AF_UNIX || r.int(1)&kindMask&^1 != unix.SOCK_DGRAM {
		return result(unix.EOPNOTSUPP)
	}
	fds, err := unix.Socketpair(unix.AF_UNIX, r.int(1)|unix.SOCK_CLOEXEC, r.int(2))
	if err != nil {
		return result(err)
	}
	var numbers []byte
	for _, fd := range fds {
		number, failure := c.handOver(r, socket{fd: fd, domain: unix.AF_UNIX, kind: unix.SOCK_DGRAM})
		numbers, err = binary.NativeEndian.AppendUint32(numbers, uint32(number)), errors.Join(err, failure)
	}
	if err != nil {
		return result(err)
	}
	return result(r.write(r.args[3], numbers))
}

// handOver holds the socket and gives the caller a copy, whose number it returns.
func (c *Call) handOver(r *request, s socket) (int, error) {
	table := &c.Jail.sockets
	if err := c.Jail.hold(&s); err != nil {
		unix.Close(s.fd)
		return -1, err
	}
	number, err := c.addFile(r, s.fd, r.int(1)&unix.SOCK_CLOEXEC != 0, 0)
	table.Lock()
	s.handed = true
	full := len(table.held) >= max(table.collectAt, firstCollection)
	table.Unlock()
	if full {
		c.Jail.collectSockets()
	}
	return number, err
}

func (j *Jail) hold(s *socket) error {
	var stat unix.Stat_t
	if err := unix.Fstat(s.fd, &stat); err != nil {
		return err
	}
	s.inode = stat.Ino
	table := &j.sockets
	table.Lock()
	defer table.Unlock()
	if j.steerable(*s) {
		if err := table.awaitSends(); err != nil {
			return err
		}
		table.datagrams++
	}
	if table.held == nil {
		table.held = map[uint64]*socket{}
	}
	table.held[s.inode] = s
	return nil
}

func socketInode(target string) (uint64, bool) {
	number, ok := strings.CutPrefix(target, "socket:[")
	inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64)
	return inode, ok
}

// errNotHeld stands for a stream that is already connected or listening.
var errNotHeld = errors.New("socket is not held")

// heldSocket returns the caller's socket, with a descriptor of its own to close.
func (c *Call) heldSocket(r *request) (socket, error) {
	target, err := readlink(descriptorPath(r.tid(), r.int(0)))
	if err != nil {
		return socket{}, unix.EBADF
	}
	inode, ok := socketInode(target)
	if !ok {
		return socket{}, unix.ENOTSOCK
	}
	table := &c.Jail.sockets
	table.Lock()
	defer table.Unlock()
	held, ok := table.held[inode]
	if !ok {
		return socket{}, errNotHeld
	}
	s := *held
	s.fd, err = unix.FcntlInt(uintptr(held.fd), unix.F_DUPFD_CLOEXEC, 0)
	return s, err
}

// release lets go of a stream that has its address, so that it closes when the command closes it.
func (t *sockets) release(s socket) {
	t.Lock()
	defer t.Unlock()
	if held, ok := t.held[s.inode]; ok && s.kind != unix.SOCK_DGRAM && s.domain != unix.AF_NETLINK {
		unix.Close(held.fd)
		delete(t.held, s.inode)
	}
}

// collectSockets lets go of the sockets that no process of the jail has open.
func (j *Jail) collectSockets() {
	table := &j.sockets
	table.Lock()
	defer table.Unlock()
	if len(table.held) == 0 {
		return
	}
	closed := maps.Clone(table.held)
	if unmark(j.Tag, closed) != nil {
		return
	}
	for inode, s := range closed {
		if !s.handed {
			continue
		}
		if j.steerable(*s) {
			// A copy may be on its way through another socket. It will never send again.
			_ = unix.Shutdown(s.fd, unix.SHUT_WR) // takes effect even where it reports ENOTCONN
			table.datagrams--
		}
		unix.Close(s.fd)
		delete(table.held, inode)
	}
	table.collectAt = 2 * len(table.held)
}

// unmark removes the sockets that are open somewhere in the jail. It looks from
// outside the command's Landlock domain, which hides the other commands.
func unmark(jail tag.Tag, closed map[uint64]*socket) (err error) {
	unconfined(func() {
		err = eachDescriptor(jail, func(_, target string) {
			if inode, ok := socketInode(target); ok {
				delete(closed, inode)
			}
		})
	})
	return err
}

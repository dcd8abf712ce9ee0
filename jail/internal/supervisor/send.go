package supervisor

import (
	"encoding/binary"
	"errors"
	"runtime"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
)

// A send can carry an address in memory. A stream ignores it, so there the
// kernel may go ahead, provided that no other thread can put a datagram socket
// under the same number first. Every other send is made by the supervisor.

const (
	maxPayload = 1 << 20
	maxControl = 20 << 10
	maxPieces  = 1024
	maxSending = 1024
)

func (c *Call) sendMessage(r *request, flags int) answer {
	if flags&unix.MSG_FASTOPEN != 0 { // it would connect
		return result(unix.EOPNOTSUPP)
	}
	if c.continueIfNoDatagrams(r) {
		return answer{kind: answeredElsewhere}
	}
	var tasks unix.Stat_t
	alone := !c.sharesTables && unix.Stat(procPath(r.tid(), "task"), &tasks) == nil && tasks.Nlink == 3

	s, err := c.heldSocket(r)
	if err != nil && !errors.Is(err, errNotHeld) {
		return result(err)
	}
	if err == nil {
		if !alone || c.Jail.steerable(s) {
			return c.sendFor(r, s, flags)
		}
		unix.Close(s.fd)
	}
	if alone {
		return proceed
	}
	if s, err = borrowSocket(r); err == nil {
		return c.sendFor(r, s, flags)
	}
	if c.Jail.collectSockets(); c.continueIfNoDatagrams(r) {
		return answer{kind: answeredElsewhere}
	}
	return result(c.deny(&guard.Denial{
		Rule: guard.Socket, Target: "sendmsg",
		Detail: "where pidfd_getfd is refused, a process with threads cannot use it while a datagram socket is open in the jail",
	}, unix.EPERM))
}

// continueIfNoDatagrams lets the send go ahead if the jail has no socket that it could be steered to.
func (c *Call) continueIfNoDatagrams(r *request) bool {
	table := &c.Jail.sockets
	table.Lock()
	defer table.Unlock()
	if table.datagrams > 0 || len(table.sending) >= maxSending && table.awaitSends() != nil {
		return false
	}
	if table.sending == nil {
		table.sending = map[int]struct{}{}
	}
	table.sending[r.tid()] = struct{}{}
	c.deliver(r, proceed)
	return true
}

// awaitSends waits until every send that was let continue has looked up its
// descriptor: its thread has since slept, ended, or run for two clock ticks.
func (t *sockets) awaitSends() error {
	deadline := time.Now().Add(5 * time.Second)
	for tid := range t.sending {
		for start := -1; ; time.Sleep(100 * time.Microsecond) {
			fields := statFields(tid)
			if fields == nil || fields[statState] != "R" && fields[statState] != "D" {
				break
			}
			user, _ := strconv.Atoi(fields[statUserTime])
			system, _ := strconv.Atoi(fields[statSystemTime])
			if start < 0 {
				start = user + system
			} else if user+system > start+2 {
				break
			}
			if time.Now().After(deadline) {
				return unix.ENOBUFS
			}
		}
		delete(t.sending, tid)
	}
	return nil
}

// borrow copies one of the caller's descriptors.
func borrow(r *request, fd int) (int, error) {
	process, err := unix.PidfdOpen(r.process(), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return unix.PidfdGetfd(process, fd, 0)
}

func borrowSocket(r *request) (s socket, err error) {
	if s.fd, err = borrow(r, r.int(0)); err != nil {
		return s, err
	}
	if s.domain, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err == nil {
		s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	if err != nil {
		unix.Close(s.fd)
	}
	return s, err
}

// A message is a copy of what a send carries.
type message struct {
	to            destination
	data, control []byte
	// borrowed holds the descriptors that the control data passes on.
	borrowed []int
}

// header is struct msghdr, with the caller's addresses.
type header struct {
	name, nameSize, pieces, pieceCount, control, controlSize, _ uint64
}

// sendFor makes the send on a socket that it takes over. Of several messages it sends the first, as the kernel may.
func (c *Call) sendFor(r *request, s socket, flags int) answer {
	m := new(message)
	release := func() {
		for _, fd := range append(m.borrowed, s.fd) {
			unix.Close(fd)
		}
		m.to.close()
	}
	if r.number == unix.SYS_SENDMMSG && r.int(2) == 0 {
		release()
		return answer{}
	}
	if err := c.readMessage(r, s, m); err != nil {
		release()
		return result(err)
	}
	caller := request{notification: r.notification}
	finish := func(sent int, err error) answer {
		release()
		if err != nil || caller.number != unix.SYS_SENDMMSG {
			return answer{value: sent, err: err}
		}
		return answer{value: 1, err: caller.write(caller.args[1]+unix.SizeofMsghdr, binary.NativeEndian.AppendUint32(nil, uint32(sent)))}
	}
	sent, err := m.send(s, flags)
	if flags&unix.MSG_DONTWAIT != 0 || !s.blocks() || !errors.Is(err, unix.EAGAIN) && len(m.data) == 0 || err != nil && !errors.Is(err, unix.EAGAIN) {
		return finish(sent, err)
	}
	if c.Jail.crowded() && sent == 0 {
		return finish(0, unix.ENOBUFS)
	} else if c.Jail.crowded() {
		return finish(sent, nil)
	}
	return c.later(r, func(stop <-chan struct{}) answer {
		for {
			select {
			case <-stop:
				if sent == 0 {
					return finish(0, errStopped)
				}
				return finish(sent, nil)
			case <-time.After(time.Millisecond):
			}
			more, err := m.send(s, flags)
			if sent += more; err == nil && len(m.data) == 0 || err != nil && !errors.Is(err, unix.EAGAIN) {
				return finish(sent, err)
			}
		}
	})
}

// send sends what it can without waiting, and keeps the rest.
func (m *message) send(s socket, flags int) (int, error) {
	piece := unix.Iovec{Base: unsafe.SliceData(m.data), Len: uint64(len(m.data))}
	h := unix.Msghdr{
		Name: unsafe.SliceData(m.to.address), Namelen: uint32(len(m.to.address)),
		Iov: &piece, Iovlen: 1,
		Control: unsafe.SliceData(m.control), Controllen: uint64(len(m.control)),
	}
	flags = flags&^unix.MSG_ZEROCOPY | unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	sent, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&h)), uintptr(flags))
	runtime.KeepAlive(m)
	if errno != 0 {
		return 0, errno
	}
	m.data, m.control = m.data[sent:], nil
	return int(sent), nil
}

func (c *Call) readMessage(r *request, s socket, m *message) error {
	var h header
	pieces := [][2]uint64{{r.args[1], r.args[2]}}
	if r.number == unix.SYS_SENDTO {
		h.name, h.nameSize = r.args[4], r.args[5]
	} else {
		if err := r.read(r.args[1], unsafe.Slice((*byte)(unsafe.Pointer(&h)), unsafe.Sizeof(h))); err != nil {
			return err
		}
		if h.pieceCount > maxPieces || h.controlSize > maxControl {
			return unix.EMSGSIZE
		}
		pieces = make([][2]uint64, h.pieceCount)
		if err := r.read(h.pieces, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pieces))), 16*len(pieces))); err != nil {
			return err
		}
	}
	for _, piece := range pieces {
		size := min(piece[1], uint64(maxPayload-len(m.data)))
		if size < piece[1] && s.kind != unix.SOCK_STREAM {
			return unix.EMSGSIZE
		}
		m.data = append(m.data, make([]byte, size)...)
		if err := r.read(piece[0], m.data[len(m.data)-int(size):]); err != nil {
			return err
		}
	}
	if size := int(int32(h.nameSize)); h.name != 0 && size != 0 && (s.kind == unix.SOCK_DGRAM || s.domain == unix.AF_NETLINK) {
		a, err := r.readAddress(h.name, size)
		if m.to.address = a; err == nil && s.domain != unix.AF_NETLINK {
			m.to, err = c.route(r, s, a)
		}
		if err != nil {
			return err
		}
	}
	return m.readControl(r, h)
}

// readControl keeps passed descriptors and UDP's segment size. The rest, such
// as a choice of interface or route, is dropped.
func (m *message) readControl(r *request, h header) error {
	raw := make([]byte, h.controlSize)
	if err := r.read(h.control, raw); err != nil {
		return err
	}
	items, err := unix.ParseSocketControlMessage(raw)
	if err != nil {
		return err
	}
	for i, item := range items {
		if item.Header.Level == unix.SOL_UDP {
			m.control = append(m.control, unsafe.Slice((*byte)(unsafe.Pointer(&items[i].Header)), unix.SizeofCmsghdr)...)
			m.control = append(m.control, item.Data...)
			m.control = append(m.control, make([]byte, unix.CmsgSpace(len(item.Data))-unix.CmsgLen(len(item.Data)))...)
		}
		if item.Header.Level != unix.SOL_SOCKET || item.Header.Type != unix.SCM_RIGHTS {
			continue
		}
		for data := item.Data; len(data) >= 4; data = data[4:] {
			fd, err := borrow(r, int(int32(binary.NativeEndian.Uint32(data))))
			if err != nil {
				return err
			}
			m.borrowed = append(m.borrowed, fd)
		}
	}
	if len(m.borrowed) > 0 {
		m.control = append(m.control, unix.UnixRights(m.borrowed...)...)
	}
	return nil
}

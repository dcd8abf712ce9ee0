package sockets

import (
	"encoding/binary"
	"errors"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/supervisor/notify"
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

// noteSharedDescriptors serves a clone that shares the table of descriptors with a new process.
func noteSharedDescriptors(rt *Router, r *notify.Request) error {
	rt.sharesDescriptors = true
	return r.Continue()
}

func send(rt *Router, r *notify.Request) error {
	flags := r.Int(3)
	if r.Number == unix.SYS_SENDMSG {
		flags = r.Int(2)
	}
	if flags&unix.MSG_FASTOPEN != 0 { // it would connect
		return unix.EOPNOTSUPP
	}
	if needsLeading(r) {
		if s, err := rt.Table.find(r); err == nil && s.kind == unix.SOCK_DGRAM {
			return sendFor(rt, r, s, flags)
		}
	}
	if rt.Table.continueIfNoneSteerable(r) {
		return nil
	}
	const linksWithOneThread = 3 // /proc/PID/task has two, and one for each thread
	var tasks unix.Stat_t
	alone := !rt.sharesDescriptors && unix.Stat(r.ProcPath("task"), &tasks) == nil && tasks.Nlink == linksWithOneThread

	s, err := rt.Table.find(r)
	switch {
	case err != nil && !errors.Is(err, errNotHeld):
		return err
	case alone && !rt.Table.steerable(s):
		return r.Continue()
	case err != nil:
		s, err = borrowSocket(r)
	}
	if err == nil {
		return sendFor(rt, r, s, flags)
	}
	if rt.Table.Collect(); rt.Table.continueIfNoneSteerable(r) {
		return nil
	}
	return r.Deny(guard.Denial{
		Rule: guard.Socket, Target: "sendmsg",
		Detail: "where pidfd_getfd is refused, a process with threads cannot use it while a datagram socket is open in the jail",
	}, unix.EPERM)
}

// needsLeading reports whether the send names a Unix socket or a DNS server, which the kernel would
// not find for the caller. It guards nothing: the kernel would refuse, or the socket is steerable.
func needsLeading(r *notify.Request) bool {
	name, start := r.Args[4], make(address, 8)
	if r.Number != unix.SYS_SENDTO {
		if r.Read(r.Args[1], start) != nil {
			return false
		}
		name = binary.NativeEndian.Uint64(start)
	}
	return name != 0 && r.Read(name, start[:4]) == nil && (start.family() == unix.AF_UNIX || binary.BigEndian.Uint16(start[2:]) == dnsPort)
}

// continueIfNoneSteerable lets the send go ahead if the jail has no steerable socket that could be swapped in.
func (t *Table) continueIfNoneSteerable(r *notify.Request) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.steerables > 0 || len(t.sending) >= maxSending && t.awaitSends() != nil {
		return false
	}
	t.sending[r.TID()] = struct{}{}
	r.ContinueNow() // with the mutex held, so that awaitSends cannot take the thread's present sleep for a later one
	return true
}

// awaitSends waits until every send that was let continue has looked up its
// descriptor: its thread has since slept, ended, or run for two clock ticks.
func (t *Table) awaitSends() error {
	deadline := time.Now().Add(5 * time.Second)
	for tid := range t.sending {
		first := notify.StatThread(tid)
		for now := first; now.Running && now.Ticks <= first.Ticks+2; now = notify.StatThread(tid) {
			if time.Now().After(deadline) {
				return unix.ENOBUFS
			}
			time.Sleep(100 * time.Microsecond)
		}
		delete(t.sending, tid)
	}
	return nil
}

// borrow returns a copy, which the request owns, of one of the caller's descriptors.
func borrow(r *notify.Request, fd int) (int, error) {
	process, err := unix.PidfdOpen(r.PID(), 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(process)
	return r.Own(unix.PidfdGetfd(process, fd, 0))
}

func borrowSocket(r *notify.Request) (s socket, err error) {
	if s.fd, err = borrow(r, r.Int(0)); err != nil {
		return s, err
	}
	if s.domain, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_DOMAIN); err == nil {
		s.kind, err = unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	return s, err
}

// A message is a copy of what a send carries.
type message struct {
	to            destination
	data, control []byte
}

// header is struct msghdr, with the caller's addresses.
type header struct {
	name, nameSize, pieces, pieceCount, control, controlSize, _ uint64
}

// A piece is struct iovec, with the caller's address.
type piece struct{ at, size uint64 }

// readHeader copies the second argument of sendmsg or recvmsg.
func readHeader(r *notify.Request) (h header, pieces []piece, err error) {
	if err := r.Read(r.Args[1], unsafe.Slice((*byte)(unsafe.Pointer(&h)), unsafe.Sizeof(h))); err != nil {
		return h, nil, err
	}
	if h.pieceCount > maxPieces {
		return h, nil, unix.EMSGSIZE
	}
	pieces = make([]piece, h.pieceCount)
	return h, pieces, r.Read(h.pieces, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(pieces))), 16*len(pieces)))
}

// sendFor makes the send for the caller. Of several messages it sends the first, as the kernel may.
func sendFor(rt *Router, r *notify.Request, s socket, flags int) error {
	if r.Number == unix.SYS_SENDMMSG && r.Int(2) == 0 {
		return nil
	}
	m := new(message)
	if err := m.read(rt, r, s); err != nil {
		return err
	} else if m.to.way == nowhere {
		return returnSent(r, len(m.data), nil)
	}
	sent, err := m.send(s, flags)
	unfinished := func() bool { return errors.Is(err, unix.EAGAIN) || err == nil && len(m.data) > 0 }
	// cutShort ends a send that would still block: with what was sent so far, or else with the cause.
	cutShort := func(cause error) {
		if err = nil; sent == 0 {
			err = cause
		}
	}
	if unfinished() && flags&unix.MSG_DONTWAIT == 0 && s.blocks() {
		refusal := r.Later(func(r *notify.Request, stop <-chan struct{}) error {
			for unfinished() {
				select {
				case <-stop:
					cutShort(notify.ErrStopped)
					return returnSent(r, sent, err)
				case <-time.After(time.Millisecond):
				}
				var more int
				more, err = m.send(s, flags)
				sent += more
			}
			return returnSent(r, sent, err)
		})
		if refusal == nil {
			return nil
		}
		cutShort(refusal)
	}
	return returnSent(r, sent, err)
}

func returnSent(r *notify.Request, sent int, err error) error {
	if err == nil && r.Number == unix.SYS_SENDMMSG { // it returns the count of messages, and stores their sizes
		sent, err = 1, r.Write(r.Args[1]+unix.SizeofMsghdr, binary.NativeEndian.AppendUint32(nil, uint32(sent)))
	}
	if err != nil {
		return err
	}
	return r.Return(sent)
}

// send sends what it can without waiting, and keeps the rest.
func (m *message) send(s socket, flags int) (int, error) {
	data := unix.Iovec{Base: unsafe.SliceData(m.data), Len: uint64(len(m.data))}
	h := unix.Msghdr{
		Name: unsafe.SliceData(m.to.address), Namelen: uint32(len(m.to.address)),
		Iov: &data, Iovlen: 1,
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

func (m *message) read(rt *Router, r *notify.Request, s socket) (err error) {
	h, pieces := header{name: r.Args[4], nameSize: r.Args[5]}, []piece{{r.Args[1], r.Args[2]}}
	if r.Number != unix.SYS_SENDTO {
		if h, pieces, err = readHeader(r); err != nil {
			return err
		} else if h.controlSize > maxControl {
			return unix.ENOBUFS
		}
	}
	for _, p := range pieces {
		size := min(p.size, uint64(maxPayload-len(m.data)))
		if size < p.size && s.kind != unix.SOCK_STREAM {
			return unix.EMSGSIZE
		}
		m.data = append(m.data, make([]byte, size)...)
		if err := r.Read(p.at, m.data[len(m.data)-int(size):]); err != nil {
			return err
		}
	}
	if size := int(int32(h.nameSize)); h.name != 0 && size != 0 && (s.kind == unix.SOCK_DGRAM || s.domain == unix.AF_NETLINK) {
		a, err := readAddress(r, h.name, size)
		if m.to.address = a; err == nil && s.domain != unix.AF_NETLINK {
			m.to, err = rt.route(r, s, a)
		}
		if err != nil {
			return err
		}
	}
	m.control, err = readControl(r, s, h)
	return err
}

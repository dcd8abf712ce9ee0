package sockets

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/notify"
)

// An address is a struct sockaddr, copied out of the caller's memory.
type address []byte

func readAddress(r *notify.Request, at uint64, size int) (address, error) {
	if size < 2 || size > unix.SizeofSockaddrAny+16 {
		return nil, unix.EINVAL
	}
	a := make(address, size)
	return a, r.Read(at, a)
}

func newAddress(family uint16) address { return binary.NativeEndian.AppendUint16(nil, family) }

func (a address) family() int { return int(binary.NativeEndian.Uint16(a)) }

// internet decodes an IP address. An IPv4 address in IPv6 form comes out as IPv4.
func (a address) internet() (netip.AddrPort, error) {
	const shortestInet6 = 24
	var ip netip.Addr
	switch {
	case a.family() == unix.AF_INET && len(a) >= unix.SizeofSockaddrInet4:
		ip = netip.AddrFrom4([4]byte(a[4:8]))
	case a.family() == unix.AF_INET6 && len(a) >= shortestInet6:
		ip = netip.AddrFrom16([16]byte(a[8:24])).Unmap()
	default:
		return netip.AddrPort{}, unix.EAFNOSUPPORT
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), nil
}

// encode spells an IP address as the socket's family does.
func (s socket) encode(to netip.AddrPort) address {
	a := binary.BigEndian.AppendUint16(newAddress(uint16(s.domain)), to.Port())
	if s.domain == unix.AF_INET {
		return slices.Concat(a, to.Addr().AsSlice(), make([]byte, 8))
	}
	ip := to.Addr().As16()
	return slices.Concat(a, make([]byte, 4), ip[:], make([]byte, 4))
}

func unixAddress(name string) address { return append(newAddress(unix.AF_UNIX), name...) }

// call makes bind(2) or connect(2).
func (s socket) call(number uintptr, a address) error {
	if _, _, errno := unix.Syscall(number, uintptr(s.fd), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a))); errno != 0 {
		return errno
	}
	return nil
}

// local returns the address that an IP socket is bound to, with port 0 if none.
func (s socket) local() netip.AddrPort {
	name, _ := unix.Getsockname(s.fd)
	return addrPort(name)
}

// peer returns the zero value unless the socket is connected.
func (s socket) peer() netip.AddrPort {
	name, _ := unix.Getpeername(s.fd)
	return addrPort(name)
}

// newLoopbackSocket returns a socket of the supervisor's own, bound to a free port.
func newLoopbackSocket(ip netip.Addr, kind int) (socket, error) {
	return newBoundSocket(netip.AddrPortFrom(ip, 0), kind)
}

func newBoundSocket(at netip.AddrPort, kind int) (s socket, err error) {
	if s = (socket{domain: unix.AF_INET, kind: kind & kindMask}); at.Addr().Is6() {
		s.domain = unix.AF_INET6
	}
	if s.fd, err = unix.Socket(s.domain, kind|unix.SOCK_CLOEXEC, 0); err != nil {
		return s, err
	}
	if err = s.call(unix.SYS_BIND, s.encode(at)); err != nil {
		unix.Close(s.fd)
	}
	return s, err
}

func addrPort(name unix.Sockaddr) netip.AddrPort {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}

func (s socket) blocks() bool {
	flags, err := unix.FcntlInt(uintptr(s.fd), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_NONBLOCK == 0
}

func connecting(err error) bool { return err == nil || errors.Is(err, unix.EINPROGRESS) }

package sockets

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/supervisor/notify"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
	// ProxyAddress is where commands find the proxy. Nothing listens there:
	// the supervisor bridges each connection to the command's owner.
	ProxyAddress = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 77, 0, 1}), 3128)
)

// loopback returns the address that stands in for "any address" on the socket.
// One that takes both families gets IPv4's, which is what clients try.
func (s socket) loopback() netip.Addr {
	if only, _ := unix.GetsockoptInt(s.fd, unix.SOL_IPV6, unix.IPV6_V6ONLY); s.domain == unix.AF_INET6 && (only != 0 || s.local().Addr() == loopback6) {
		return loopback6
	}
	return loopback4
}

// bindLoopback binds where the network is the host's: to loopback, and never to a port that the host has.
func (t *Table) bindLoopback(s socket, a address) error {
	at, err := a.internet()
	if err != nil || a.family() != s.domain {
		return unix.EAFNOSUPPORT
	}
	if at.Addr().IsUnspecified() {
		at = netip.AddrPortFrom(s.loopback(), at.Port())
	}
	if !at.Addr().IsLoopback() {
		return unix.EADDRNOTAVAIL
	}
	t.reopenPort(s.kind, at)
	// With SO_REUSEPORT or SO_REUSEADDR it could share a port with a server of the host's, and take that server's traffic.
	if !t.holds(s.kind, at) && !t.serves(s.kind, at) {
		if shares, _ := unix.GetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT); shares != 0 {
			if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 0); err != nil {
				return err
			}
			defer func() { _ = unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) }() // for the jail's next socket
		}
		if at.Port() != 0 && hostUses(s, at) {
			return unix.EADDRINUSE
		}
	}
	return s.call(unix.SYS_BIND, s.encode(at))
}

// hostUses tries the address on a socket of the supervisor's own, whose options the command cannot change.
func hostUses(s socket, at netip.AddrPort) bool {
	probe := s
	var err error
	if probe.fd, err = unix.Socket(s.domain, s.kind|unix.SOCK_CLOEXEC, 0); err != nil {
		return true
	}
	defer unix.Close(probe.fd)
	if s.kind == unix.SOCK_STREAM { // connections that are closing do not count
		_ = unix.SetsockoptInt(probe.fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	return probe.call(unix.SYS_BIND, probe.encode(at)) == unix.EADDRINUSE //nolint:errorlint // an errno
}

// bindIfUnbound keeps the kernel from binding the socket to every interface.
func (t *Table) bindIfUnbound(s socket, ip netip.Addr) error {
	// After a failed connect, a stream still shows the port that it no longer has.
	if local := s.local(); t.Namespaces || local.Port() != 0 && s.kind == unix.SOCK_DGRAM || !local.Addr().IsUnspecified() {
		return nil
	}
	return s.call(unix.SYS_BIND, s.encode(netip.AddrPortFrom(ip, 0)))
}

// posesAsHost reports whether the socket, if it listened, would be sent what is meant for a reserved port of the host.
func (rt *Router) posesAsHost(s socket) bool {
	return !rt.Table.Namespaces && slices.Contains(rt.Reserved, s.local().Port())
}

func (rt *Router) routeInternet(r *notify.Request, s socket, a address) (destination, error) {
	to, err := a.internet()
	if err != nil || s.domain == unix.AF_INET && !to.Addr().Is4() {
		return destination{}, unix.EAFNOSUPPORT
	}
	switch to.Addr() {
	case netip.IPv4Unspecified():
		to = netip.AddrPortFrom(loopback4, to.Port())
	case netip.IPv6Unspecified():
		to = netip.AddrPortFrom(loopback6, to.Port())
	}
	t, stream, local := rt.Table, s.kind == unix.SOCK_STREAM, to.Addr().IsLoopback()
	way, as4 := direct, netip.AddrPortFrom(loopback4, to.Port())
	switch {
	case to == ProxyAddress && stream && rt.Proxy:
		return destination{way: toProxy}, nil
	case to == ProxyAddress:
		return destination{}, r.Deny(guard.Denial{Rule: guard.Network, Target: "the proxy", Detail: "this command has no network"}, unix.ECONNREFUSED)
	case local && t.serves(s.kind, to):
	case to.Addr() == loopback6 && s.loopback() == loopback4 && t.serves(s.kind, as4):
		to = as4 // where a server that asked for both families was bound
	case to.Port() == dnsPort && !rt.AnyHost:
		return destination{}, r.Deny(guard.Denial{Rule: guard.Network, Target: "DNS"}, unix.ENETUNREACH)
	case to.Port() == dnsPort && stream:
		return destination{way: toResolver}, nil
	case to.Port() == dnsPort:
		if to, err = t.resolverFor(s, s.encodeLike(a, to)); err != nil {
			return destination{}, err
		}
	case stream && (to.Port() == 0 || local && t.servesLocalhost(to.Port())):
		return destination{}, unix.ECONNREFUSED
	case stream && (rt.AnyHost || (to == as4 || to.Addr() == loopback6) && slices.Contains(rt.HostPorts, to.Port())):
		return destination{way: toOwner, at: to}, nil
	case !local:
		return destination{}, r.Deny(rt.beyondLoopback(s, to), unix.ENETUNREACH)
	case stream:
		return destination{}, r.Deny(guard.Denial{Rule: guard.HostPort, Target: to.String()}, unix.ECONNREFUSED)
	case !t.Namespaces && to.Port() != 0: // nothing can receive on port 0, which getaddrinfo uses to sort addresses
		if way = nowhere; hostUses(s, to) && !t.isClosedPort(to) {
			_ = r.Deny(guard.Denial{Rule: guard.Network, Target: to.String(), Detail: "UDP"}, 0) // it acts as a closed port, as in a namespace
		}
	}
	if !stream {
		from := loopback4
		if to.Addr().Is6() {
			from = loopback6
		}
		err = t.bindIfUnbound(s, from)
	}
	return destination{way: way, address: s.encode(to), at: to}, err
}

// encodeLike is encode, but keeps the scope of a link-local address.
func (s socket) encodeLike(a address, to netip.AddrPort) address {
	if a.family() == unix.AF_INET6 && len(a) >= unix.SizeofSockaddrInet6 {
		return a[:unix.SizeofSockaddrInet6]
	}
	return s.encode(to)
}

func (rt *Router) beyondLoopback(s socket, to netip.AddrPort) guard.Denial {
	denial := guard.Denial{Rule: guard.Network, Target: to.String()}
	if to.Addr().Is4() {
		denial.Target = rt.Table.names.host(to.Addr()) + ":" + strconv.Itoa(int(to.Port()))
	}
	if s.kind == unix.SOCK_DGRAM {
		denial.Detail = "UDP"
	}
	return denial
}

// closePort connects a UDP socket to a port that is not the jail's, on the host's network. Its later writes are not
// trapped, so the supervisor binds the port, and the host cannot start to use it. Where it cannot, another port stands in.
func (t *Table) closePort(s socket, at netip.AddrPort) error {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if len(t.closedPorts) >= len(t.held)+firstCollection {
		t.collectClosedPorts()
	}
	if _, closed := t.closedPorts[at]; !closed {
		stopper, err := newBoundSocket(at, unix.SOCK_DGRAM)
		if errors.Is(err, unix.EADDRINUSE) || errors.Is(err, unix.EACCES) {
			stopper, err = newLoopbackSocket(at.Addr(), unix.SOCK_DGRAM)
		}
		if err != nil {
			return err
		}
		at = stopper.local()
		t.closedPorts[at] = stopper.fd
		// A socket that is connected to itself refuses all other senders, as a closed port does.
		if err := stopper.call(unix.SYS_CONNECT, stopper.encode(at)); err != nil {
			return err
		}
	}
	return s.call(unix.SYS_CONNECT, s.encode(at))
}

func (t *Table) isClosedPort(at netip.AddrPort) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	_, closed := t.closedPorts[at]
	return closed
}

// reopenPort frees a port that [Table.closePort] took, for a socket of the jail's.
func (t *Table) reopenPort(kind int, at netip.AddrPort) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if fd, closed := t.closedPorts[at]; closed && kind == unix.SOCK_DGRAM {
		unix.Close(fd)
		delete(t.closedPorts, at)
	}
}

// collectClosedPorts frees those that no held socket is connected to. The caller holds the mutex.
func (t *Table) collectClosedPorts() {
	if len(t.closedPorts) == 0 {
		return
	}
	wanted := map[netip.AddrPort]bool{}
	for _, s := range t.held {
		wanted[s.peer()] = true
	}
	for at, fd := range t.closedPorts {
		if !wanted[at] {
			unix.Close(fd)
			delete(t.closedPorts, at)
		}
	}
}

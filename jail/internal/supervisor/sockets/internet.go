package sockets

import (
	"bufio"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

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
	if only, _ := unix.GetsockoptInt(s.fd, unix.SOL_IPV6, unix.IPV6_V6ONLY); s.domain == unix.AF_INET6 && only != 0 {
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
	// With SO_REUSEPORT or SO_REUSEADDR it could share a port with a server of the host's, and take that server's traffic.
	if !t.serves(s.kind, at) {
		if err := unix.SetsockoptInt(s.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 0); err != nil {
			return err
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
func (t *Table) bindIfUnbound(s socket) error {
	// After a failed connect, a stream still shows the port that it no longer has.
	if local := s.local(); t.namespaces || local.Port() != 0 && s.kind == unix.SOCK_DGRAM || !local.Addr().IsUnspecified() {
		return nil
	}
	return s.call(unix.SYS_BIND, s.encode(netip.AddrPortFrom(s.loopback(), 0)))
}

// posesAsHost reports whether the socket, if it listened, would be sent what is meant for a reserved port of the host.
func (rt *Router) posesAsHost(s socket) bool {
	return !rt.Table.namespaces && slices.Contains(rt.Reserved, s.local().Port())
}

func (t *Table) addListener(s socket) {
	at := t.listenerKey(s.local())
	t.mutex.Lock()
	defer t.mutex.Unlock()
	const remembered = 64 // sockets that may share one port
	inodes := t.listeners[at]
	t.listeners[at] = append(inodes[max(0, len(inodes)-remembered):], s.inode)
}

// listenerKey drops the address where all of loopback is the jail's own.
func (t *Table) listenerKey(at netip.AddrPort) netip.AddrPort {
	if t.namespaces {
		return netip.AddrPortFrom(loopback4, at.Port())
	}
	return at
}

// serves reports whether what is sent to the address stays in the jail.
func (t *Table) serves(kind int, at netip.AddrPort) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if kind == unix.SOCK_DGRAM {
		for _, s := range t.held {
			if s.kind != unix.SOCK_DGRAM || !s.isInternet() {
				continue
			}
			if local := s.local(); local.Port() == at.Port() && (t.namespaces || local == at) {
				return true
			}
		}
		return false
	}
	key := t.listenerKey(at)
	inodes, ok := t.listeners[key]
	// On the host's network, the port may since have been closed and taken by the host.
	if ok && !t.namespaces && !anyListens(inodes) {
		delete(t.listeners, key)
		return false
	}
	return ok
}

// anyListens reports whether one of the sockets still listens. The kernel lists
// listeners first, and small reads spare it the walk over every connection.
func anyListens(inodes []uint64) bool {
	const state, inode, listening, oneLine = 3, 9, "0A", 128
	search := func(path string) bool {
		table, err := os.Open(path)
		if err != nil {
			return false
		}
		defer table.Close()
		lines := bufio.NewScanner(table)
		lines.Buffer(make([]byte, oneLine), 4*oneLine)
		for lines.Scan(); lines.Scan(); { // after the heading
			fields := strings.Fields(lines.Text())
			if len(fields) <= inode || fields[state] != listening {
				break
			}
			if number, _ := strconv.ParseUint(fields[inode], 10, 64); slices.Contains(inodes, number) {
				return true
			}
		}
		return false
	}
	return search("/proc/self/net/tcp") || search("/proc/self/net/tcp6")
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
	stream, as4 := s.kind == unix.SOCK_STREAM, netip.AddrPortFrom(loopback4, to.Port())
	switch {
	case to == ProxyAddress && stream && rt.Proxy:
		return destination{address: s.encode(to), bridged: true}, nil
	case to == ProxyAddress:
		return destination{}, r.Deny(guard.Denial{Rule: guard.Network, Target: "the proxy", Detail: "this command has no network"}, unix.ECONNREFUSED)
	case !to.Addr().IsLoopback():
		return destination{}, r.Deny(guard.Denial{Rule: guard.Network, Target: to.String()}, unix.ENETUNREACH)
	case rt.Table.serves(s.kind, to):
	case to.Addr() == loopback6 && rt.Table.serves(s.kind, as4) && s.loopback() == loopback4:
		to = as4 // where a server that asked for both families was bound
	case stream && (to == as4 || to.Addr() == loopback6) && slices.Contains(rt.HostPorts, to.Port()):
		bridged := rt.Table.namespaces || slices.Contains(rt.Reserved, to.Port())
		return destination{address: s.encode(to), bridged: bridged, port: to.Port()}, nil
	case !stream && (rt.Table.namespaces || to.Port() == 0): // nothing can receive it; getaddrinfo sorts addresses this way
	default:
		return destination{}, r.Deny(guard.Denial{Rule: guard.HostPort, Target: to.String()}, unix.ECONNREFUSED)
	}
	if !stream {
		err = rt.Table.bindIfUnbound(s)
	}
	return destination{address: s.encode(to)}, err
}

// bridge connects the socket to a listener that exists for this one connection,
// and gives the other end to the command's owner.
func (rt *Router) bridge(r *notify.Request, s socket, to destination) (err error) {
	at, _ := to.address.internet()
	listener := s
	if listener.fd, err = r.Own(unix.Socket(s.domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)); err != nil {
		return err
	}
	if err := listener.call(unix.SYS_BIND, s.encode(netip.AddrPortFrom(at.Addr(), 0))); err != nil {
		return err
	}
	if err := unix.Listen(listener.fd, 16); err != nil {
		return err
	}
	_ = unix.SetsockoptInt(s.fd, unix.SOL_TCP, unix.TCP_FASTOPEN_CONNECT, 0) // it would put the handshake off
	outcome := s.call(unix.SYS_CONNECT, s.encode(listener.local()))
	if !connecting(outcome) {
		return outcome
	}
	rt.Table.release(s)
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(listener.fd), Events: unix.POLLIN}}, 100)
		far, peer, err := unix.Accept4(listener.fd, unix.SOCK_CLOEXEC)
		if err == nil && addrPort(peer) == s.local() {
			rt.Connected(to.port, far)
			unix.Close(far)
			return outcome
		} else if err == nil { // a process of the host's can reach the listener too
			unix.Close(far)
		}
	}
	return unix.ETIMEDOUT
}

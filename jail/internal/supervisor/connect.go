package supervisor

import (
	"errors"

	"golang.org/x/sys/unix"
)

// withAddress runs bind or connect on the caller's socket and a copy of its address.
func (c *Call) withAddress(r *request, ifNotHeld unix.Errno, act func(socket, address) answer) answer {
	s, err := c.heldSocket(r)
	if errors.Is(err, errNotHeld) {
		return result(ifNotHeld)
	} else if err != nil {
		return result(err)
	}
	defer unix.Close(s.fd)
	a, err := r.readAddress(r.args[1], r.int(2))
	if err != nil {
		return result(err)
	}
	return act(s, a)
}

func (c *Call) bind(r *request) answer {
	return c.withAddress(r, unix.EINVAL, func(s socket, a address) answer {
		attempt := func() error {
			switch {
			case s.domain == unix.AF_UNIX:
				return c.bindUnix(r, s, a)
			case s.isInternet() && !c.Jail.Namespaces:
				return c.bindLoopback(s, a)
			}
			return s.call(unix.SYS_BIND, a)
		}
		err := attempt()
		if errors.Is(err, unix.EADDRINUSE) { // perhaps only by the copy of a socket that the jail has closed
			c.Jail.collectSockets()
			err = attempt()
		}
		return result(err)
	})
}

func (c *Call) listen(r *request) answer {
	s, err := c.heldSocket(r)
	if errors.Is(err, errNotHeld) {
		return result(nil) // it listens already, and keeps its backlog
	} else if err != nil {
		return result(err)
	}
	defer unix.Close(s.fd)
	if s.isInternet() {
		err = c.bindIfUnbound(s)
	}
	if err == nil {
		err = unix.Listen(s.fd, r.int(1))
	}
	if err == nil && s.isInternet() && !c.Jail.Namespaces && !s.local().Addr().IsLoopback() {
		// Another thread's connect has just failed, and taken the address with it.
		err = errors.Join(unix.EINVAL, unix.Shutdown(s.fd, unix.SHUT_RDWR))
	}
	if err != nil {
		return result(err)
	}
	if s.isInternet() {
		c.Jail.addListener(s)
	}
	c.Jail.sockets.release(s)
	return result(nil)
}

func (c *Call) connect(r *request) answer {
	return c.withAddress(r, unix.EISCONN, func(s socket, a address) answer {
		if s.domain == unix.AF_NETLINK || a.family() == unix.AF_UNSPEC { // AF_UNSPEC disconnects
			return result(errors.Join(s.call(unix.SYS_CONNECT, a), c.Jail.keepOnLoopback(s)))
		}
		to, err := c.route(r, s, a)
		if err != nil {
			return result(err)
		}
		if to.bridged {
			return result(c.bridge(s, to))
		}
		attempt := func(s socket) answer {
			defer to.close()
			err := s.call(unix.SYS_CONNECT, to.address)
			if connecting(err) {
				c.Jail.sockets.release(s)
			}
			return result(err)
		}
		if s.kind == unix.SOCK_DGRAM || !s.blocks() {
			return attempt(s)
		}
		// A listener with a full backlog makes it wait.
		if c.Jail.crowded() {
			to.close()
			return result(unix.ENOBUFS)
		}
		if s.fd, err = unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0); err != nil {
			to.close()
			return result(err)
		}
		return c.later(r, func(<-chan struct{}) answer {
			defer unix.Close(s.fd)
			return attempt(s)
		})
	})
}

// A destination is a checked address.
type destination struct {
	address address
	// handle, if positive, is a descriptor that the address leads through.
	handle int
	// bridged is set for the proxy and for ports of the host that only the jail's owner can reach.
	bridged bool
	port    uint16
}

func (d destination) close() {
	if d.handle > 0 {
		unix.Close(d.handle)
	}
}

// route checks where a connection or a datagram is to go.
func (c *Call) route(r *request, s socket, a address) (destination, error) {
	if s.domain == unix.AF_UNIX {
		return c.routeUnix(r, a)
	}
	return c.routeInternet(s, a)
}

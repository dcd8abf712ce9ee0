package sockets

import (
	"errors"
	"net/netip"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/notify"
)

var handlers = [notify.Syscalls]func(*Router, *notify.Request) error{
	unix.SYS_SOCKET:     newSocket,
	unix.SYS_SOCKETPAIR: newPair,
	unix.SYS_BIND:       bind,
	unix.SYS_LISTEN:     listen,
	unix.SYS_CONNECT:    connect,
	unix.SYS_SENDTO:     send,
	unix.SYS_SENDMSG:    send,
	unix.SYS_SENDMMSG:   send,
	unix.SYS_RECVFROM:   receive,
	unix.SYS_RECVMSG:    receive,
	unix.SYS_CLONE:      noteSharedDescriptors,
}

// Files finds and makes socket files, under the command's policy for paths.
type Files interface {
	BindSocket(r *notify.Request, path string, socket int, bind func(path string) error) error
	FindSocket(r *notify.Request, path string) (handle int, err error)
}

// Router serves one command and all that it starts.
type Router struct {
	Table *Table
	Files Files
	Owner Owner
	// Proxy, HostPorts and AnyHost say which connections go to the owner. With AnyHost, names resolve too.
	Proxy, AnyHost bool
	HostPorts      []uint16
	// Reserved lists the ports of the host that only the owner connects to.
	Reserved []uint16

	// mutex has the command's requests take turns, so that none changes a socket that another is checking.
	mutex sync.Mutex
	// sharesDescriptors is set once two processes have had one table of descriptors.
	sharesDescriptors bool
}

// Handles reports whether the request is one for [Router.Handle].
func Handles(r *notify.Request) bool { return handlers[r.Number] != nil }

// Handle serves a request.
func (rt *Router) Handle(r *notify.Request) error {
	rt.mutex.Lock()
	defer rt.mutex.Unlock()
	return handlers[r.Number](rt, r)
}

// socketAndAddress returns the arguments of bind or connect.
func socketAndAddress(rt *Router, r *notify.Request) (s socket, a address, err error) {
	if s, err = rt.Table.find(r); err == nil {
		a, err = readAddress(r, r.Args[1], r.Int(2))
	}
	return s, a, err
}

func bind(rt *Router, r *notify.Request) error {
	s, a, err := socketAndAddress(rt, r)
	if errors.Is(err, errNotHeld) {
		return unix.EINVAL
	} else if err != nil {
		return err
	}
	attempt := func() error {
		switch {
		case s.domain == unix.AF_UNIX:
			return rt.bindUnix(r, s, a)
		case s.isInternet() && !rt.Table.Namespaces:
			return rt.Table.bindLoopback(s, a)
		}
		return s.call(unix.SYS_BIND, a)
	}
	if err := attempt(); !errors.Is(err, unix.EADDRINUSE) {
		return err
	}
	rt.Table.Collect() // the address may be in use only by the copy of a socket that the jail has closed
	return attempt()
}

func listen(rt *Router, r *notify.Request) error {
	t := rt.Table
	s, err := t.find(r)
	if errors.Is(err, errNotHeld) {
		return nil // it listens already, and keeps its backlog
	}
	if err == nil && s.isInternet() {
		if err = t.bindIfUnbound(s, s.loopback()); rt.posesAsHost(s) {
			return unix.EADDRINUSE
		}
	}
	if err == nil {
		err = unix.Listen(s.fd, r.Int(1))
	}
	if err != nil {
		return err
	}
	if s.isInternet() {
		// A connect that failed meanwhile may have unbound the socket, which now listens on every interface.
		if !t.Namespaces && !s.local().Addr().IsLoopback() || rt.posesAsHost(s) {
			return errors.Join(unix.EINVAL, unix.Shutdown(s.fd, unix.SHUT_RDWR))
		}
		t.addListener(s)
	}
	t.release(s)
	return nil
}

func connect(rt *Router, r *notify.Request) error {
	s, a, err := socketAndAddress(rt, r)
	if err != nil {
		return err
	}
	if s.domain == unix.AF_NETLINK || a.family() == unix.AF_UNSPEC { // AF_UNSPEC disconnects
		return errors.Join(s.call(unix.SYS_CONNECT, a), rt.Table.keepOnLoopback(s))
	} else if s.inProgress {
		return unix.EALREADY
	}
	to, err := rt.route(r, s, a)
	switch {
	case err != nil:
		return err
	case to.way == toProxy:
		return rt.Table.bridge(s, func(far int) { rt.Owner.Connected(0, far) })
	case to.way == toResolver:
		return rt.Table.bridge(s, rt.Table.serveDNSStream)
	case to.way == toOwner:
		return rt.connectOutside(r, s, to.at)
	case to.way == nowhere:
		return rt.Table.closePort(s, to.at)
	}
	finish := func(err error) error {
		if connecting(err) {
			rt.Table.release(s)
		}
		return err
	}
	if s.kind == unix.SOCK_DGRAM || !s.blocks() {
		return finish(s.call(unix.SYS_CONNECT, to.address))
	}
	if err := s.connectAtOnce(to.address); !errors.Is(err, unix.EALREADY) && !errors.Is(err, unix.EAGAIN) {
		return finish(err)
	}
	return r.Later(func(*notify.Request, <-chan struct{}) error { // the listener's backlog is full
		err := s.call(unix.SYS_CONNECT, to.address)
		if errors.Is(err, unix.EALREADY) { // SO_SNDTIMEO has passed, in what is the caller's first try
			err = unix.EINPROGRESS
		}
		return finish(err)
	})
}

// connectAtOnce connects a socket that blocks, unless that would wait. It spares most connections a thread of their own.
func (s socket) connectAtOnce(a address) error {
	if err := unix.SetNonblock(s.fd, true); err != nil {
		return err
	}
	defer func() { _ = unix.SetNonblock(s.fd, false) }()
	if err := s.call(unix.SYS_CONNECT, a); !errors.Is(err, unix.EINPROGRESS) {
		return err
	}
	return s.call(unix.SYS_CONNECT, a) // over loopback the handshake is over by now, and this gives its result
}

// A destination is a checked address.
type destination struct {
	way way
	// address is set for the direct way, and at for toOwner and nowhere.
	address address
	at      netip.AddrPort
}

type way int

const (
	direct     way = iota // the kernel delivers it, within the jail
	toProxy               // a stream to the owner's proxy
	toResolver            // a stream to the jail's resolver
	toOwner               // a stream that the owner decides on
	nowhere               // a datagram to a port that is not the jail's
)

// route checks where a connection or a datagram is to go.
func (rt *Router) route(r *notify.Request, s socket, a address) (destination, error) {
	if s.domain == unix.AF_UNIX {
		return rt.routeUnix(r, a)
	}
	return rt.routeInternet(r, s, a)
}

package sockets

import (
	"errors"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/notify"
)

// A connection that leaves the jail is bridged: the command's socket is connected over
// loopback to one of the supervisor's, which goes to the command's owner.

const (
	// loopbackPatience and remotePatience are how long a connect that should not block waits for the owner.
	// A refusal within that time is immediate, which a script that polls a local port depends on.
	loopbackPatience = 250 * time.Millisecond
	remotePatience   = 5 * time.Millisecond
	// handshakeTime is ample for a handshake over loopback.
	handshakeTime = time.Second
	// secondSYN is just past the time at which a connect that has had no reply tries again.
	secondSYN = 1200 * time.Millisecond
	// ownerTime is longer than the kernel keeps trying to connect.
	ownerTime = 10 * time.Minute
	// pollInterval is how often a wait looks at what else could end it.
	pollInterval = 10 * time.Millisecond
)

// Owner is the jail's owner, as one command reaches it. Its methods are lent their descriptors.
type Owner interface {
	// Connected takes the far end of a connection to a port of the host, or with port 0 to the proxy.
	Connected(port uint16, fd int)
	// Connecting asks for a connection. The owner refuses by closing the channel. It agrees by
	// writing a byte, and is then sent the far end. A hang-up withdraws the question.
	Connecting(host string, port uint16, channel int)
}

// bridge connects the socket to a listener that exists for this one connection, and lends the other end to take.
func (t *Table) bridge(s socket, take func(far int)) error {
	listener, err := s.newBridge(false)
	if err != nil {
		return err
	}
	defer unix.Close(listener.fd)
	outcome := s.call(unix.SYS_CONNECT, s.encode(listener.local()))
	if !connecting(outcome) {
		return outcome
	}
	t.release(s)
	for deadline := time.Now().Add(handshakeTime); time.Now().Before(deadline); {
		_, _ = await(listener.fd, handshakeTime, nil, nil)
		far, peer, err := unix.Accept4(listener.fd, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if err == nil && addrPort(peer) == s.local() {
			take(far)
			unix.Close(far)
			return outcome
		} else if err == nil { // a process of the host's can reach the listener too
			unix.Close(far)
		}
	}
	return unix.ETIMEDOUT
}

// newBridge returns a listener for the socket to connect to. A silent one drops every packet.
func (s socket) newBridge(silent bool) (socket, error) {
	_ = unix.SetsockoptInt(s.fd, unix.SOL_TCP, unix.TCP_FASTOPEN_CONNECT, 0) // it would put the handshake off
	listener, err := newLoopbackSocket(s.loopback(), unix.SOCK_STREAM|unix.SOCK_NONBLOCK)
	if err != nil {
		return listener, err
	}
	if silent {
		// It asks for a higher time to live than the socket sends. Unlike a packet filter, that takes no privilege.
		level, sent, least := unix.SOL_IP, unix.IP_TTL, unix.IP_MINTTL
		if listener.domain == unix.AF_INET6 {
			level, sent, least = unix.SOL_IPV6, unix.IPV6_UNICAST_HOPS, unix.IPV6_MINHOPCOUNT
		}
		err = errors.Join(unix.SetsockoptInt(s.fd, level, sent, 64), unix.SetsockoptInt(listener.fd, level, least, 255),
			unix.SetsockoptInt(listener.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1))
	}
	if err = errors.Join(err, unix.Listen(listener.fd, 16)); err != nil {
		unix.Close(listener.fd)
	}
	return listener, err
}

// An attempt is a connect that waits for the owner, who checks the host, may ask the user, and dials.
type attempt struct {
	table   *Table
	socket  socket
	to      netip.AddrPort
	channel int
}

// connectOutside lets a connect succeed only once the owner has reached the host, so that programs can tell whether it is up.
func (rt *Router) connectOutside(r *notify.Request, s socket, to netip.AddrPort) error {
	host, patience := rt.Table.names.host(to.Addr()), remotePatience
	if to.Addr().IsLoopback() {
		patience = loopbackPatience
	}
	if to.Addr() == loopback4 || to.Addr() == loopback6 {
		host = "localhost"
	}
	blocks := s.blocks()
	if blocks {
		patience = ownerTime
	}
	return r.Later(func(_ *notify.Request, stop <-chan struct{}) error {
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return err
		}
		a := attempt{rt.Table, s, to, ends[0]}
		rt.Owner.Connecting(host, to.Port(), ends[1])
		unix.Close(ends[1])
		if err = a.await(patience, stop); errors.Is(err, unix.ETIMEDOUT) && !blocks {
			return a.leaveInProgress()
		}
		defer unix.Close(a.channel)
		if err != nil {
			return err
		}
		return rt.Table.bridge(s, a.handOver)
	})
}

// await returns nil once the owner agrees.
func (a attempt) await(patience time.Duration, stop <-chan struct{}) error {
	// A script that polls for the jail's own server must not go on waiting for a prompt about the host's.
	servedInside := func() bool { return a.to.Addr().IsLoopback() && a.table.servesLocalhost(a.to.Port()) }
	switch ready, err := await(a.channel, patience, stop, servedInside); {
	case err != nil:
		return err
	case !ready:
		return unix.ETIMEDOUT
	}
	if size, _ := unix.Read(a.channel, make([]byte, 1)); size != 1 {
		return unix.ECONNREFUSED
	}
	return nil
}

func (a attempt) handOver(far int) {
	_ = unix.Sendmsg(a.channel, []byte{0}, unix.UnixRights(far), nil, unix.MSG_NOSIGNAL) // if the owner has left, the command sees the end
}

// leaveInProgress lets the caller go on while its socket waits for a silent listener, as it would for a slow host.
func (a attempt) leaveInProgress() (err error) {
	if a.table.inProgress.Add(1) > maxInProgress {
		err = unix.ENOBUFS
	} else if a.socket.fd, err = unix.FcntlInt(uintptr(a.socket.fd), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		var listener socket
		if listener, err = a.socket.newBridge(true); err == nil {
			if err = a.socket.call(unix.SYS_CONNECT, a.socket.encode(listener.local())); errors.Is(err, unix.EINPROGRESS) {
				a.table.update(a.socket, func(held *socket) { held.inProgress = true })
				go a.finish(listener)
				return err
			}
			unix.Close(listener.fd)
		}
		unix.Close(a.socket.fd)
	}
	unix.Close(a.channel)
	a.table.inProgress.Add(-1)
	return err
}

// finish ends a connect that is in progress, one way or the other.
func (a attempt) finish(listener socket) {
	s := a.socket
	defer a.table.inProgress.Add(-1)
	defer unix.Close(s.fd)
	err := a.await(ownerTime, nil)
	if a.table.release(s); err == nil {
		err = s.openSimultaneously(listener, a.handOver)
	}
	unix.Close(a.channel)
	unix.Close(listener.fd)
	if err == nil {
		return
	}
	// With the listener gone, the next SYN is refused. After a long wait that may be far off, and a reset must do.
	if ended, _ := unix.Poll([]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}, int(secondSYN.Milliseconds())); ended < 1 {
		_ = unix.Shutdown(s.fd, unix.SHUT_RDWR)
	}
}

// openSimultaneously connects to the socket from the address that it is connecting to. TCP makes
// one connection of the two attempts at once, where the listener would have to wait for the next SYN.
func (s socket) openSimultaneously(listener socket, take func(far int)) (err error) {
	far := listener
	if far.fd, err = unix.Socket(far.domain, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	defer unix.Close(far.fd)
	if err := errors.Join(
		unix.SetsockoptInt(far.fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1),
		unix.SetsockoptTimeval(far.fd, unix.SOL_SOCKET, unix.SO_SNDTIMEO, new(unix.NsecToTimeval(handshakeTime.Nanoseconds()))),
		far.call(unix.SYS_BIND, far.encode(listener.local())),
	); err != nil {
		return err
	}
	if !s.local().Addr().IsLoopback() {
		return unix.ECONNABORTED
	}
	if err := far.call(unix.SYS_CONNECT, far.encode(s.local())); err != nil {
		return err
	}
	// The command may have given up its port, and a server of the host's have taken it.
	if s.peer() != listener.local() {
		return unix.ECONNABORTED
	}
	take(far.fd)
	return nil
}

// await reports whether the descriptor became readable in time. It gives up with ECONNREFUSED once moot, if given, is true.
func await(fd int, patience time.Duration, stop <-chan struct{}, moot func() bool) (ready bool, err error) {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		wait := unix.NsecToTimespec(max(0, min(time.Until(deadline), pollInterval)).Nanoseconds())
		if count, _ := unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, &wait, nil); count > 0 {
			return true, nil
		}
		select {
		case <-stop:
			return false, notify.ErrStopped
		default:
		}
		if moot != nil && moot() {
			return false, unix.ECONNREFUSED
		}
	}
	return false, nil
}

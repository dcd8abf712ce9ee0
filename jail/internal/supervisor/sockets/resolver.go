package sockets

import (
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/notify"
)

// Whatever a command sends to port 53 of any address goes to the jail's own resolver. On the host's network
// that cannot have the address or the port, and clients drop an answer from elsewhere. So for a socket that has
// sent a query, the supervisor also serves the calls that report who sent a datagram.

const (
	dnsPort = 53
	// maxQuery is more than any query needs for its one question.
	maxQuery = 1500
	// maxDNSStreams bounds the TCP connections to the resolver, and dnsIdle is how long a silent one lasts.
	maxDNSStreams = 256
	dnsIdle       = 30 * time.Second
)

// resolverFor returns where the socket reaches the resolver, which starts on first use, and notes the server that it stands in for.
func (t *Table) resolverFor(s socket, server address) (netip.AddrPort, error) {
	ip := s.loopback()
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if !t.resolvers[ip].IsValid() {
		resolver, err := newLoopbackSocket(ip, unix.SOCK_DGRAM)
		if err != nil {
			return netip.AddrPort{}, err
		}
		t.resolvers[ip] = resolver.local()
		go t.answerDatagrams(resolver)
	}
	if held, ok := t.held[s.inode]; ok {
		held.resolver, held.nameServer = t.resolvers[ip], server
		t.queried.Store(true)
	}
	return t.resolvers[ip], nil
}

// answerDatagrams runs for as long as the jail.
func (t *Table) answerDatagrams(resolver socket) {
	for query := make([]byte, maxQuery); ; {
		size, client, err := unix.Recvfrom(resolver.fd, query, 0)
		if err != nil || !t.serves(unix.SOCK_DGRAM, addrPort(client)) { // a process of the host's can reach the port too
			continue
		}
		if reply := t.names.answer(query[:size]); reply != nil {
			_ = unix.Sendto(resolver.fd, reply, unix.MSG_DONTWAIT, client) // the client asks again
		}
	}
}

// serveDNSStream answers queries on a copy of a TCP connection.
func (t *Table) serveDNSStream(fd int) {
	if t.dnsStreams.Load() >= maxDNSStreams {
		return
	}
	fd, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return
	}
	t.dnsStreams.Add(1)
	go func() {
		defer t.dnsStreams.Add(-1)
		stream := os.NewFile(uintptr(fd), "dns")
		defer stream.Close()
		for buffer := make([]byte, maxQuery); stream.SetDeadline(time.Now().Add(dnsIdle)) == nil; {
			if _, err := io.ReadFull(stream, buffer[:2]); err != nil || binary.BigEndian.Uint16(buffer) > maxQuery {
				return
			}
			query := buffer[:binary.BigEndian.Uint16(buffer)]
			if _, err := io.ReadFull(stream, query); err != nil {
				return
			}
			reply := t.names.answer(query)
			if _, err := stream.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...)); err != nil || reply == nil {
				return
			}
		}
	}()
}

// receive serves recvfrom and recvmsg. It guards nothing, so the kernel gets all but the resolver's answers.
func receive(rt *Router, r *notify.Request) error {
	if !rt.Table.queried.Load() {
		return r.Continue()
	}
	s, err := rt.Table.find(r)
	if err != nil || s.nameServer == nil {
		return r.Continue()
	}
	flags := 0 // the filter hands over only a recvmsg without any
	if r.Number == unix.SYS_RECVFROM {
		flags = r.Int(3)
	}
	if err := receiveAnswer(r, s, flags); !errors.Is(err, unix.EAGAIN) || flags&unix.MSG_DONTWAIT != 0 || !s.blocks() {
		return err
	}
	return r.Later(func(r *notify.Request, stop <-chan struct{}) error {
		// The resolver answers at once. A longer wait is for another sender, and is the kernel's to time.
		if _, err := await(s.fd, time.Second, stop, nil); err != nil {
			return err
		}
		if err := receiveAnswer(r, s, flags); !errors.Is(err, unix.EAGAIN) {
			return err
		}
		return r.Continue()
	})
}

// receiveAnswer hands over the next datagram if it is the resolver's, as coming from the server that the caller asked.
func receiveAnswer(r *notify.Request, s socket, flags int) error {
	data := make([]byte, maxQuery)
	size, from, err := unix.Recvfrom(s.fd, data, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if err != nil {
		return err
	} else if addrPort(from) != s.resolver || flags&unix.MSG_ERRQUEUE != 0 {
		return r.Continue()
	}
	h, pieces, sizeAt := header{name: r.Args[4]}, []piece{{r.Args[1], r.Args[2]}}, r.Args[5]
	if r.Number == unix.SYS_RECVMSG {
		sizeAt = r.Args[1] + uint64(unsafe.Offsetof(h.nameSize))
		if h, pieces, err = readHeader(r); err != nil {
			return err
		}
	}
	rest := data[:size]
	for _, p := range pieces {
		part := rest[:min(p.size, uint64(len(rest)))]
		rest, err = rest[len(part):], errors.Join(err, r.Write(p.at, part))
	}
	if h.name != 0 {
		room := make([]byte, 4)
		err = errors.Join(err, r.Read(sizeAt, room),
			r.Write(h.name, s.nameServer[:min(uint32(len(s.nameServer)), binary.NativeEndian.Uint32(room))]),
			r.Write(sizeAt, binary.NativeEndian.AppendUint32(nil, uint32(len(s.nameServer)))))
	}
	if r.Number == unix.SYS_RECVMSG { // there is no control data, and the flags follow its size
		status := binary.NativeEndian.AppendUint32(make([]byte, 8), uint32(min(len(rest), 1)*unix.MSG_TRUNC))
		err = errors.Join(err, r.Write(r.Args[1]+uint64(unsafe.Offsetof(h.controlSize)), status))
	}
	if flags&unix.MSG_PEEK == 0 {
		_, _, _ = unix.Recvfrom(s.fd, data, unix.MSG_DONTWAIT) // takes it off the queue
	}
	if err != nil {
		return err
	} else if flags&unix.MSG_TRUNC == 0 {
		size -= len(rest)
	}
	return r.Return(size)
}

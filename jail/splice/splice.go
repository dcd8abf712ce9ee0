// Package splice joins two connections so that each end sees what it would if it were connected to the other.
package splice

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"syscall"
	"time"
)

// lastWords is how long the bytes that came before a reset may take to reach the other end.
const lastWords = time.Second

type end struct {
	net.Conn
	// finished is set once it has been sent the end of input.
	finished atomic.Bool
}

// Join copies both ways until both have ended, and closes the connections. The end of input is passed on as
// a half close. A failure is passed on as a reset, or a download that was cut short could pass for a whole one.
func Join(a, b net.Conn) {
	one, other := &end{Conn: a}, &end{Conn: b}
	clean := make(chan bool, 2)
	go func() { clean <- carry(one, other) }()
	go func() { clean <- carry(other, one) }()
	for range 2 {
		if !<-clean {
			Reset(a)
			Reset(b)
			return
		}
	}
	a.Close()
	b.Close()
}

// carry copies one direction, and reports whether it ended cleanly.
func carry(to, from *end) bool {
	if _, err := io.Copy(to.Conn, from.Conn); errors.Is(err, net.ErrClosed) { // this side ended it, and neither peer has failed
		to.Close()
		from.Close()
		return true
	} else if err != nil {
		if to.wasReset() { // the other direction reports it sooner, once it has delivered what came first
			time.Sleep(lastWords)
		}
		return false
	}
	// A reset is reported once. If a write has had it, the read sees a plain end.
	if from.wasReset() {
		return false
	}
	to.finished.Store(true)
	half, ok := to.Conn.(interface{ CloseWrite() error })
	if !ok {
		return to.Close() == nil
	}
	_ = half.CloseWrite() // the other direction sees any failure
	return true
}

func (e *end) wasReset() bool {
	tcp, ok := transport(e.Conn).(*net.TCPConn)
	if !ok {
		return false
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) { _, err = syscall.Getpeername(int(fd)) })
	return err != nil && !e.finished.Load() // a connection that both ends have finished has no peer either
}

// Reset closes a connection so that its peer gets ECONNRESET.
func Reset(conn net.Conn) {
	conn = transport(conn)
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only once closed
	}
	conn.Close()
}

// transport returns what lies beneath TLS.
func transport(conn net.Conn) net.Conn {
	if secure, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return secure.NetConn()
	}
	return conn
}

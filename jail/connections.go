package jail

import (
	"net"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/sockets"
	"marex/jail/internal/wire"
	"marex/jail/splice"
)

// ownServerTime is how long the first connection to a port of the host's waits for the jail's own server to take that port.
const ownServerTime = 100 * time.Millisecond

// Connection is a TCP connection that a command is making to somewhere outside the jail.
type Connection struct {
	// Host is the name that the command looked up, or an address. It is "localhost" for 127.0.0.1 and ::1.
	// The command chose it, and it has not been checked.
	Host string
	Port uint16
	// Accept lets the command's connect succeed, and returns the other end, which the caller must close.
	Accept func() (net.Conn, error)
}

// connected serves a connection that the warden has already made.
func (p *Process) connected(port uint16, conn net.Conn) {
	if port == 0 && p.command.Proxy != nil {
		p.command.Proxy(conn)
		return
	}
	accepted := false
	p.connect(Connection{"localhost", port, func() (net.Conn, error) {
		accepted = true
		return conn, nil
	}})
	if !accepted {
		splice.Reset(conn)
	}
}

// connecting answers [wire.Connecting] on its channel.
func (p *Process) connecting(request *wire.Connecting, channel *net.UnixConn) {
	defer channel.Close()
	var reply wire.Packet
	replied := make(chan struct{})
	go func() {
		defer close(replied)
		control := make([]byte, unix.CmsgSpace(4))
		_, size, _, _, _ := channel.ReadMsgUnix(make([]byte, 1), control)
		reply.Files = wire.Rights(control[:max(size, 0)])
	}()
	if !p.worthAsking(request, replied) {
		return
	}
	p.connect(Connection{request.Host, request.Port, func() (net.Conn, error) {
		if _, err := channel.Write([]byte{1}); err != nil {
			return nil, err
		}
		<-replied
		return connection(reply)
	}})
}

// worthAsking keeps a script that polls for the jail's own server from raising a question about the host's port.
func (p *Process) worthAsking(request *wire.Connecting, withdrawn <-chan struct{}) bool {
	ip := net.ParseIP(request.Host)
	if request.Host != "localhost" && !ip.IsLoopback() || slices.Contains(p.hostPorts, request.Port) {
		return true
	}
	if _, asked := p.askedPorts.Load(request.Port); asked {
		return true
	}
	if !sockets.AnyListener(func(port uint16, _ uint64) bool { return port == request.Port }) {
		return false
	}
	select {
	case <-withdrawn: // in landlock mode, that listener may have been the jail's
		return false
	case <-time.After(ownServerTime):
		p.askedPorts.Store(request.Port, true)
		return true
	}
}

// connect gives a connection to the command's callback. Without one, it serves the policy's ports itself.
func (p *Process) connect(c Connection) {
	if p.command.Connect != nil {
		p.command.Connect(c)
		return
	} else if c.Host != "localhost" || !slices.Contains(p.hostPorts, c.Port) {
		return
	}
	for _, host := range []string{"127.0.0.1", "::1"} {
		outside, err := net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(int(c.Port))))
		if err != nil {
			continue
		}
		defer outside.Close()
		if inside, err := c.Accept(); err == nil {
			splice.Join(inside, outside)
		}
		return
	}
}

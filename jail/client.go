package jail

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/launch"
	"marex/jail/internal/tag"
	"marex/jail/internal/wire"
)

// A client is the owner's connection to a warden.
type client struct {
	pid  int
	conn *wire.Conn
	tag  tag.Tag
	// crashLog is the warden's standard error.
	crashLog int

	mutex     sync.Mutex
	lastID    uint32
	replies   map[uint32]chan wire.Packet
	processes map[uint32]*Process

	// failure is set before done closes. reaped closes once the warden has exited.
	failure      error
	done, reaped chan struct{}
}

func newClient(warden launch.Warden) *client {
	c := &client{
		pid: warden.PID, conn: wire.New(warden.Socket), crashLog: warden.Log, tag: tag.NewJail(),
		replies: map[uint32]chan wire.Packet{}, processes: map[uint32]*Process{},
		done: make(chan struct{}), reaped: make(chan struct{}),
	}
	go c.listen()
	return c
}

// A refusal is a request that the warden could not carry out.
type refusal struct{ *wire.Failed }

func (r refusal) Error() string { return r.Text }

// request sends a message and waits for the reply. A process, if given, gets the messages that follow it.
func (c *client) request(message wire.Message, process *Process, files ...int) (wire.Packet, error) {
	return c.await(c.ask(message, process, files...))
}

func (c *client) ask(message wire.Message, process *Process, files ...int) <-chan wire.Packet {
	reply := make(chan wire.Packet, 1)
	c.mutex.Lock()
	c.lastID++
	id := c.lastID
	c.replies[id] = reply
	if process != nil {
		process.id, c.processes[id] = id, process
	}
	c.mutex.Unlock()

	err := c.conn.Send(wire.Packet{ID: id, Message: message, Files: files})
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) { // those two, listen reports
		c.deliver(wire.Packet{ID: id, Message: &wire.Failed{Text: err.Error()}})
	}
	return reply
}

func (c *client) await(reply <-chan wire.Packet) (wire.Packet, error) {
	var packet wire.Packet
	select {
	case packet = <-reply:
	case <-c.done:
		select {
		case packet = <-reply:
		default:
			return packet, c.failure
		}
	}
	if failed, ok := packet.Message.(*wire.Failed); ok {
		return wire.Packet{}, refusal{failed}
	}
	return packet, nil
}

func (c *client) listen() {
	for {
		packet, err := c.conn.Receive()
		if err != nil {
			break
		}
		c.deliver(packet)
	}
	c.mutex.Lock()
	busy := len(c.processes) > 0
	c.mutex.Unlock()
	// A warden that ends in good order has ended every command. After one that
	// was killed, the kernel does so only in namespaces mode.
	for deadline := time.Now().Add(2 * time.Second); busy && c.tag.Kill() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	c.failure = ErrDied
	log := make([]byte, 2048)
	if size, _ := unix.Read(c.crashLog, log); size > 0 {
		c.failure = fmt.Errorf("%w: %s", ErrDied, log[:size])
	}
	unix.Close(c.crashLog)
	close(c.done)
	c.conn.Close()
	for _, err := unix.Wait4(c.pid, nil, 0, nil); errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(c.pid, nil, 0, nil)
	}
	close(c.reaped)
}

func (c *client) deliver(packet wire.Packet) {
	c.mutex.Lock()
	reply, process := c.replies[packet.ID], c.processes[packet.ID]
	switch packet.Message.(type) {
	case *wire.Failed, *wire.Exited:
		delete(c.processes, packet.ID)
	case *wire.Connected, *wire.Connecting: // can overtake the reply where no supervisor runs
		reply = nil
	}
	if reply != nil {
		delete(c.replies, packet.ID)
	}
	c.mutex.Unlock()
	switch {
	case reply != nil:
		reply <- packet
	case process != nil:
		process.receive(packet)
	default:
		packet.CloseFiles()
	}
}

// close returns once the warden has ended every command and cleaned up. A nil client is closed already.
func (c *client) close() {
	if c != nil {
		c.conn.Hangup()
		<-c.done
	}
}

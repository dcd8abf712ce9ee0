package jail

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/helper"
	"marex/jail/internal/tag"
	"marex/jail/internal/wire"
)

// A link is the connection to a warden.
type link struct {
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

func newLink(warden helper.Process) *link {
	l := &link{
		pid: warden.PID, conn: wire.New(warden.Socket), crashLog: warden.Log, tag: tag.NewJail(),
		replies: map[uint32]chan wire.Packet{}, processes: map[uint32]*Process{},
		done: make(chan struct{}), reaped: make(chan struct{}),
	}
	go l.listen()
	return l
}

// A refusal is a request that the warden could not carry out.
type refusal struct{ *wire.Failed }

func (r refusal) Error() string { return r.Text }

// request sends a message and waits for the reply. A process, if given, gets the messages that follow it.
func (l *link) request(message wire.Message, process *Process, files ...int) (wire.Packet, error) {
	return l.await(l.ask(message, process, files...))
}

func (l *link) ask(message wire.Message, process *Process, files ...int) <-chan wire.Packet {
	reply := make(chan wire.Packet, 1)
	l.mutex.Lock()
	l.lastID++
	id := l.lastID
	l.replies[id] = reply
	if process != nil {
		process.id, l.processes[id] = id, process
	}
	l.mutex.Unlock()

	err := l.conn.Send(wire.Packet{ID: id, Message: message, Files: files})
	if err != nil && !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) { // those two, listen reports
		l.deliver(wire.Packet{ID: id, Message: &wire.Failed{Text: err.Error()}})
	}
	return reply
}

func (l *link) await(reply <-chan wire.Packet) (wire.Packet, error) {
	var packet wire.Packet
	select {
	case packet = <-reply:
	case <-l.done:
		select {
		case packet = <-reply:
		default:
			return packet, l.failure
		}
	}
	if failed, ok := packet.Message.(*wire.Failed); ok {
		return wire.Packet{}, refusal{failed}
	}
	return packet, nil
}

func (l *link) listen() {
	for {
		packet, err := l.conn.Receive()
		if err != nil {
			break
		}
		l.deliver(packet)
	}
	l.mutex.Lock()
	busy := len(l.processes) > 0
	l.mutex.Unlock()
	// A warden that ends in good order has ended every command. After one that
	// was killed, the kernel does so only in namespaces mode.
	for deadline := time.Now().Add(2 * time.Second); busy && l.tag.Kill() && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	l.failure = ErrDied
	log := make([]byte, 2048)
	if size, _ := unix.Read(l.crashLog, log); size > 0 {
		l.failure = fmt.Errorf("%w: %s", ErrDied, log[:size])
	}
	unix.Close(l.crashLog)
	close(l.done)
	l.conn.Close()
	for _, err := unix.Wait4(l.pid, nil, 0, nil); errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(l.pid, nil, 0, nil)
	}
	close(l.reaped)
}

func (l *link) deliver(packet wire.Packet) {
	l.mutex.Lock()
	reply, process := l.replies[packet.ID], l.processes[packet.ID]
	switch packet.Message.(type) {
	case *wire.Failed, *wire.Exited:
		delete(l.processes, packet.ID)
	case *wire.Connected: // can overtake the reply where no supervisor runs
		reply = nil
	}
	if reply != nil {
		delete(l.replies, packet.ID)
	}
	l.mutex.Unlock()
	switch {
	case reply != nil:
		reply <- packet
	case process != nil:
		process.receive(packet)
	default:
		packet.CloseFiles()
	}
}

// close returns once the warden has ended every command and cleaned up. A nil link is closed already.
func (l *link) close() {
	if l != nil {
		l.conn.Hangup()
		<-l.done
	}
}

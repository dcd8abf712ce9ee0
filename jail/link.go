package jail

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/tag"
	"marex/jail/internal/warden"
	"marex/jail/internal/wire"
)

// A link is the connection to a warden.
type link struct {
	pid  int
	conn *wire.Conn
	tag  tag.Tag
	// crashLog is the warden's standard error.
	crashLog *os.File

	mutex     sync.Mutex
	lastID    uint32
	replies   map[uint32]chan wire.Packet
	processes map[uint32]*Process

	// failure is set before done closes. reaped closes once the warden has exited.
	failure      error
	done, reaped chan struct{}
}

// namespacesRefused spares a host that forbids namespaces a second try: each
// failed one costs two descriptors, which syscall.ForkExec does not close.
var namespacesRefused atomic.Pointer[error]

// startWarden starts a warden, in namespaces of its own or not.
func startWarden(namespaces bool) (*link, error) {
	if refused := namespacesRefused.Load(); refused != nil && namespaces {
		return nil, *refused
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	l := &link{
		conn: wire.New(ends[0]), tag: tag.NewJail(), done: make(chan struct{}), reaped: make(chan struct{}),
		replies: map[uint32]chan wire.Packet{}, processes: map[uint32]*Process{},
	}
	defer unix.Close(ends[1])
	log, err := unix.MemfdCreate("warden", unix.MFD_CLOEXEC)
	if err != nil {
		l.conn.Close()
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	l.crashLog = os.NewFile(uintptr(log), "warden")

	var pid int
	for _, attributes := range wardenAttributes(namespaces) {
		files := []uintptr{uintptr(log), uintptr(log), uintptr(log), warden.Socket: uintptr(ends[1])}
		if pid, err = syscall.ForkExec("/proc/self/exe", []string{warden.Name}, &syscall.ProcAttr{Dir: "/", Files: files, Sys: attributes}); err == nil {
			l.pid = pid
			go l.listen()
			return l, nil
		}
	}
	l.conn.Close()
	l.crashLog.Close()
	if namespaces {
		if err = fmt.Errorf("create namespaces: %w", err); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.ENOMEM) {
			namespacesRefused.Store(&err)
		}
		return nil, err
	}
	return nil, fmt.Errorf("start the warden: %w", err)
}

// wardenAttributes returns the ways to start a warden, in the order to try them.
// A session of its own keeps the terminal's signals, and a kill of the owner's
// process group, from ending it before it has cleaned up.
func wardenAttributes(namespaces bool) []*syscall.SysProcAttr {
	if !namespaces {
		return []*syscall.SysProcAttr{{Setsid: true}}
	}
	own := &syscall.SysProcAttr{
		Setsid:      true,
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}},
		AmbientCaps: warden.Capabilities,
	}
	if os.Geteuid() != 0 {
		return []*syscall.SysProcAttr{own}
	}
	// Root maps every id that it has, so that other users' files keep their owners.
	all := *own
	all.UidMappings, all.GidMappings = identityMap("/proc/self/uid_map"), identityMap("/proc/self/gid_map")
	if all.UidMappings == nil || all.GidMappings == nil {
		return []*syscall.SysProcAttr{own}
	}
	return []*syscall.SysProcAttr{&all, own}
}

func identityMap(path string) []syscall.SysProcIDMap {
	text, _ := os.ReadFile(path) // missing on a kernel without user namespaces
	var ranges []syscall.SysProcIDMap
	for line := range strings.Lines(string(text)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ranges
}

// A refusal is a request that the warden could not carry out.
type refusal struct{ *wire.Failed }

func (r refusal) Error() string { return r.Text }

// request sends a message and waits for the reply. A process, if given, gets the messages that follow it.
func (l *link) request(message wire.Message, process *Process, files ...int) (wire.Packet, error) {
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
	if log, _ := io.ReadAll(io.NewSectionReader(l.crashLog, 0, 2048)); len(log) > 0 {
		l.failure = fmt.Errorf("%w: %s", ErrDied, log)
	}
	l.crashLog.Close()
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

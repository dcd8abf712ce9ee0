package jail

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"marex/jail/internal/wire"
	"marex/jail/splice"
)

// Publish shows a port of the jail's loopback on the host's loopback, until the
// jail closes. In [ModeLandlock] the two are one already.
func (j *Jail) Publish(port uint16) error {
	if j.status.Mode != ModeNamespaces {
		return nil
	}
	listener, err := net.Listen("tcp4", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
	if err != nil {
		return fmt.Errorf("publish port %d: %w", port, err)
	}
	go func() {
		<-j.Done()
		listener.Close()
	}()
	go func() {
		for {
			outside, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			} else if err == nil {
				go j.relayToJail(outside, port)
			}
		}
	}()
	return nil
}

func (j *Jail) relayToJail(outside net.Conn, port uint16) {
	defer outside.Close()
	reply, _ := j.warden.request(&wire.Dial{Port: port}, nil) // with no server there, the client sees its connection close
	if inside, err := connection(reply); err == nil {
		splice.Join(outside, inside)
	}
}

// connection takes over the one socket that came with a packet.
func connection(packet wire.Packet) (net.Conn, error) {
	if len(packet.Files) != 1 {
		packet.CloseFiles()
		return nil, unix.EBADF
	}
	file := os.NewFile(uintptr(packet.Files[0]), "jail")
	defer file.Close()
	return net.FileConn(file)
}

// pollable wraps a descriptor so that closing it ends a read.
func pollable(fd int, name string) *os.File {
	_ = unix.SetNonblock(fd, true) // if not, it merely blocks
	return os.NewFile(uintptr(fd), name)
}

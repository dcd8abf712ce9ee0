package doctor

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"marex/jail"
)

// A probe is marex's own executable, started in the jail under this name to do one thing. It
// exits with 0 if that worked, with statusRefused if it was refused, and with 1 on any other failure.
const (
	probeName     = "marex-probe"
	statusRefused = 77
)

// errWithheld is a read that worked, but not for the text that was sought.
var errWithheld = errors.New("the text is not there")

func init() {
	if len(os.Args) != 4 || os.Args[0] != probeName {
		return
	}
	err := act(os.Args[1], os.Args[2], os.Args[3])
	if err == nil {
		os.Exit(0)
	}
	fmt.Println(err)
	// What lies outside the jail is forbidden, or seems not to exist.
	for _, refusal := range []error{os.ErrPermission, os.ErrNotExist, unix.EROFS, unix.ESRCH, unix.ECONNREFUSED, unix.ECONNRESET, errWithheld} {
		if errors.Is(err, refusal) {
			os.Exit(statusRefused)
		}
	}
	os.Exit(1)
}

func probe(action, object, detail string) jail.Command {
	return jail.Command{Self: true, Args: []string{probeName, action, object, detail}, Policy: jail.Policy{WriteWorkspace: true}}
}

func act(action, object, detail string) error {
	switch action {
	case "find":
		content, err := os.ReadFile(object)
		if err == nil && !bytes.Contains(content, []byte(detail)) {
			return errWithheld
		}
		return err
	case "create":
		return os.WriteFile(object, []byte(detail), 0o600)
	case "replace": // as git does it
		if err := os.WriteFile(object+".lock", []byte(detail), 0o600); err != nil {
			return err
		}
		defer os.Remove(object + ".lock")
		return os.Rename(object+".lock", object)
	case "append":
		file, err := os.OpenFile(object, os.O_WRONLY|os.O_APPEND, 0)
		if err == nil {
			_, err = file.WriteString(detail)
		}
		return err
	case "chmod":
		return os.Chmod(object, 0o700)
	case "signal":
		pid, err := strconv.Atoi(object)
		if err != nil {
			pid = os.Getpid()
		}
		return unix.Kill(pid, unix.SIGUSR1) // which a Go program ignores, unless it has asked for it
	case "send":
		return send(object, detail)
	case "own-port":
		return useOwnPort()
	case "own-socket":
		return useOwnSocket(object)
	}
	return fmt.Errorf("there is no probe named %s", action)
}

func send(network, address string) error {
	conn, err := net.Dial(network, address)
	if err == nil {
		_, err = conn.Write([]byte{0})
	}
	return err
}

func useOwnPort() error {
	conn, err := net.ListenPacket("udp4", "127.0.0.1:0")
	if err == nil {
		err = send("udp4", conn.LocalAddr().String())
	}
	if err == nil {
		_, _, err = conn.ReadFrom(make([]byte, 1))
	}
	return err
}

func useOwnSocket(path string) error {
	listener, err := net.Listen("unix", path)
	if err == nil {
		err = send("unix", path)
	}
	if err == nil {
		_, err = listener.Accept()
	}
	return err
}

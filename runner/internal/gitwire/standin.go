package gitwire

import (
	"bufio"
	_ "embed" // for the script
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"marex/approvals"
)

//go:embed standin.sh
var script string

// StandIn returns the program that git runs in the jail in place of ssh, ssh-keygen and gpg. It holds no secret and is not
// trusted: it sends the proxy a [Request], and reads a line that is empty or gives the reason for a refusal.
func StandIn(proxy netip.AddrPort) []byte {
	return []byte(strings.Replace(script, "PROXY", fmt.Sprintf("%s/%d", proxy.Addr(), proxy.Port()), 1))
}

// IsStandIn waits for a connection's first byte, and reports whether it is the stand-in's. It leaves the byte unread.
func IsStandIn(conn net.Conn) bool {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return false
	}
	first := []byte{1}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Read(func(fd uintptr) bool { // after an error, the byte is still not a NUL
			_, _, err := syscall.Recvfrom(int(fd), first, syscall.MSG_PEEK)
			return !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
		})
	}
	return first[0] == 0
}

// Request is what a stand-in asks for. Exactly one field is set.
type Request struct {
	Session   *Session
	Signature *Signature
}

// Session asks for one service of a remote, over ssh.
type Session struct {
	Remote  approvals.Remote
	Service string
	// Version2 asks for that version of the protocol.
	Version2 bool
	// Dir is where git says that it runs.
	Dir string
}

// Signature asks for a commit or tag to be signed.
type Signature struct {
	// Format is "ssh" or "openpgp", and Key the value of user.signingKey.
	Format, Key string
	// Kind is "commit" or "tag".
	Kind, Object string
}

// ReadRequest reads the fields of a request, each of which ends in a NUL. The first is empty.
func ReadRequest(client *bufio.Reader) (request Request, err error) {
	field := func(limit int) string {
		var text []byte
		for err == nil {
			var c byte
			if c, err = client.ReadByte(); c == 0 {
				break
			} else if text = append(text, c); len(text) > limit {
				err = fmt.Errorf("the request has a field of more than %d bytes", limit)
			}
		}
		return string(text)
	}
	const maxField = 4096
	field(0)
	switch field(maxField) {
	case "ssh":
		login, port, command, protocol, dir := field(maxField), field(maxField), field(maxField), field(maxField), field(maxField)
		if err == nil {
			request.Session = &Session{Dir: dir}
			err = request.Session.parse(login, port, command, protocol)
		}
	case "sign":
		s := &Signature{Format: field(maxField), Key: field(maxField), Object: field(MaxObjectBytes)}
		if err == nil && (s.Format != "ssh" && s.Format != "openpgp" || s.Key == "" || strings.ContainsAny(s.Key, "\r\n")) {
			err = errors.New("user.signingKey must name one ssh or OpenPGP key")
		} else if request.Signature = s; err == nil {
			s.Kind, err = Signable(s.Object)
		}
	default:
		err = errors.New("the request is neither for ssh nor for a signature")
	}
	return request, err
}

func (s *Session) parse(login, port, command, protocol string) (err error) {
	service, quoted, _ := strings.Cut(command, " ")
	path := strings.Trim(quoted, "'")
	if service != UploadPack && service != ReceivePack || quoted != "'"+path+"'" {
		return fmt.Errorf("over ssh, marex runs only %s and %s, and not %.200q", UploadPack, ReceivePack, command)
	}
	at := strings.LastIndexByte(login, '@')
	asked := approvals.Remote{Scheme: "ssh", User: login[:max(at, 0)], Host: login[at+1:], Port: port, Path: path}
	// What the prompt shows must mean exactly what ssh is given.
	if s.Remote, err = approvals.ParseRemote(asked.String()); err == nil && s.Remote != asked {
		err = fmt.Errorf("%.200q at %.200q has no URL: write the remote as ssh://HOST:PORT/PATH", path, net.JoinHostPort(login, port))
	}
	s.Service, s.Version2 = service, service == UploadPack && protocol == "version=2"
	return err
}

package runner

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	"marex/runner/internal/gitwire"
)

// serveSSH joins git to the user's ssh.
func (g *gitCall) serveSSH(session gitwire.Session, conn net.Conn, client io.Reader) {
	remote, answer := session.Remote, &gitwire.Answer{}
	stdin, server, err := os.Pipe()
	if err != nil {
		return
	}
	var sending sync.WaitGroup
	sending.Go(func() {
		defer server.Close()
		if session.Service == gitwire.UploadPack {
			_ = gitwire.CopyPackets(server, client) // git reports a connection that ends early
		} else {
			g.pushOverSSH(session, answer, server, conn, client)
		}
	})
	if err = g.record(CredentialUse{Name: gitCredential, Host: remote.Authority(), Method: session.Service, Path: "/" + strings.TrimPrefix(remote.Path, "/")}); err == nil {
		err = g.runner.options.Git.SSH(g.ctx, g.config.user, SSHSession{remote, session.Service, session.Version2, stdin, io.MultiWriter(answer, conn)})
	}
	stdin.Close()
	if err != nil && g.ctx.Err() == nil && answer.IsEmpty() {
		fmt.Fprint(conn, gitwire.ErrorPacket(errors.New(g.runner.keyring().redact(err.Error()))))
		g.note("ssh did not reach %s. It runs with the user's own settings, not the repository's, and cannot ask about "+
			"a new host key or for a passphrase: the user can run ssh or ssh-add once in their own terminal.", remote)
	}
	if half, ok := conn.(interface{ CloseWrite() error }); !ok || half.CloseWrite() != nil {
		conn.Close()
	}
	sending.Wait()
}

// pushOverSSH passes on one push, if it is allowed. If not, the server gets an empty one, and git a report that says so.
func (g *gitCall) pushOverSSH(session gitwire.Session, answer *gitwire.Answer, server io.WriteCloser, conn io.Writer, client io.Reader) {
	push, body, err := g.admitPush(session.Remote, session.Dir, client, answer, answer)
	switch {
	case err == nil:
		_, _ = io.Copy(server, body) // the server reports a pack that ends early
		return
	case push != nil:
		fmt.Fprint(conn, push.Rejection(rejectionReason))
	case !errors.Is(err, io.EOF):
		fmt.Fprint(conn, gitwire.ErrorPacket(err))
	}
	fmt.Fprint(server, new(gitwire.Push).Encode())
	server.Close()
	_, _ = io.Copy(io.Discard, client) // git sends all of its pack before it reads the report
}

// Package forge is test support: a git server on loopback, with a real sshd and git-http-backend behind TLS,
// and a user whose own git can log in to it.
package forge

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"strings"
	"sync"
	"testing"
	"time"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

const (
	// Password is the one that the user's credential helper has, and that the server wants.
	Password = "ghp_CanaryThatOnlyTheHelperKnows01234567"
	sshd     = "/usr/sbin/sshd"
)

// Forge is the server and its user.
type Forge struct {
	*e2e.Scratch
	// Mux serves what is not git's, behind the check of the password.
	Mux *http.ServeMux
	// Server is the HTTPS server, and Authority the user's file with its certificate.
	Server    *httptest.Server
	Authority string
	// Open, unless it is nil, tells which requests need no password.
	Open func(*http.Request) bool

	t    testing.TB
	root string
}

// Places is [testhost.Places] with nobody as root's ordinary user, since ssh runs only for one who has an account.
func Places() []testhost.Place {
	places := testhost.Places()
	for i, place := range places {
		if place.User != testhost.Self() {
			places[i].User.UID, places[i].User.GID = 65534, 65534
		}
	}
	return places
}

// New starts the HTTPS server, and gives the user an identity and a credential helper, which logs its verbs to ~/helper.log.
func New(t testing.TB, s *e2e.Scratch) *Forge {
	testhost.Need(t, "git")
	f := &Forge{Scratch: s, Mux: http.NewServeMux(), t: t, root: testhost.Self().Folder(t)}
	f.Server = httptest.NewTLSServer(f)
	t.Cleanup(f.Server.Close)
	f.Authority = s.Write(s.Home+"/certificates/own.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: f.Server.Certificate().Raw})))
	helper := s.WriteMode(s.Home+"/helper", "#!/bin/sh\necho $1 >> ~/helper.log\necho username=me\necho password="+Password+"\n", 0o700)
	s.Write(s.Home+"/.gitconfig", fmt.Sprintf("[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n"+
		"[credential]\nhelper = %s\n[http]\nsslCAInfo = %s\n", helper, f.Authority))
	return f
}

// ServeHTTP checks the password.
func (f *Forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	switch {
	case password != Password && !strings.HasSuffix(r.Header.Get("Authorization"), Password) && (f.Open == nil || !f.Open(r)):
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "turned away", http.StatusUnauthorized)
	case strings.Contains(r.URL.Path, ".git/"):
		body, _ := io.ReadAll(r.Body) // CGI takes no chunks, and git notices a body that is cut short
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		(&cgi.Handler{Path: must.Get(exec.LookPath("git")), Args: []string{"http-backend"}, Dir: f.root, Stderr: io.Discard, Env: []string{
			"GIT_PROJECT_ROOT=" + f.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=me", "HOME=" + f.root,
		}}).ServeHTTP(w, r)
	default:
		f.Mux.ServeHTTP(w, r)
	}
}

// OnServer runs a script among the server's repositories, and returns its output without the last line break.
func (f *Forge) OnServer(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.root, []string{"HOME=" + f.root, "PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// Ref returns where a ref of app.git is on the server, or "".
func (f *Forge) Ref(name string) string {
	return f.OnServer("git -C app.git rev-parse -q --verify " + name + " || true")
}

// Publish makes app.git, and the workspace a repository with one commit that has it as origin. base is the server's URL.
func (f *Forge) Publish(base, objectFormat string) {
	f.t.Helper()
	f.OnServer("git init -q --bare -b main --object-format=" + objectFormat + " app.git; git -C app.git config receive.advertisePushOptions true")
	f.Sh("git init -q --object-format=" + objectFormat + "; git commit -q --allow-empty -m First; git remote add origin " + base + "/app.git; " +
		"git push -qu origin main; : > ~/helper.log")
}

// StartSSH starts sshd and the user's agent, and returns the server's URL. The user's key is ~/keys/id, and only ~/ssh_config knows the host.
func (f *Forge) StartSSH() string {
	f.t.Helper()
	testhost.Need(f.t, sshd, "ssh", "ssh-agent")
	if _, err := os.Stat("/run/sshd"); err != nil && os.Getuid() == 0 {
		testhost.Lacks(f.t, "/run/sshd, which sshd needs as root")
	}
	socket := f.Home + "/agent"
	agent := f.Program("ssh-agent", "-D", "-a", socket)
	must.Do(agent.Start())
	f.t.Cleanup(func() { _, _ = agent.Process.Kill(), agent.Wait() })
	for deadline := time.Now().Add(time.Minute); !f.Exists(socket) && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	f.Env = append(f.Env, "SSH_AUTH_SOCK="+socket)
	public := f.Sh("mkdir -m 700 ~/keys; ssh-keygen -q -t ed25519 -N '' -C me -f ~/keys/id; ssh-add -q ~/keys/id; rm ~/keys/id; cat ~/keys/id.pub")
	hostKey := f.OnServer("ssh-keygen -q -t ed25519 -N '' -f host; cat host.pub")
	must.Do(os.WriteFile(f.root+"/authorized", []byte(public), 0o600))
	must.Do(os.WriteFile(f.root+"/sshd_config", fmt.Appendf(nil, "HostKey %s/host\nAuthorizedKeysFile %[1]s/authorized\nSetEnv HOME=%[1]s\nStrictModes no\n"+
		"PermitUserRC no\nPasswordAuthentication no\nKbdInteractiveAuthentication no\nAcceptEnv GIT_PROTOCOL\nKexAlgorithms curve25519-sha256\n", f.root), 0o600))

	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	var serving sync.WaitGroup
	f.t.Cleanup(func() { listener.Close(); serving.Wait() })
	serving.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			serving.Go(func() { f.serveSSH(conn) })
		}
	})
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	known := f.Write(f.Home+"/known_hosts", "[127.0.0.1]:"+port+" "+hostKey+"\n")
	config := f.Write(f.Home+"/ssh_config", fmt.Sprintf("Host forge.test\nHostName 127.0.0.1\nPort %s\nUser %s\nIdentityFile %s/keys/id.pub\nUserKnownHostsFile %s\n",
		port, must.Get(user.Current()).Username, f.Home, known))
	f.Sh("git config --global core.sshCommand 'ssh -F " + config + "'")
	return "ssh://forge.test" + f.root
}

func (f *Forge) serveSSH(conn net.Conn) {
	defer conn.Close()
	socket := must.Get(conn.(*net.TCPConn).File())
	defer socket.Close()
	server := exec.CommandContext(f.t.Context(), sshd, "-i", "-e", "-f", f.root+"/sshd_config")
	server.Stdin, server.Stdout = socket, socket
	_ = server.Run() // The client reports what went wrong.
}

// SignWithSSH has the user sign commits with the key of [Forge.StartSSH], which only the agent holds.
func (f *Forge) SignWithSSH() {
	f.t.Helper()
	f.Sh(`echo "test@example.com $(cat ~/keys/id.pub)" > ~/signers; git config --global gpg.ssh.allowedSignersFile ~/signers
		git config --global gpg.format ssh; git config --global user.signingKey '~/keys/id.pub'; git config --global commit.gpgSign true`)
}

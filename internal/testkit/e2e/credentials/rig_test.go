package credentials

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

const (
	canary = "ghp_CanaryThatMustAppearNowhere012345678"
	// api and other are two names of the test's server. The test's upstream proxy leads every name there.
	api   = "api.example.com"
	other = "other.example.com"
)

// rig is a user behind an upstream proxy, and a server that wants the canary.
type rig struct {
	*e2e.Scratch
	t *testing.T
	// mux is behind the check of the token. It answers /echo with the Authorization header.
	mux *http.ServeMux
	// secure and plain are the server's ports on loopback, as "127.0.0.1:port".
	secure, plain string
	// own lists the user's files that hold the canary.
	own []string

	mu sync.Mutex
	// admitted has the protocol and the host of each request with the canary.
	admitted []string
}

// each runs body for an ordinary user in a container, and for the test's own user on this machine.
func each(t *testing.T, programs string, body func(r *rig)) {
	t.Helper()
	testhost.Need(t, strings.Fields(programs)...)
	for _, place := range []testhost.Place{testhost.Here(), {User: testhost.Ordinary(), Host: testhost.Container()}} {
		t.Run(place.String(), func(t *testing.T) { body(newRig(t, place, programs)) })
	}
}

func newRig(t *testing.T, place testhost.Place, programs string) *rig {
	r := &rig{Scratch: e2e.NewAt(t, place), t: t, mux: http.NewServeMux()}
	r.mux.HandleFunc("/echo", func(w http.ResponseWriter, request *http.Request) {
		fmt.Fprintln(w, "admitted", request.Header.Get("Authorization"))
	})
	secure, plain := httptest.NewUnstartedServer(r), httptest.NewServer(r)
	secure.EnableHTTP2 = true
	secure.StartTLS()
	secure.TLS.NextProtos = []string{"h2", "http/1.1"}
	r.secure, r.plain = secure.Listener.Addr().String(), plain.Listener.Addr().String()
	upstream := httptest.NewServer(http.HandlerFunc(r.upstream))
	t.Cleanup(func() {
		upstream.Close()
		secure.Close()
		plain.Close()
		r.wantNoCanary()
	})

	path := "/usr/local/bin:/usr/bin:/bin"
	for program := range strings.FieldsSeq(programs) {
		path += ":" + filepath.Dir(must.Get(exec.LookPath(program)))
	}
	authority := r.Write(r.Home+"/certificates/own.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
	r.Env = append(r.Env, "PATH="+path, "SSL_CERT_FILE="+authority, "CURL_CA_BUNDLE="+authority, "HTTPS_PROXY="+upstream.URL, "HTTP_PROXY="+upstream.URL)
	return r
}

// configure gives the user a credential "api", whose secret a program prints.
func (r *rig) configure() {
	r.Config(fmt.Sprintf(`{"credentials": {"api": {"hosts": [%q, %q, %q], "env": "API_TOKEN", "command": ["cat", %q]}}}`,
		api, r.secure, r.plain, r.keep("token", canary+"\n")))
}

// keep writes one of the user's own files, which may hold the canary.
func (r *rig) keep(name, content string) string {
	r.own = append(r.own, r.WriteMode(r.Home+"/"+name, content, 0o600))
	return r.own[len(r.own)-1]
}

// run runs a script that must succeed with the credential, and returns how it ended.
func (r *rig) run(credential, script string) e2e.Result {
	r.t.Helper()
	return r.Jailed(script, "--credential", credential).Want(0).Never(canary)
}

func (r *rig) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	_, password, _ := request.BasicAuth()
	if password != canary && !strings.HasSuffix(request.Header.Get("Authorization"), canary) {
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		http.Error(w, "turned away", http.StatusUnauthorized)
		return
	}
	r.mu.Lock()
	r.admitted = append(r.admitted, request.Proto+" "+request.Host)
	r.mu.Unlock()
	r.mux.ServeHTTP(w, request)
}

func (r *rig) upstream(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodConnect {
		r.ServeHTTP(w, request)
		return
	}
	server := must.Get(net.Dial("tcp", r.secure))
	defer server.Close()
	client, _, _ := http.NewResponseController(w).Hijack()
	defer client.Close()
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}

// wantAdmitted checks the protocols and hosts by which the canary has come since the last check.
func (r *rig) wantAdmitted(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := slices.Compact(r.admitted); !slices.Equal(got, want) {
		r.t.Errorf("the canary came by %q, want %q", got, want)
	}
	r.admitted = nil
}

// wantNoCanary searches the workspace and the home, with the jail's own home and all the records.
// The run's certificate authority must be gone too.
func (r *rig) wantNoCanary() {
	for _, root := range []string{r.Home, r.Workspace} {
		must.Do(filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() || slices.Contains(r.own, path) {
				return err
			}
			content, err := os.ReadFile(path)
			for _, text := range []string{canary, base64.StdEncoding.EncodeToString([]byte("me:" + canary))} {
				if strings.Contains(string(content), text) || strings.HasPrefix(entry.Name(), "authorities.") {
					r.t.Errorf("%s holds the canary or the run's authority", path)
				}
			}
			return err
		}))
	}
}

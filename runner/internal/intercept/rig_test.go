package intercept

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"

	"marex/approvals"
	"marex/internal/testkit/must"
	"marex/runner/internal/proxy"
)

const secret = "ghp_canary0123456789/CANARY+0123456789abc"

// rig is a proxy with one token for api.test. Every name and port leads to one server of the test's.
type rig struct {
	*testing.T
	*Lender
	standIn   string
	client    *http.Client
	transport *http.Transport
	// public signs the server's certificates.
	public, own *Authority
	rejected    chan string

	mu      sync.Mutex
	refusal error
	notes   []string
	seen    []*http.Request
}

func newToken(name, secret string, hosts ...string) *Token {
	token := &Token{Name: name, Hosts: must.Get(approvals.ParseCredentialHosts(hosts)), Fetch: func(context.Context) (string, error) { return secret, nil }}
	token.SetStandIn(StandIn(secret))
	return token
}

func poolOf(authorities ...*Authority) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, authority := range authorities {
		pool.AddCert(authority.certificate)
	}
	return pool
}

// eachProtocol runs body with HTTP/1.1 and with HTTP/2, on both sides of the proxy.
func eachProtocol(t *testing.T, handler http.HandlerFunc, body func(r *rig)) {
	for _, protocol := range []string{"http/1.1", "h2"} {
		t.Run(protocol, func(t *testing.T) { body(newRig(t, protocol, handler)) })
	}
}

func newRig(t *testing.T, protocol string, handler http.HandlerFunc) *rig {
	token := newToken("api", secret, "api.test")
	r := &rig{T: t, rejected: make(chan string, 16), standIn: token.StandIn(), public: must.Get(NewAuthority()), own: must.Get(NewAuthority())}
	note := func(text string) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.notes = append(r.notes, text)
	}
	r.Lender = &Lender{Tokens: []*Token{token}, Note: func(err error) { note(err.Error()) }, Allow: func(*Token, proxy.Target, string) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.refusal
	}}
	recording := http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.mu.Lock()
		r.seen = append(r.seen, request)
		r.mu.Unlock()
		handler(w, request)
	})
	plain, server := httptest.NewServer(recording), httptest.NewUnstartedServer(recording)
	server.TLS = &tls.Config{NextProtos: []string{protocol}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == "impostor.test" {
			return r.own.Certificate(hello.ServerName)
		}
		return r.public.Certificate(hello.ServerName)
	}}
	server.StartTLS()
	p := proxy.New(proxy.Options{
		Decide: func(context.Context, proxy.Target) error { return nil },
		Resolve: func(context.Context, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("127.0.0.1")}, nil
		},
		Dial: func(_ context.Context, _, address string) (net.Conn, error) {
			if strings.HasSuffix(address, ":80") {
				return net.Dial("tcp", plain.Listener.Addr().String())
			}
			return net.Dial("tcp", server.Listener.Addr().String())
		},
		Interception: &proxy.Interception{
			Interceptors: []proxy.Interceptor{r.Lender}, Certificate: r.own.Certificate,
			Roots: func() *x509.CertPool { return poolOf(r.public) }, Rejected: func(target proxy.Target) { r.rejected <- target.String() },
		},
	})
	listener := must.Get(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go p.Serve(conn)
		}
	}()
	r.transport = &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()}), TLSClientConfig: &tls.Config{RootCAs: poolOf(r.public, r.own)},
		ForceAttemptHTTP2: protocol == "h2", DisableCompression: true,
	}
	r.client = &http.Client{Transport: r.transport}
	t.Cleanup(func() {
		listener.Close()
		p.Close()
		server.Close()
		plain.Close()
	})
	return r
}

// request makes a GET with the stand-in as its bearer token, and then any other headers, given in pairs.
func (r *rig) request(address string, headers ...string) *http.Request {
	request := must.Get(http.NewRequestWithContext(r.Context(), http.MethodGet, address, nil))
	request.Header.Set("Authorization", "Bearer "+r.standIn)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	return request
}

// answer is a whole response.
type answer struct {
	*http.Response
	body string
}

func (r *rig) send(request *http.Request) answer {
	r.Helper()
	response, err := r.client.Do(request)
	if err != nil {
		r.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		r.Fatal(err)
	}
	return answer{response, string(body)}
}

func (r *rig) get(address string, headers ...string) answer {
	r.Helper()
	return r.send(r.request(address, headers...))
}

// last returns the request that the server got last, and forgets them all. It is nil if there was none.
func (r *rig) last() (request *http.Request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.seen) > 0 {
		request, r.seen = r.seen[len(r.seen)-1], nil
	}
	return request
}

func (r *rig) refuse() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusal = errors.New("the user refused")
}

func (r *rig) noted() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.notes, "\n")
}

func (r *rig) equal(what, got, want string) {
	r.Helper()
	if got != want {
		r.Errorf("%s is %.300q, want %.300q", what, got, want)
	}
}

func (r *rig) contains(got, want string) {
	r.Helper()
	if !strings.Contains(got, want) || strings.Contains(got, secret) {
		r.Errorf("got %.300q, want %q and no secret", got, want)
	}
}

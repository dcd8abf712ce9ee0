package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// rig is a proxy whose resolver is a table, and whose dialer reaches only the test's own servers.
type rig struct {
	*Proxy
	t       *testing.T
	allowed []string
	names   map[string][]string
	// servers maps an address that the proxy may dial to the listener that stands in for it.
	servers map[string]net.Listener

	mu     sync.Mutex
	events []string
}

func newRig(t *testing.T, environ ...string) *rig {
	r := &rig{t: t, names: map[string][]string{}, servers: map[string]net.Listener{}}
	r.Proxy = New(Options{
		Environ: environ,
		Decide: func(_ context.Context, target Target) error {
			r.note(strings.TrimSpace("ask " + target.String() + " " + target.Name))
			if slices.Contains(r.allowed, target.String()) {
				return nil
			}
			return fmt.Errorf("%s was refused", target)
		},
		Resolve: func(_ context.Context, name string) (addresses []netip.Addr, _ error) {
			r.note("resolve " + name)
			for _, text := range r.names[name] {
				addresses = append(addresses, netip.MustParseAddr(text))
			}
			return addresses, nil
		},
		Dial: func(_ context.Context, network, address string) (net.Conn, error) {
			r.note("dial " + address)
			if listener := r.servers[address]; listener != nil {
				return net.Dial(network, listener.Addr().String())
			}
			return nil, errors.New("no route")
		},
	})
	t.Cleanup(r.Close)
	return r
}

func (r *rig) note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// saw checks the events since it was last called.
func (r *rig) saw(want ...string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.events, want) {
		r.t.Fatalf("saw %q, want %q", r.events, want)
	}
	r.events = nil
}

func (r *rig) site(address string, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	r.t.Cleanup(server.Close)
	r.servers[address] = server.Listener
}

// stream serves one connection to the address.
func (r *rig) stream(address string, serve func(net.Conn)) {
	listener := listen(r.t)
	r.servers[address] = listener
	go func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			serve(conn)
		}
	}()
}

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

type client struct {
	*net.TCPConn
	t       *testing.T
	replies *bufio.Reader
	served  chan struct{}
}

func connect(t *testing.T, p *Proxy) client {
	listener := listen(t)
	conn, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	accepted, err := listener.Accept()
	must(t, err)
	c := client{conn.(*net.TCPConn), t, bufio.NewReader(conn), make(chan struct{})}
	go func() {
		defer close(c.served)
		p.Serve(accepted)
	}()
	return c
}

func (c client) send(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, text)
	must(c.t, err)
}

// expect reads a response, whose body must hold the words.
func (c client) expect(status int, words string) {
	c.t.Helper()
	response, err := http.ReadResponse(c.replies, nil)
	must(c.t, err)
	var body []byte
	if words != "" { // otherwise a tunnel follows
		defer response.Body.Close()
		body, _ = io.ReadAll(response.Body)
	}
	if response.StatusCode != status || !strings.Contains(string(body), words) {
		c.t.Fatalf("got %s %q, want %d with %q", response.Status, body, status, words)
	}
}

// finish closes the sending side, and checks all that then comes back.
func (c client) finish(want string) {
	c.t.Helper()
	must(c.t, c.CloseWrite())
	if got, err := io.ReadAll(c.replies); err != nil || string(got) != want {
		c.t.Fatalf("got %q, %v; want %q", got, err, want)
	}
	<-c.served
}

func (r *rig) ask(request string, status int, words string) {
	r.t.Helper()
	c := connect(r.t, r.Proxy)
	c.send(request + " HTTP/1.1\r\nHost: ignored.test\r\n\r\n")
	c.expect(status, words)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shout answers only once its client has finished sending.
func shout(conn net.Conn) {
	text, _ := io.ReadAll(conn)
	_, _ = io.WriteString(conn, strings.ToUpper(string(text)))
}

func TestEachRequestOnAConnectionIsChecked(t *testing.T) {
	r := newRig(t)
	r.allowed, r.names["a.test"] = []string{"a.test:80"}, []string{"203.0.113.1"}
	r.site("203.0.113.1:80", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s %s %v", r.Host, r.RequestURI, body, r.Header)
	})
	c := connect(t, r.Proxy)
	c.send("POST http://A.test./a%2Fb?x=1;y HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: x\r\nContent-Length: 2\r\n\r\nhi")
	c.expect(200, "a.test /a%2Fb?x=1;y hi map[Connection:[close] Content-Length:[2]]")
	r.saw("ask a.test:80", "resolve a.test", "dial 203.0.113.1:80")

	c.send("GET http://b.test/ HTTP/1.1\r\nHost: a.test\r\n\r\n")
	c.expect(403, "marex: b.test:80 was refused\n")
	r.saw("ask b.test:80")
	want := []Contact{{Target{Host: "a.test", Port: 80}, true}, {Target{Host: "b.test", Port: 80}, false}}
	if got := r.Contacts(); !slices.Equal(got, want) {
		t.Fatalf("got %v", got)
	}
}

func TestTunnelCarriesEarlyBytesAndHalfCloses(t *testing.T) {
	r := newRig(t)
	r.allowed, r.names["a.test"] = []string{"a.test:22"}, []string{"2001:db8::1", "203.0.113.1"}
	r.stream("203.0.113.1:22", shout)
	c := connect(t, r.Proxy)
	c.send("CONNECT a.test:22 HTTP/1.0\r\n\r\nearly ")
	c.expect(200, "")
	c.send("late")
	c.finish("EARLY LATE")
	r.saw("ask a.test:22", "resolve a.test", "dial [2001:db8::1]:22", "dial 203.0.113.1:22")

	r.ask("CONNECT a.test:23", 403, "a.test:23 was refused")
	r.saw("ask a.test:23")
}

func TestCloseEndsTunnels(t *testing.T) {
	r := newRig(t)
	r.allowed = []string{"localhost:5432"}
	ended := make(chan struct{})
	r.stream("127.0.0.1:5432", func(conn net.Conn) { shout(conn); close(ended) })
	c := connect(t, r.Proxy)
	c.send("CONNECT localhost:5432 HTTP/1.0\r\n\r\n")
	c.expect(200, "")
	r.Close()
	<-ended
	c.finish("")
}

func TestAConnectionWaitsForItsDecision(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "page") }))
	defer server.Close()
	asked, answer := make(chan context.Context), make(chan error)
	p := New(Options{Decide: func(ctx context.Context, _ Target) error {
		asked <- ctx
		return <-answer
	}})
	defer p.Close()
	c := connect(t, p)
	c.send("GET " + server.URL + " HTTP/1.1\r\nHost: x\r\n\r\n")
	<-asked
	answer <- nil
	c.expect(200, "page")

	c.send("GET " + server.URL + " HTTP/1.1\r\nHost: x\r\n\r\n")
	ctx := <-asked
	c.Close()
	<-ctx.Done()
	answer <- ctx.Err()
	<-c.served
}

func TestWithoutDecideEverythingIsRefused(t *testing.T) {
	r := newRig(t)
	r.options.Decide = nil
	r.ask("GET http://a.test/", 403, "no network")
	r.saw()
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	r.ask("GET http://a.test/"+strings.Repeat("x", maxHeaderBytes+8192), 431, "Too Large")
	r.saw()

	r.allowed = []string{"a.test:1", "a.test:2000"}
	for port := range uint16(maxContacts) {
		_ = r.decide(t.Context(), Target{Host: "a.test", Port: port + 1})
	}
	r.ask("CONNECT a.test:2000", 403, "already asked for 1024 hosts")
	r.ask("CONNECT a.test:1", 502, "no address")

	full := newRig(t)
	for range maxConnections {
		full.slots <- struct{}{}
	}
	connect(t, full.Proxy).expect(503, "1024 connections")
}

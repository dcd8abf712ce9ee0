package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"syscall"
)

const (
	// tlsHandshake is the first byte that a TLS client sends.
	tlsHandshake = 0x16
	// maxServerConnections bounds what the streams of one HTTP/2 client open to a server that has only HTTP/1.
	maxServerConnections = 64
)

// Interception has the proxy end TLS for some targets, so that their requests can be read and changed.
type Interception struct {
	// Interceptors are called in order. Once any of them intercepts a target, all of them see its requests.
	Interceptors []Interceptor
	// Certificate returns what a client is shown for a host.
	Certificate func(host string) (*tls.Certificate, error)
	// Roots returns the authorities that the real server is verified against.
	Roots func() *x509.CertPool
	// Rejected is told when a client refuses the handshake, as one does that has its own list of authorities.
	Rejected func(Target)
}

// Interceptor reads, changes or holds back requests. Its methods are called concurrently.
type Interceptor interface {
	// Intercepts reports whether it needs the target's requests.
	Intercepts(Target) bool
	// RoundTrip answers a request, which it may change, usually by way of next. The target has been allowed,
	// and next reaches no other. With the scheme https in the request's URL, next verifies the server first.
	RoundTrip(target Target, request *http.Request, next http.RoundTripper) (*http.Response, error)
}

func (p *Proxy) intercepts(target Target) bool {
	return p.options.Interception != nil &&
		slices.ContainsFunc(p.options.Interception.Interceptors, func(i Interceptor) bool { return i.Intercepts(target) })
}

type step struct {
	interceptor Interceptor
	target      Target
	next        http.RoundTripper
}

func (s step) RoundTrip(r *http.Request) (*http.Response, error) {
	return s.interceptor.RoundTrip(s.target, r, s.next)
}

func (p *Proxy) throughInterceptors(target Target, next http.RoundTripper) http.RoundTripper {
	if p.intercepts(target) {
		for _, interceptor := range slices.Backward(p.options.Interception.Interceptors) {
			next = step{interceptor, target, next}
		}
	}
	return next
}

// interceptTunnel answers a CONNECT, and serves the requests that come through it.
func (p *Proxy) interceptTunnel(w http.ResponseWriter, route route) {
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if _, err := io.WriteString(client, established); err == nil {
		early := io.LimitReader(buffered, int64(buffered.Reader.Buffered()))
		p.intercept(bufferedConn{client, bufio.NewReader(io.MultiReader(early, client))}, route, nil)
	}
}

// intercept plays the target's part on a connection. Each request fails with routeErr, unless that is nil.
func (p *Proxy) intercept(client bufferedConn, route route, routeErr error) {
	defer context.AfterFunc(p.context(), func() { client.Close() })()
	conn, scheme := net.Conn(client), "http"
	if first, err := client.reader.Peek(1); err != nil {
		return
	} else if first[0] == tlsHandshake {
		if conn, err = p.endTLS(client, route.target); err != nil {
			return
		}
		scheme = "https"
	}
	defer conn.Close()

	transport := p.transport(p.context(), route.target, func(ctx context.Context, _ string) (net.Conn, error) { return p.dial(ctx, route) })
	transport.ForceAttemptHTTP2 = true
	transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = maxServerConnections, maxServerConnections
	defer transport.CloseIdleConnections()
	p.serveHTTP(conn, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case routeErr != nil:
			unreachable(w, route.target, routeErr)
		case r.Method == http.MethodConnect:
			fail(w, http.StatusMethodNotAllowed, errors.New("a tunnel cannot be opened through a host that gets credentials"))
		default:
			_ = http.NewResponseController(w).EnableFullDuplex() // a server may answer while the upload goes on
			p.relay(w, r, route.target, scheme, transport)
		}
	})
}

// endTLS shows the client a certificate for the target, whatever server name it asks for.
func (p *Proxy) endTLS(client net.Conn, target Target) (net.Conn, error) {
	interception := p.options.Interception
	conn := tls.Server(client, &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return interception.Certificate(target.Host) },
		NextProtos:     []string{"h2", "http/1.1"},
	})
	ctx, cancel := context.WithTimeout(p.context(), headerTimeout)
	defer cancel()
	err := conn.HandshakeContext(ctx)
	if left := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE); err != nil && !left && ctx.Err() == nil {
		interception.Rejected(target)
	}
	return conn, err
}

// bufferedConn is a connection whose first bytes can be looked at.
type bufferedConn struct {
	net.Conn
	reader *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.reader.Read(p) }

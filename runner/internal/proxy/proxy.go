// Package proxy is the jail's only way out: an HTTP and CONNECT proxy that
// asks about each destination before it resolves or dials it.
package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxConnections = 1024
	maxContacts    = 1024
	maxHeaderBytes = 64 << 10
	headerTimeout  = 30 * time.Second
	dialTimeout    = 30 * time.Second
)

// ErrorHeader marks a response that the proxy made itself. Its body is a sentence that says why.
const ErrorHeader = "Marex-Proxy-Error"

// Options configures a [Proxy].
type Options struct {
	// Decide allows a target by returning nil. An error's text is shown to the
	// client, and should name the target. Decide may wait for a prompt. It is
	// called for every request and tunnel, concurrently, so it must remember the
	// answers that should last. When it is nil everything is refused.
	Decide func(context.Context, Target) error
	// Environ is the host's environment, which may name an upstream proxy.
	Environ []string
	// Resolve and Dial replace the system's resolver and dialer when they are
	// not nil. Dial is given a name only for the upstream proxy itself.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, network, address string) (net.Conn, error)
	// Interception, unless it is nil, has the requests to some targets read on their way.
	Interception *Interception
}

// Contact is a target that was asked for, and the answer.
type Contact struct {
	Target
	Allowed bool
}

// Proxy serves the connections of one call. It is safe for concurrent use.
type Proxy struct {
	options  Options
	upstream func() (upstreamFunc, error)
	life     context.Context
	cancel   context.CancelFunc
	slots    chan struct{}

	mu       sync.Mutex
	contacts []Contact
	// period ends with life, or at the next HangUp.
	period context.Context
	hangUp context.CancelFunc
}

// New returns a proxy. It holds no resource until it serves a connection.
func New(options Options) *Proxy {
	if options.Resolve == nil {
		options.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if options.Dial == nil {
		options.Dial = new(net.Dialer).DialContext
	}
	p := &Proxy{options: options, slots: make(chan struct{}, maxConnections)}
	p.upstream = sync.OnceValues(func() (upstreamFunc, error) { return upstreamFrom(options.Environ) })
	p.life, p.cancel = context.WithCancel(context.Background())
	p.period, p.hangUp = context.WithCancel(p.life)
	return p
}

// Close ends every connection, and cancels the decisions that are pending.
func (p *Proxy) Close() { p.cancel() }

// HangUp ends the connections so far, and goes on serving new ones.
func (p *Proxy) HangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hangUp()
	p.period, p.hangUp = context.WithCancel(p.life)
}

func (p *Proxy) context() context.Context {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.period
}

// Contacts returns each distinct target and answer so far, in order.
func (p *Proxy) Contacts() []Contact {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.contacts)
}

// Serve answers the requests on conn until either side ends it, and closes it.
func (p *Proxy) Serve(conn net.Conn) {
	defer conn.Close()
	if !p.takeSlot() {
		_ = conn.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\n\r\n"+
			"marex: this command already has %d connections open\n", maxConnections)
		return
	}
	defer p.freeSlot()
	p.serveHTTP(conn, p.handle)
}

// takeSlot returns false if the command has too many connections.
func (p *Proxy) takeSlot() bool {
	select {
	case p.slots <- struct{}{}:
		return true
	default:
		return false
	}
}

func (p *Proxy) freeSlot() { <-p.slots }

// serveHTTP returns when the connection or the proxy has ended.
func (p *Proxy) serveHTTP(conn net.Conn, handle http.HandlerFunc) {
	ctx, done := context.WithCancel(p.context())
	defer done()
	var hijacked atomic.Bool
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer func() {
				if hijacked.Load() {
					done()
				}
			}()
			handle(w, r)
		}),
		ConnState: func(_ net.Conn, state http.ConnState) {
			hijacked.Store(state == http.StateHijacked)
			if state == http.StateClosed {
				done()
			}
		},
		BaseContext:                  func(net.Listener) context.Context { return ctx },
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            headerTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     silent(),
	}
	_ = server.Serve(&oneConn{conn: conn}) // returns at the second Accept, leaving conn served
	<-ctx.Done()
}

// oneConn is a listener that yields a single connection.
type oneConn struct {
	conn  net.Conn
	taken bool
}

func (l *oneConn) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.conn.LocalAddr() }

// silent keeps net/http from writing over the terminal UI.
func silent() *log.Logger { return log.New(io.Discard, "", 0) }

func (p *Proxy) handle(w http.ResponseWriter, r *http.Request) {
	target, err := targetOf(r)
	if err != nil {
		fail(w, http.StatusBadRequest, err)
		return
	}
	route, err := p.route(r.Context(), target, r.URL.Scheme)
	switch {
	case err != nil:
		unreachable(w, target, err)
	case r.Method == http.MethodConnect && p.intercepts(target):
		p.interceptTunnel(w, route)
	case r.Method == http.MethodConnect:
		p.tunnel(w, r, route)
	default:
		p.forward(w, r, route)
	}
}

func fail(w http.ResponseWriter, status int, err error) {
	w.Header().Set(ErrorHeader, "1")
	// Whatever the client sent after a CONNECT is not a request.
	w.Header().Set("Connection", "close")
	http.Error(w, "marex: "+err.Error(), status)
}

func unreachable(w http.ResponseWriter, target Target, err error) {
	if IsRefusal(err) {
		fail(w, http.StatusForbidden, err)
		return
	}
	fail(w, http.StatusBadGateway, fmt.Errorf("cannot reach %s: %w", target, err))
}

// forward relays one request, on a connection of its own, so that it goes to the address just checked.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, route route) {
	transport := p.transport(r.Context(), route.target, func(ctx context.Context, address string) (net.Conn, error) {
		if route.upstream != nil {
			return p.options.Dial(ctx, "tcp", address)
		}
		return p.dialAny(ctx, route)
	})
	transport.Proxy, transport.DisableKeepAlives = http.ProxyURL(route.upstream), true
	p.relay(w, r, route.target, r.URL.Scheme, transport)
}

func (p *Proxy) transport(ctx context.Context, target Target, dial func(context.Context, string) (net.Conn, error)) *http.Transport {
	transport := &http.Transport{
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, dialTimeout)
			defer cancel()
			return dial(ctx, address)
		},
		DisableCompression:     true,
		TLSHandshakeTimeout:    dialTimeout,
		MaxResponseHeaderBytes: 4 * maxHeaderBytes,
	}
	if p.intercepts(target) {
		transport.TLSClientConfig = &tls.Config{RootCAs: p.options.Interception.Roots()}
	}
	return transport
}

// relay sends a request to the target, whichever host the request itself names.
func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, target Target, scheme string, transport http.RoundTripper) {
	w.Header()["Content-Type"] = nil // no guess is added when the server gives none
	relay := httputil.ReverseProxy{
		Rewrite: func(request *httputil.ProxyRequest) {
			host := target.authority(scheme, r.Host)
			request.Out.URL = &url.URL{
				Scheme: scheme, Host: host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery,
			}
			request.Out.Host = host
		},
		ModifyResponse: func(response *http.Response) error {
			response.Header.Del(ErrorHeader) // or a server's words could pass for the proxy's
			return nil
		},
		Transport:     p.throughInterceptors(target, transport),
		FlushInterval: -1,
		ErrorLog:      silent(),
		ErrorHandler:  func(w http.ResponseWriter, _ *http.Request, err error) { unreachable(w, target, err) },
	}
	relay.ServeHTTP(w, r)
}

// route is a checked way to a target: by the upstream proxy, or else to one of the addresses.
type route struct {
	target    Target
	upstream  *url.URL
	addresses []netip.Addr
}

// route asks about the target, and only then resolves it.
func (p *Proxy) route(ctx context.Context, target Target, scheme string) (route, error) {
	if err := p.decide(ctx, target); err != nil {
		return route{}, err
	}
	upstreamFor, err := p.upstream()
	if err != nil {
		return route{}, err
	}
	found := route{target: target}
	if found.upstream, err = upstreamFor(scheme, target); err != nil || found.upstream != nil {
		return found, err
	}
	found.addresses, err = p.addresses(ctx, target)
	return found, err
}

// refusal is the error for a target that is not allowed.
type refusal struct{ error }

// IsRefusal reports whether err is a decision, rather than a failure to reach the target.
func IsRefusal(err error) bool { return errors.As(err, new(refusal)) }

// Refusal marks an [Interceptor]'s error as a decision, which the client gets as status 403.
func Refusal(err error) error { return refusal{err} }

func (p *Proxy) decide(ctx context.Context, target Target) error {
	var err error
	switch {
	case p.options.Decide == nil:
		err = fmt.Errorf("%s was refused: this call has no network", target)
	case !p.hasRoom(target):
		return refusal{fmt.Errorf("%s was refused: this command has already asked for %d hosts", target, maxContacts)}
	default:
		err = p.options.Decide(ctx, target)
	}
	p.record(Contact{target, err == nil})
	if err != nil {
		return refusal{err}
	}
	return nil
}

// hasRoom reports whether the target can be recorded: none is contacted that is not.
func (p *Proxy) hasRoom(target Target) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.contacts) < maxContacts || slices.Contains(p.contacts, Contact{target, true})
}

func (p *Proxy) record(contact Contact) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.contacts, contact) {
		p.contacts = append(p.contacts, contact)
	}
}

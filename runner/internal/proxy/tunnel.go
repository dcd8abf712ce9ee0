package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"marex/jail/splice"
)

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func (p *Proxy) dial(ctx context.Context, route route) (net.Conn, error) {
	if route.upstream != nil {
		return p.dialThrough(ctx, route)
	}
	return p.dialAny(ctx, route)
}

// tunnel answers a CONNECT, and carries bytes both ways until both have ended.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, route route) {
	ctx, cancel := context.WithTimeout(r.Context(), dialTimeout)
	defer cancel()
	server, err := p.dial(ctx, route)
	if err != nil {
		unreachable(w, route.target, err)
		return
	}
	defer server.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if _, err := io.WriteString(client, established); err != nil {
		return
	}
	if _, err := io.CopyN(server, buffered, int64(buffered.Reader.Buffered())); err != nil {
		return
	}
	p.carryBoth(client, server)
}

// carryBoth returns when both directions, or the proxy, have ended.
func (p *Proxy) carryBoth(client, server net.Conn) {
	defer context.AfterFunc(p.context(), func() { server.Close(); client.Close() })()
	splice.Join(client, server)
}

// ServeTarget serves a client that connects to the target itself, and knows of no proxy. It calls accept for the
// client's connection once the target has been allowed and reached. For one that is intercepted it always does.
// It returns why it did not, and a refusal is one that [IsRefusal] knows.
func (p *Proxy) ServeTarget(target Target, accept func() (net.Conn, error)) (err error) {
	if target.Host, err = canonicalHost(target.Host); err != nil {
		return err
	}
	if !p.takeSlot() {
		return fmt.Errorf("this command already has %d connections open", maxConnections)
	}
	defer p.freeSlot()
	scheme := "" // which picks the upstream proxy
	if target.Port == 80 {
		scheme = "http"
	}
	found, routeErr := p.route(p.context(), target, scheme)
	if found.target = target; p.intercepts(target) {
		if client, err := accept(); err == nil {
			defer client.Close()
			p.intercept(bufferedConn{client, bufio.NewReader(client)}, found, routeErr)
		}
		return nil
	} else if routeErr != nil {
		return routeErr
	}
	ctx, cancel := context.WithTimeout(p.context(), dialTimeout)
	defer cancel()
	server, err := p.dial(ctx, found)
	if err != nil {
		return err
	}
	defer server.Close()
	if client, err := accept(); err == nil { // or else the client has given up
		p.carryBoth(client, server)
	}
	return nil
}

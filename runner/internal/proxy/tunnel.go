package proxy

import (
	"context"
	"io"
	"net"
	"net/http"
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
	defer context.AfterFunc(p.ctx, func() { server.Close(); client.Close() })()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		carry(server, client)
	}()
	carry(client, server)
	<-sent
}

// carry copies one direction. A clean end is passed on as a half close, which
// leaves the other direction running; an error ends both.
func carry(to, from net.Conn) {
	_, err := io.Copy(to, from)
	if half, ok := to.(interface{ CloseWrite() error }); ok && err == nil && half.CloseWrite() == nil {
		return
	}
	to.Close()
	from.Close()
}

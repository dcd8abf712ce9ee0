package proxy

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"
)

// upstreamFunc returns the user's own proxy for a target, or nil for a direct connection.
type upstreamFunc func(scheme string, target Target) (*url.URL, error)

func upstreamFrom(environ []string) (upstreamFunc, error) {
	get := func(name string) string {
		for _, spelling := range []string{name, strings.ToLower(name)} {
			for _, entry := range slices.Backward(environ) {
				if value, ok := strings.CutPrefix(entry, spelling+"="); ok && strings.TrimSpace(value) != "" {
					return strings.TrimSpace(value)
				}
			}
		}
		return ""
	}
	config := httpproxy.Config{
		HTTPProxy:  cmp.Or(get("HTTP_PROXY"), get("ALL_PROXY")),
		HTTPSProxy: cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY")),
		NoProxy:    get("NO_PROXY"),
	}
	// httpproxy goes direct when it cannot parse a setting, which would bypass the user's proxy.
	if !isUsable(config.HTTPProxy) || !isUsable(config.HTTPSProxy) {
		return nil, errors.New("HTTP_PROXY, HTTPS_PROXY or ALL_PROXY in marex's environment is not an http, https or socks5 URL")
	}
	choose := config.ProxyFunc()
	return func(scheme string, target Target) (*url.URL, error) {
		return choose(&url.URL{Scheme: cmp.Or(scheme, "https"), Host: target.String()})
	}, nil
}

func isUsable(setting string) bool {
	if setting == "" {
		return true
	}
	if !strings.Contains(setting, "://") {
		setting = "http://" + setting
	}
	parsed, err := url.Parse(setting)
	return err == nil && parsed.Hostname() != "" && slices.Contains([]string{"http", "https", "socks5", "socks5h"}, parsed.Scheme)
}

// dialThrough opens a tunnel by way of the upstream proxy, which resolves the name.
func (p *Proxy) dialThrough(ctx context.Context, route route) (net.Conn, error) {
	upstream := route.upstream
	isSOCKS := strings.HasPrefix(upstream.Scheme, "socks")
	port := defaultPort(upstream.Scheme)
	if isSOCKS {
		port = "1080"
	}
	raw, err := p.options.Dial(ctx, "tcp", net.JoinHostPort(upstream.Hostname(), cmp.Or(upstream.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("the upstream proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { raw.Close() })()
	conn := raw
	if upstream.Scheme == "https" {
		conn = tls.Client(raw, &tls.Config{ServerName: upstream.Hostname()})
	}
	handshake := connectHTTP
	if isSOCKS {
		handshake = connectSOCKS
	}
	if err := handshake(conn, route); err != nil {
		raw.Close()
		return nil, fmt.Errorf("the upstream proxy: %w", err)
	}
	return conn, nil
}

func connectHTTP(conn net.Conn, route route) error {
	request := fmt.Sprintf("CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n", route.target)
	if user := route.upstream.User; user != nil {
		password, _ := user.Password()
		request += "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)) + "\r\n"
	}
	if _, err := io.WriteString(conn, request+"\r\n"); err != nil {
		return err
	}
	// A byte at a time, since what follows the head belongs to the tunnel.
	var head strings.Builder
	for !strings.HasSuffix(head.String(), "\n\r\n") && !strings.HasSuffix(head.String(), "\n\n") {
		var next [1]byte
		if _, err := io.ReadFull(conn, next[:]); err != nil {
			return err
		}
		if head.WriteByte(next[0]); head.Len() > maxHeaderBytes {
			return errors.New("its answer is too long")
		}
	}
	line, _, _ := strings.Cut(head.String(), "\n")
	if _, status, _ := strings.Cut(strings.TrimSpace(line), " "); !strings.HasPrefix(status, "2") {
		return fmt.Errorf("it answered %.100q", status)
	}
	return nil
}

func connectSOCKS(conn net.Conn, route route) error {
	dialer, err := socks.FromURL(route.upstream, dialled{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", route.target.String())
	}
	return err
}

// dialled is a dialer whose connection is already made.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

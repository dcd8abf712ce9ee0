package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"testing"
)

func TestUpstreamGetsPlainHTTPAsPlainHTTP(t *testing.T) {
	r := newRig(t, "http_proxy=user:pass@corp.test:3128", "NO_PROXY=.inner.test")
	r.allowed = []string{"a.test:80", "a.inner.test:80", "localhost:80"}
	r.site("corp.test:3128", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Method, " ", r.RequestURI, " ", r.Header.Get("Proxy-Authorization"))
	})
	r.ask("GET http://a.test/x", 200, "GET http://a.test/x Basic dXNlcjpwYXNz")
	r.saw("ask a.test:80", "dial corp.test:3128")
	r.ask("GET http://b.test/x", 403, "refused")
	r.saw("ask b.test:80")
	r.ask("GET http://a.inner.test/", 502, "no address")
	r.saw("ask a.inner.test:80", "resolve a.inner.test")
	r.ask("GET http://localhost/", 502, "no route")
	r.saw("ask localhost:80", "dial 127.0.0.1:80", "dial [::1]:80")
}

func TestUpstreamTunnel(t *testing.T) {
	r := newRig(t, "HTTPS_PROXY=http://user:pass@corp.test")
	r.allowed = []string{"a.test:443"}
	r.stream("corp.test:80", func(conn net.Conn) {
		if request, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
			fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\n\r\n%s %s ", request.RequestURI, request.Header.Get("Proxy-Authorization"))
			shout(conn)
		}
	})
	c := connect(t, r.Proxy)
	c.send("CONNECT a.test:443 HTTP/1.0\r\n\r\nhello")
	c.expect(200, "")
	c.finish("a.test:443 Basic dXNlcjpwYXNz HELLO")
	r.saw("ask a.test:443", "dial corp.test:80")

	r.site("corp.test:80", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusProxyAuthRequired) })
	r.ask("CONNECT a.test:443", 502, `the upstream proxy: it answered "407 Proxy Authentication Required"`)
}

func TestUpstreamSOCKS(t *testing.T) {
	r := newRig(t, "ALL_PROXY=socks5://corp.test")
	r.allowed = []string{"a.test:443"}
	r.stream("corp.test:1080", func(conn net.Conn) {
		request := make([]byte, 5+len("a.test")+2)
		_, _ = io.ReadFull(conn, request[:3])
		fmt.Fprint(conn, "\x05\x00")
		_, _ = io.ReadFull(conn, request)
		fmt.Fprintf(conn, "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00%s ", request[5:11])
		shout(conn)
	})
	c := connect(t, r.Proxy)
	c.send("CONNECT a.test:443 HTTP/1.0\r\n\r\nhello")
	c.expect(200, "")
	c.finish("a.test HELLO")
	r.saw("ask a.test:443", "dial corp.test:1080")
}

func TestABrokenUpstreamSettingIsNotBypassed(t *testing.T) {
	r := newRig(t, "HTTPS_PROXY=http://user:%zz@corp.test")
	r.allowed = []string{"a.test:443"}
	r.ask("CONNECT a.test:443", 502, "is not an http, https or socks5 URL")
	r.saw("ask a.test:443")
}

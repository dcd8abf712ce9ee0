package proxy

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
)

func TestEachHostHasOneSpelling(t *testing.T) {
	r := newRig(t)
	for request, want := range map[string]string{
		"GET http://EXAMPLE.test./":       "example.test:80",
		"GET https://a.test/":             "a.test:443",
		"GET http://a.test@b.test:0080/":  "b.test:80",
		"GET http://bücher.test/":         "xn--bcher-kva.test:80",
		"GET http://１２７。０。０。１/":           "127.0.0.1:80",
		"CONNECT [::FFFF:7f00:1]:443":     "127.0.0.1:443",
		"CONNECT [0:0:0:0:0:0:0:1]:443":   "[::1]:443",
		"CONNECT under_score.1a.test:443": "under_score.1a.test:443",
	} {
		r.ask(request, 403, want)
		r.saw("ask " + want)
	}
}

func TestAMalformedTargetIsNotAskedAbout(t *testing.T) {
	r := newRig(t)
	for request, words := range map[string]string{
		"GET /":                       "this is a proxy",
		"OPTIONS *":                   "this is a proxy",
		"GET ftp://a.test/":           "this is a proxy",
		"CONNECT a.test":              "needs a port",
		"CONNECT a.test:0":            "needs a port",
		"CONNECT a.test:65616":        "needs a port",
		"CONNECT :80":                 "not a host name",
		"CONNECT *.test:80":           "not a host name",
		"CONNECT a..test:80":          "not a host name",
		"CONNECT [fe80::1%25eth0]:80": "not a host name",
		"CONNECT 2130706433:80":       "unusual spelling",
		"CONNECT 0x7f000001:80":       "unusual spelling",
		"CONNECT 0177.0.0.1:80":       "unusual spelling",
		"CONNECT 127.1:80":            "unusual spelling",

		"CONNECT " + strings.Repeat("a.", 126) + "aa:80": "not a host name",
	} {
		r.ask(request, 400, words)
		r.saw()
	}
}

// Whatever a client sends, a proxy that allows nothing resolves and dials nothing.
func FuzzServe(f *testing.F) {
	f.Add("GET http://a.test/ HTTP/1.1\r\nHost: a\r\n\r\nGET http://b.test/ HTTP/1.1\r\n\r\n")
	f.Add("CONNECT [::ffff:1.2.3.4]:443 HTTP/1.0\r\n\r\n\x16\x03")
	f.Add("POST http://bücher.test.:80 HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n")
	f.Fuzz(func(t *testing.T, input string) {
		forbidden := func() error { t.Error("a refused target was resolved or dialled"); return net.ErrClosed }
		p := New(Options{
			Decide: func(_ context.Context, target Target) error {
				if again, err := canonicalHost(target.Host); err != nil || again != target.Host || target.Port == 0 {
					t.Errorf("asked about %q", target)
				}
				return errors.New("no")
			},
			Resolve: func(context.Context, string) ([]netip.Addr, error) { return nil, forbidden() },
			Dial:    func(context.Context, string, string) (net.Conn, error) { return nil, forbidden() },
		})
		defer p.Close()
		ours, theirs := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, ours) }()
		go func() {
			_, _ = io.WriteString(ours, input)
			ours.Close()
		}()
		p.Serve(theirs)
	})
}

package proxy

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/idna"

	"marex/approvals"
)

// maxHostBytes bounds the work on a name, which has at most 253 characters.
const maxHostBytes = 4 * 253

// Target is a destination that needs a decision.
type Target struct {
	// Host is a name in lower-case ASCII without a final dot, or an address in its canonical form.
	Host string
	Port uint16
	// Name is set on a second question: the allowed name that resolved to
	// Host, which is not a public address.
	Name string
}

// String returns "host:port".
func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

// IsLoopback reports whether the target is this machine, by a name or address that no resolver has a say in.
func (t Target) IsLoopback() bool {
	address, _ := netip.ParseAddr(t.Host)
	return t.Host == "localhost" || address.IsLoopback()
}

// authority returns the checked host. The scheme's usual port is left out if the client left it out.
func (t Target) authority(scheme, requested string) string {
	if (&url.URL{Host: requested}).Port() != "" {
		return t.String()
	}
	return strings.TrimSuffix(t.String(), ":"+defaultPort(scheme))
}

// targetOf takes the destination from the request line. The Host header has no say.
func targetOf(r *http.Request) (Target, error) {
	port := r.URL.Port()
	switch {
	case r.Method == http.MethodConnect:
	case r.URL.Scheme == "http", r.URL.Scheme == "https":
		port = cmp.Or(port, defaultPort(r.URL.Scheme))
	default:
		return Target{}, errors.New("this is a proxy: send CONNECT, or a request for a whole http:// URL")
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil || number == 0 {
		return Target{}, fmt.Errorf("%.300q needs a port from 1 to 65535", r.URL.Host)
	}
	host, err := canonicalHost(r.URL.Hostname())
	return Target{Host: host, Port: uint16(number)}, err
}

func defaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// canonicalHost gives each host one spelling, which is then the one asked about, resolved and sent on.
func canonicalHost(host string) (string, error) {
	invalid := fmt.Errorf("%.300q is not a host name or an address", host)
	if len(host) > maxHostBytes {
		return "", invalid
	}
	name, err := host, error(nil)
	if strings.ContainsFunc(host, func(r rune) bool { return r > '~' }) {
		if name, err = idna.Lookup.ToASCII(host); err != nil {
			return "", invalid
		}
	}
	name = strings.ToLower(strings.TrimSuffix(name, "."))
	parsed, err := approvals.ParseHost(net.JoinHostPort(name, "1"))
	if _, addressErr := netip.ParseAddr(name); addressErr != nil && endsInNumber(name) {
		return "", fmt.Errorf("%q is an address in an unusual spelling: write it as four decimal numbers", host)
	}
	// A grant may have a wildcard or spaces around it; a destination may not.
	if err != nil || strings.ContainsAny(name, "* ") || strings.HasSuffix(name, ".") {
		return "", invalid
	}
	name, _, err = net.SplitHostPort(parsed.String())
	return name, err
}

// endsInNumber recognises 2130706433, 0x7f.1 and 0177.0.0.1, which resolvers and proxies read as addresses.
func endsInNumber(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	hex, isHex := strings.CutPrefix(last, "0x")
	return last != "" && strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == ""
}

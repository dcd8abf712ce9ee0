package approvals

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"strings"
)

// ParseCredentialName checks the name of a credential, such as "github" or "npm:registry.npmjs.org".
func ParseCredentialName(text string) (string, error) {
	name := strings.TrimSpace(text)
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r == '\x7f' || strings.ContainsRune(`*?\,/`, r) }) {
		return "", fmt.Errorf("%q is not a credential's name, which is one word such as github", text)
	}
	return name, nil
}

// parseCredentialBound also takes "*" for any run of characters, as in "npm:*".
func parseCredentialBound(text string) (string, error) {
	if _, err := ParseCredentialName(strings.ReplaceAll(text, "*", "x")); err != nil {
		return "", fmt.Errorf("%q is not a credential's name, or a pattern such as npm:*", text)
	}
	return strings.TrimSpace(text), nil
}

func matchesCredential(name, bound string) bool {
	matched, _ := path.Match(strings.ReplaceAll(bound, "[", `\[`), name) // only a "[" could make it malformed
	return matched
}

// ParseCredentialHosts parses the hosts that a credential may go to. One without a port stands for the
// ports of HTTPS and HTTP alone, since another port of the same name may be somebody else's server.
func ParseCredentialHosts(entries []string) (hosts []Host, err error) {
	if len(entries) == 0 {
		return nil, errors.New("it names no host")
	}
	for _, entry := range entries {
		host, err := ParseHost(entry)
		switch {
		case err != nil:
			return nil, err
		case host.port != 0:
			hosts = append(hosts, host)
		case host.isLoopback():
			return nil, fmt.Errorf("%q needs a port, as in %s", entry, net.JoinHostPort(host.name, "8080"))
		default:
			hosts = append(hosts, Host{host.name, host.wildcard, 443}, Host{host.name, host.wildcard, 80})
		}
	}
	return hosts, nil
}

// Loopback returns the name or address and the port, if h is one port at any of the loopback addresses.
func (h Host) Loopback() (name string, port uint16, ok bool) {
	return h.name, h.port, h.port != 0 && h.isLoopback()
}

func (h Host) isLoopback() bool {
	address, _ := netip.ParseAddr(h.name)
	return h.isLocalhost() || address.IsLoopback()
}

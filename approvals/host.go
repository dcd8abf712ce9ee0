package approvals

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

const maxHostBytes = 253

// Host is a destination, or a pattern of destinations: "host", "*.domain" or
// either with ":port". The zero value matches nothing.
type Host struct {
	name     string // lower case, or an address in its canonical form
	wildcard bool   // any name below name, but not name itself
	port     uint16 // 0 for any
}

// ParseHost parses an entry of networkAllow.
func ParseHost(text string) (Host, error) {
	invalid := func(why string) (Host, error) {
		return Host{}, fmt.Errorf("%q is not a host, *.domain or host:port: %s", text, why)
	}
	var host Host
	name := strings.TrimSpace(text)
	if strings.Contains(name, "/") {
		return invalid("leave out the scheme and the path")
	}
	if before, port, err := net.SplitHostPort(name); err == nil {
		number, err := strconv.ParseUint(port, 10, 16)
		if err != nil || number == 0 {
			return invalid("the port must be from 1 to 65535")
		}
		name, host.port = before, uint16(number)
	} else if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		name = name[1 : len(name)-1]
	}
	if address, err := netip.ParseAddr(name); err == nil && address.Zone() == "" {
		host.name = address.Unmap().String()
		return host, nil
	}
	name, host.wildcard = strings.CutPrefix(strings.TrimSuffix(name, "."), "*.")
	if !isName(name) {
		return invalid("a name is ASCII letters, digits, hyphens and dots (other scripts in their xn-- form)")
	}
	host.name = strings.ToLower(name)
	return host, nil
}

// isName refuses a last label of digits, so that no name or wildcard can pass for an address.
func isName(name string) bool {
	last := name[strings.LastIndexByte(name, '.')+1:]
	if len(name) > maxHostBytes || strings.Trim(last, "0123456789") == "" {
		return false
	}
	for label := range strings.SplitSeq(name, ".") {
		if label == "" || strings.ContainsFunc(label, func(r rune) bool {
			return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_", r)
		}) {
			return false
		}
	}
	return true
}

// String returns the form that is stored.
func (h Host) String() string {
	name := h.name
	if h.wildcard {
		name = "*." + name
	}
	if h.port == 0 {
		return name
	}
	return net.JoinHostPort(name, strconv.Itoa(int(h.port)))
}

// Covers reports whether h matches all that other does. Names are compared by
// whole labels, and localhost, 127.0.0.1 and ::1 are one host.
func (h Host) Covers(other Host) bool {
	switch {
	case h.name == "", h.port != 0 && h.port != other.port:
		return false
	case h.wildcard:
		return strings.HasSuffix(other.name, "."+h.name) || other.wildcard && other.name == h.name
	default:
		return !other.wildcard && (h.name == other.name || h.isLocalhost() && other.isLocalhost())
	}
}

// LoopbackPort returns the port, if h names one port of localhost.
func (h Host) LoopbackPort() (port uint16, ok bool) {
	return h.port, h.port != 0 && h.isLocalhost()
}

func (h Host) isLocalhost() bool {
	return !h.wildcard && (h.name == "localhost" || h.name == "127.0.0.1" || h.name == "::1")
}

// remembered drops the port of a named host. On localhost or a bare address
// each port is apt to be a different service, so there it stays.
func (h Host) remembered() Host {
	if _, err := netip.ParseAddr(h.name); err != nil && !h.isLocalhost() {
		h.port = 0
	}
	return h
}

package sockets

import (
	"bufio"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A service is the jail's listening sockets at one address.
type service struct {
	inodes []uint64
	// seen is when one of them was last known to listen.
	seen time.Time
}

// trustedFor is how long a port in the jail's own network counts as served without another look.
// A stale answer there only refuses a connection that could have gone to the host.
const trustedFor = 100 * time.Millisecond

func (t *Table) addListener(s socket) {
	at := t.listenerKey(s.local())
	t.mutex.Lock()
	defer t.mutex.Unlock()
	const remembered = 64 // sockets that may share one port
	inodes := t.listeners[at].inodes
	t.listeners[at] = service{append(inodes[max(0, len(inodes)-remembered):], s.inode), time.Now()}
}

// listenerKey drops the address where all of loopback is the jail's own.
func (t *Table) listenerKey(at netip.AddrPort) netip.AddrPort {
	if t.Namespaces {
		return netip.AddrPortFrom(loopback4, at.Port())
	}
	return at
}

// serves reports whether what is sent to the address stays in the jail.
func (t *Table) serves(kind int, at netip.AddrPort) bool {
	if kind == unix.SOCK_DGRAM {
		return t.holds(kind, at)
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	key := t.listenerKey(at)
	known, ok := t.listeners[key]
	if !ok || t.Namespaces && time.Since(known.seen) < trustedFor {
		return ok
	}
	// The port may since have been closed, and on the host's network have been taken by the host.
	if !AnyListener(func(port uint16, inode uint64) bool {
		return port == at.Port() && (t.Namespaces || slices.Contains(known.inodes, inode))
	}) {
		delete(t.listeners, key)
		return false
	}
	t.listeners[key] = service{known.inodes, time.Now()}
	return true
}

// servesLocalhost reports whether the jail listens on the port in either family. A client
// that tries the other one first is then looking for that server, and not for the host's.
func (t *Table) servesLocalhost(port uint16) bool {
	return t.serves(unix.SOCK_STREAM, netip.AddrPortFrom(loopback4, port)) || t.serves(unix.SOCK_STREAM, netip.AddrPortFrom(loopback6, port))
}

// holds reports whether a held socket is bound to the address.
func (t *Table) holds(kind int, at netip.AddrPort) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, s := range t.held {
		if s.kind != kind || !s.isInternet() {
			continue
		}
		if local := s.local(); local.Port() != 0 && local.Port() == at.Port() && (t.Namespaces || local == at) {
			return true
		}
	}
	return false
}

// AnyListener is [AnyListenerOf] for this process.
func AnyListener(matches func(port uint16, inode uint64) bool) bool {
	return AnyListenerOf("self", matches)
}

// AnyListenerOf reports whether a TCP socket that listens in the network of a process, as /proc names
// that, matches. The kernel lists listeners first, and small reads spare it the walk over every connection.
func AnyListenerOf(process string, matches func(port uint16, inode uint64) bool) bool {
	const local, state, inode, listening, oneLine = 1, 3, 9, "0A", 128
	search := func(path string) bool {
		table, err := os.Open(path)
		if err != nil {
			return false
		}
		defer table.Close()
		lines := bufio.NewScanner(table)
		lines.Buffer(make([]byte, oneLine), 4*oneLine)
		for lines.Scan(); lines.Scan(); { // after the heading
			fields := strings.Fields(lines.Text())
			if len(fields) <= inode || fields[state] != listening {
				break
			}
			_, hex, _ := strings.Cut(fields[local], ":")
			port, _ := strconv.ParseUint(hex, 16, 16)
			if number, _ := strconv.ParseUint(fields[inode], 10, 64); matches(uint16(port), number) {
				return true
			}
		}
		return false
	}
	return search("/proc/"+process+"/net/tcp") || search("/proc/"+process+"/net/tcp6")
}

package proxy

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// attemptDelay is the head start that each address gets before the next is tried too.
const attemptDelay = 250 * time.Millisecond

// addresses returns the addresses that may be dialled for an allowed target.
// A name's public addresses are used if it has any. If it has none, one of the
// others is put to a decision of its own.
func (p *Proxy) addresses(ctx context.Context, target Target) ([]netip.Addr, error) {
	if address, err := netip.ParseAddr(target.Host); err == nil {
		return []netip.Addr{address}, nil
	}
	if target.Host == "localhost" {
		return []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()}, nil
	}
	lookup, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	resolved, err := p.options.Resolve(lookup, target.Host)
	if err != nil {
		return nil, err
	}
	var public, private []netip.Addr
	own := ownAddresses()
	for _, address := range resolved {
		if address = address.Unmap().WithZone(""); isPublic(address) && !slices.Contains(own, address) {
			public = append(public, address)
		} else {
			private = append(private, address)
		}
	}
	if len(public) > 0 {
		return public, nil
	}
	if len(private) == 0 {
		return nil, errors.New("the name has no address")
	}
	// The lowest, so that the question is the same in whatever order the resolver answers.
	address := slices.MinFunc(private, netip.Addr.Compare)
	if err := p.decide(ctx, Target{Host: address.String(), Port: target.Port, Name: target.Host}); err != nil {
		return nil, err
	}
	return []netip.Addr{address}, nil
}

// ownAddresses lists the host's interfaces, whose addresses reach its services even when they are public.
func ownAddresses() []netip.Addr {
	var own []netip.Addr
	interfaces, _ := net.InterfaceAddrs() // where they cannot be listed, the ranges still apply
	for _, address := range interfaces {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own
}

// reserved lists what is not public beyond the ranges that package netip knows.
var reserved = sync.OnceValue(func() []netip.Prefix {
	return []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),        // this host
		netip.MustParsePrefix("100.64.0.0/10"),    // carriers, VPNs and one cloud's metadata
		netip.MustParsePrefix("168.63.129.16/32"), // Azure's host agent
		netip.MustParsePrefix("192.0.0.0/24"),     // protocol assignments
		netip.MustParsePrefix("198.18.0.0/15"),    // test networks
		netip.MustParsePrefix("240.0.0.0/4"),      // unassigned, and used inside some clusters
		netip.MustParsePrefix("2001::/32"),        // Teredo
	}
})

// isPublic judges an IPv6 address that carries an IPv4 one by the one that it carries.
func isPublic(address netip.Addr) bool {
	if address.Is6() {
		switch b := address.As16(); {
		case [12]byte(b[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}: // NAT64
			return isPublic(netip.AddrFrom4([4]byte(b[12:])))
		case b[0] == 0x20 && b[1] == 0x02: // 6to4
			return isPublic(netip.AddrFrom4([4]byte(b[2:6])))
		case b[0]&0xe0 != 0x20: // only 2000::/3 is given out
			return false
		}
	}
	return address.IsGlobalUnicast() && !address.IsPrivate() &&
		!slices.ContainsFunc(reserved(), func(prefix netip.Prefix) bool { return prefix.Contains(address) })
}

// dialAny connects to the first of the route's addresses that answers.
func (p *Proxy) dialAny(ctx context.Context, route route) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type attempt struct {
		conn net.Conn
		err  error
	}
	attempts := make(chan attempt)
	dial := func(address netip.Addr) {
		conn, err := p.options.Dial(ctx, "tcp", netip.AddrPortFrom(address, route.target.Port).String())
		select {
		case attempts <- attempt{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Close()
			}
		}
	}
	var failure error
	for started, failed := 0, 0; failed < len(route.addresses); {
		if started < len(route.addresses) {
			go dial(route.addresses[started])
			started++
		}
		select {
		case result := <-attempts:
			if result.err == nil {
				return result.conn, nil
			}
			if failed++; failure == nil {
				failure = result.err
			}
		case <-time.After(attemptDelay):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, failure
}

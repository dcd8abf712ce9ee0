package proxy

import (
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

// The rig's dialer only notes these addresses.
func TestAPrivateResultNeedsItsOwnGrant(t *testing.T) {
	for _, text := range []string{
		"127.0.0.1", "127.9.9.9", "0.0.0.0", "0.1.2.3", "10.0.0.1", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1",
		"192.0.0.9", "198.18.0.1", "224.0.0.1", "240.0.0.1", "255.255.255.255",
		"::", "::1", "fe80::1%eth0", "fd00::1", "fec0::1", "ff02::1", "::ffff:127.0.0.1", "::ffff:a00:1", "::127.0.0.1",
		"::ffff:0:10.0.0.1", "64:ff9b::10.0.0.1", "64:ff9b:1::1", "2002:7f00:1::", "2001::1",
	} {
		r := newRig(t)
		r.allowed, r.names["a.test"] = []string{"a.test:80"}, []string{text}
		address := netip.AddrPortFrom(netip.MustParseAddr(text).Unmap().WithZone(""), 80).String()
		r.ask("GET http://a.test/", 403, "")
		r.saw("ask a.test:80", "resolve a.test", "ask "+address+" a.test")

		r.allowed = append(r.allowed, address)
		r.ask("CONNECT a.test:80", 502, "no route")
		r.saw("ask a.test:80", "resolve a.test", "ask "+address+" a.test", "dial "+address)
	}
}

func TestOnlyCheckedAddressesAreDialled(t *testing.T) {
	r := newRig(t)
	r.allowed = []string{"a.test:80", "10.0.0.1:80"}
	r.names["a.test"] = []string{"127.0.0.1", "::ffff:203.0.113.1", "10.0.0.1", "64:ff9b::203.0.113.1"}
	r.ask("GET http://a.test/", 502, "cannot reach a.test:80")
	r.saw("ask a.test:80", "resolve a.test", "dial 203.0.113.1:80", "dial [64:ff9b::cb00:7101]:80")

	r.names["a.test"] = []string{"fd00::1", "10.0.0.2", "10.0.0.1"}
	r.ask("GET http://a.test/", 502, "cannot reach a.test:80")
	r.saw("ask a.test:80", "resolve a.test", "ask 10.0.0.1:80 a.test", "dial 10.0.0.1:80")
}

func TestWrappingAnAddressDoesNotChangeItsClass(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := [4]byte{rapid.SampledFrom([]byte{0, 8, 10, 100, 127, 169, 172, 192, 240}).Draw(t, "first"), rapid.Byte().Draw(t, "second"), 1, 1}
		for _, wrapped := range [][16]byte{
			{1: 0x64, 2: 0xff, 3: 0x9b, 12: b[0], 13: b[1], 14: b[2], 15: b[3]},
			{0x20, 0x02, b[0], b[1], b[2], b[3]},
		} {
			if isPublic(netip.AddrFrom16(wrapped)) != isPublic(netip.AddrFrom4(b)) {
				t.Fatalf("%v differs from %v", netip.AddrFrom16(wrapped), b)
			}
		}
	})
}

package sockets

import (
	"fmt"
	"net/netip"
	"os"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func query(t testing.TB, name string, kind dnsmessage.Type) []byte {
	message := dnsmessage.Message{
		Header:    dnsmessage.Header{ID: 7},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
	}
	packed, err := message.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

// lookUp returns the reply's code, and the host that its address stands for.
func lookUp(t testing.TB, n *names, query []byte) (code dnsmessage.RCode, host string) {
	var reply dnsmessage.Message
	if err := reply.Unpack(n.answer(query)); err != nil {
		t.Fatal(err)
	}
	for _, answer := range reply.Answers {
		host += n.host(netip.AddrFrom4(answer.Body.(*dnsmessage.AResource).A))
	}
	return reply.RCode, host
}

func TestAnswers(t *testing.T) {
	own, _ := os.Hostname()
	n := new(names)
	for _, c := range []struct {
		name string
		kind dnsmessage.Type
		code dnsmessage.RCode
		host string
	}{
		{"Git.Example.com.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "git.example.com"},
		{"db.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "db"},
		{"db.", dnsmessage.TypeAAAA, dnsmessage.RCodeSuccess, ""},
		{"_db._tcp.example.com.", dnsmessage.TypeSRV, dnsmessage.RCodeSuccess, ""},
		{"app.localhost.", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.0.0.1"},
		{own + ".", dnsmessage.TypeA, dnsmessage.RCodeSuccess, "127.0.0.1"},
		{"nothing.invalid.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{"1.0.19.198.in-addr.arpa.", dnsmessage.TypePTR, dnsmessage.RCodeNameError, ""},
		{"127.0.0.1.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{"a\x1b[2Jb.com.", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
		{".", dnsmessage.TypeA, dnsmessage.RCodeNameError, ""},
	} {
		if code, host := lookUp(t, n, query(t, c.name, c.kind)); code != c.code || host != c.host {
			t.Errorf("%q %v: got %v %q, want %v %q", c.name, c.kind, code, host, c.code, c.host)
		}
	}
}

func TestEachNameKeepsItsOwnAddressUpToTheLimit(t *testing.T) {
	n := new(names)
	for i := range MaxNames {
		name := fmt.Sprint("h", i, ".test")
		if address, ok := n.address(name); !ok || n.host(address) != name {
			t.Fatalf("%s has the address %v", name, address)
		}
	}
	if code, _ := lookUp(t, n, query(t, "more.test.", dnsmessage.TypeA)); code != dnsmessage.RCodeServerFailure {
		t.Errorf("past the limit: %v", code)
	}
	if _, host := lookUp(t, n, query(t, "h0.test.", dnsmessage.TypeA)); host != "h0.test" {
		t.Errorf("a known name now leads to %q", host)
	}
	for _, other := range []string{"198.19.0.0", "198.19.255.255", "198.18.0.1", "::1"} {
		if host := n.host(netip.MustParseAddr(other)); host != other {
			t.Errorf("%s was taken for %s", other, host)
		}
	}
}

func FuzzAnswer(f *testing.F) {
	f.Add(query(f, "example.com.", dnsmessage.TypeA))
	f.Fuzz(func(t *testing.T, query []byte) {
		if new(names).answer(query) == nil {
			return
		}
		if _, host := lookUp(t, new(names), query); !isHostName(host) {
			t.Errorf("the owner would be asked for %q", host)
		}
	})
}

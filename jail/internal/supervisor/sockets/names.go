package sockets

import (
	"encoding/binary"
	"net/netip"
	"os"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

const (
	// MaxNames is how many names one jail can look up. Each takes an address in 198.19.0.0/16, which no network routes.
	MaxNames = 1<<16 - 2
	// madeUpPrefix is the first half of those addresses.
	madeUpPrefix = 198<<8 | 19
	// answerSeconds is how long a client may keep an answer.
	answerSeconds = 3600
)

// names gives each name a made-up address, which connect turns back into the name. It asks nobody, so no query leaves the jail.
type names struct {
	mutex   sync.Mutex
	list    []string
	numbers map[string]int
}

// address returns false once there are too many names.
func (n *names) address(name string) (netip.Addr, bool) {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	number, known := n.numbers[name]
	if !known {
		if len(n.list) == MaxNames {
			return netip.Addr{}, false
		} else if n.numbers == nil {
			n.numbers = map[string]int{}
		}
		n.list = append(n.list, name)
		number = len(n.list)
		n.numbers[name] = number
	}
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, uint32(madeUpPrefix<<16|number)))), true
}

// host returns the name that an address was made up for, or else the address.
func (n *names) host(address netip.Addr) string {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if raw := address.AsSlice(); address.Is4() && binary.BigEndian.Uint16(raw) == madeUpPrefix {
		if number := int(binary.BigEndian.Uint16(raw[2:])); number >= 1 && number <= len(n.list) {
			return n.list[number-1]
		}
	}
	return address.String()
}

// answer returns the reply to a DNS message, or nil if it is not a query.
func (n *names) answer(query []byte) []byte {
	var parser dnsmessage.Parser
	header, err := parser.Start(query)
	if err != nil || header.Response {
		return nil
	}
	reply := dnsmessage.Message{Header: dnsmessage.Header{
		ID: header.ID, Response: true, OpCode: header.OpCode, RecursionDesired: header.RecursionDesired, RecursionAvailable: true,
	}}
	switch question, err := parser.Question(); {
	case err != nil:
		reply.RCode = dnsmessage.RCodeFormatError
	case header.OpCode != 0 || question.Class != dnsmessage.ClassINET:
		reply.Questions, reply.RCode = []dnsmessage.Question{question}, dnsmessage.RCodeNotImplemented
	default:
		reply.Questions = []dnsmessage.Question{question}
		reply.Answers, reply.RCode = n.records(question)
	}
	packed, _ := reply.Pack() // nil if it fails
	return packed
}

// records has one IPv4 address for a name, and nothing of any other type. The owner picks the real address and its family.
func (n *names) records(question dnsmessage.Question) ([]dnsmessage.Resource, dnsmessage.RCode) {
	name := strings.TrimSuffix(question.Name.String(), ".")
	if !isHostName(name) {
		return nil, dnsmessage.RCodeNameError
	}
	name = strings.ToLower(name)
	top := name[strings.LastIndexByte(name, '.')+1:]
	switch {
	case top == "invalid", strings.HasSuffix(name, ".in-addr.arpa"), strings.HasSuffix(name, ".ip6.arpa"),
		strings.Trim(top, "0123456789") == "": // or the owner would take it for an address
		return nil, dnsmessage.RCodeNameError
	case question.Type != dnsmessage.TypeA:
		return nil, dnsmessage.RCodeSuccess
	}
	address := loopback4
	// Java and others look up the machine's own name to listen on it, and /etc/hosts may not have it.
	if own, _ := os.Hostname(); top != "localhost" && !strings.EqualFold(name, own) {
		var ok bool
		if address, ok = n.address(name); !ok {
			return nil, dnsmessage.RCodeServerFailure
		}
	}
	return []dnsmessage.Resource{{
		Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class, TTL: answerSeconds},
		Body:   &dnsmessage.AResource{A: address.As4()},
	}}, dnsmessage.RCodeSuccess
}

// isHostName keeps out what DNS can carry and a prompt should not, such as spaces and control characters.
func isHostName(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && r != '-' && r != '_' && r != '.'
	})
}

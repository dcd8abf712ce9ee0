package audit

import (
	"bytes"
	"encoding/json"
	"fmt"

	"marex/internal/records/store"
)

const (
	headName = "audit.head"
	// headSize is fixed so that a new head always covers the old one exactly.
	headSize = 256
)

// head says where the log ended after the last append.
type head struct {
	position
	size int64
}

func logName(s *store.Store) string { return s.ID() + ".jsonl" }

// signers holds a workspace's two keyed hashes. Both depend on the workspace,
// so that one workspace's log cannot stand in for another's.
type signers struct{ records, heads signer }

func newSigners(s *store.Store, access store.Access) (*signers, error) {
	key, err := s.Key(access)
	if err != nil {
		return nil, err
	}
	return &signers{
		records: signer{hmac: key.MAC("audit record " + s.ID())},
		heads:   signer{hmac: key.MAC("audit head " + s.ID())},
	}, nil
}

func (s *signers) encodeHead(h head) []byte {
	fields := fmt.Appendf(nil, `{"size":%d,"last":"%s"}`, h.size, bytes.Trim(h.mac[:], "\x00"))
	line, _ := s.heads.sign(position{}, h.seq, fields)
	text := bytes.Repeat([]byte(" "), headSize)
	copy(text, line[:len(line)-1])
	text[headSize-1] = '\n'
	return text
}

// decodeHead reports false for a head that is missing, damaged or not signed by this key.
func (s *signers) decodeHead(text []byte) (head, bool) {
	var fields struct {
		Size int64  `json:"size"`
		Last string `json:"last"`
	}
	at, body, ok := split(bytes.TrimSpace(text))
	if !ok || at.mac != s.heads.hash(position{}, body) || json.Unmarshal(text, &fields) != nil {
		return head{}, false
	}
	h := head{position{seq: at.seq}, fields.Size}
	copy(h.mac[:], fields.Last)
	return h, true
}

// Package audit keeps the log of every tool call, and counts the calls of each tool.
//
// The log is JSON Lines. Each record ends in a keyed hash of itself and of the
// previous record's hash, and a signed head, kept in another folder, says where the
// log ends. So [Verify] finds a record that was altered, moved or removed, even the last.
package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"time"

	"marex/runner"
)

const (
	version = 1

	maxArgs     = 2 << 20
	argsExcerpt = 16 << 10
	maxPath     = 1 << 10
	maxURLPaths = 512 << 10 // of one outcome, together
	maxRecord   = 8 << 20

	// Every line is numberField, its number, more fields, then macField, the hash in hex and `"}`.
	numberField = `{"v":1,"seq":`
	macField    = `,"mac":"`
	macSuffix   = len(macField) + 2*sha256.Size + len(`"}`)
)

// record is one line of the log, less its version, number and hash. It has one of Intent, Outcome and Break.
type record struct {
	Time    time.Time       `json:"time"`
	Session string          `json:"session,omitempty"`
	Intent  *runner.Intent  `json:"intent,omitempty"`
	Outcome *runner.Outcome `json:"outcome,omitempty"`
	// Break says why the chain had to start again here.
	Break string `json:"break,omitempty"`
}

// encode returns compact JSON in which "&", "<" and ">" stay as they are, so that grep finds them.
func encode[T any](value T) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// boundArgs makes arguments valid UTF-8, and replaces huge ones by their subject, their ends and their hash.
func boundArgs(tool string, args json.RawMessage) (json.RawMessage, error) {
	if len(args) == 0 {
		return nil, nil
	}
	if len(args) <= maxArgs {
		return bytes.ToValidUTF8(args, []byte("\uFFFD")), nil
	}
	// The subject is kept apart, since padding could push it out of both ends.
	subject := Clip(runner.Call{Name: tool, Args: args}.Subject(), 2*argsExcerpt)
	return encode(struct {
		Subject string `json:"subject"`
		Bytes   int    `json:"clippedBytes"`
		SHA256  string `json:"sha256"`
		Start   string `json:"start"`
		End     string `json:"end"`
	}{subject, len(args), fmt.Sprintf("%x", sha256.Sum256(args)), string(args[:argsExcerpt]), string(args[len(args)-argsExcerpt:])})
}

// boundPaths clips the paths that a command chose, so that long ones cannot make its outcome too large to record.
func boundPaths(out *runner.Outcome) {
	out.Changes.Paths, out.Credentials = slices.Clone(out.Changes.Paths), slices.Clone(out.Credentials)
	for i, path := range out.Changes.Paths {
		out.Changes.Paths[i] = Clip(path, maxPath)
	}
	for i, use := range out.Credentials {
		out.Credentials[i].Path = Clip(use.Path, min(maxPath, maxURLPaths/len(out.Credentials)))
	}
}

// digest is a keyed hash in hex, as a line holds it.
type digest [2 * sha256.Size]byte

// position is a place in the chain: a record's number and hash. The zero value comes before the first record.
type position struct {
	seq uint64
	mac digest
}

// signer makes and checks the hashes of one workspace's log. It is not safe for concurrent use.
type signer struct {
	hmac hash.Hash
	// scratch keeps what is handed to the hash off the heap.
	scratch digest
}

// hash covers the previous record's hash, if there is one, and a line up to its own hash.
func (s *signer) hash(previous position, body []byte) (mac digest) {
	s.hmac.Reset()
	if previous.seq > 0 {
		s.scratch = previous.mac
		s.hmac.Write(s.scratch[:])
	}
	s.hmac.Write(body)
	hex.Encode(mac[:], s.hmac.Sum(s.scratch[:0]))
	return mac
}

// sign makes a line, newline included, of the number and of a JSON object's fields.
func (s *signer) sign(previous position, seq uint64, object []byte) ([]byte, position) {
	line := make([]byte, 0, len(numberField)+20+len(object)+macSuffix)
	line = strconv.AppendUint(append(line, numberField...), seq, 10)
	line = append(append(line, ','), object[1:len(object)-1]...)
	mac := s.hash(previous, line)
	return append(append(append(line, macField...), mac[:]...), "\"}\n"...), position{seq, mac}
}

// follows reports whether the line is the genuine record after previous, and returns its place.
func (s *signer) follows(previous position, line []byte) (position, bool) {
	at, body, ok := split(line)
	return at, ok && at.seq == previous.seq+1 && at.mac == s.hash(previous, body)
}

// split returns the place that a line claims, and the part that its hash covers.
func split(line []byte) (at position, body []byte, ok bool) {
	if len(line) < len(numberField)+macSuffix {
		return position{}, nil, false
	}
	body, suffix := line[:len(line)-macSuffix], line[len(line)-macSuffix:]
	fields, numbered := bytes.CutPrefix(body, []byte(numberField))
	digits, _, _ := bytes.Cut(fields, []byte(","))
	seq, err := strconv.ParseUint(string(digits), 10, 64)
	if !numbered || err != nil || !bytes.HasPrefix(suffix, []byte(macField)) || !bytes.HasSuffix(suffix, []byte(`"}`)) {
		return position{}, nil, false
	}
	return position{seq, digest(suffix[len(macField):])}, body, true
}

// kind says which of its three parts a record has.
type kind string

const (
	intentKind  kind = "intent"
	outcomeKind kind = "outcome"
	breakKind   kind = "break"
)

// glimpse is what the first fields of a line say. Reading them is many times
// quicker than decoding the line. Its slices point into the line.
type glimpse struct {
	seq           uint64
	kind          kind
	time, session []byte
	// call is the ID that an intent shares with its outcome.
	call []byte
	body []byte
}

// glance returns the zero glimpse for a line that is not a record.
func glance(line []byte) glimpse {
	at, body, ok := split(line)
	if !ok {
		return glimpse{}
	}
	_, rest, _ := bytes.Cut(body[len(numberField):], []byte(","))
	g := glimpse{seq: at.seq, body: body}
	g.time, rest = cutString(rest, `"time":"`)
	g.session, rest = cutString(rest, `,"session":"`)
	if g.call, _ = cutString(rest, `,"intent":{"id":"`); g.call != nil {
		g.kind = intentKind
	} else if g.call, _ = cutString(rest, `,"outcome":{"id":"`); g.call != nil {
		g.kind = outcomeKind
	} else if bytes.HasPrefix(rest, []byte(`,"break":`)) {
		g.kind = breakKind
	}
	return g
}

// cutString takes the prefix and the rest of a JSON string from the start of text. The value is nil if they are not there.
func cutString(text []byte, prefix string) (value, rest []byte) {
	if !bytes.HasPrefix(text, []byte(prefix)) {
		return nil, text
	}
	for i := len(prefix); i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return text[len(prefix):i], text[i+1:]
		}
	}
	return nil, text
}

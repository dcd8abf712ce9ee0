package session

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"marex/internal/agent"
	"marex/internal/records/store"
)

const (
	version   = 1
	extension = ".jsonl"
	maxLine   = 32 << 20
	maxFile   = 256 << 20
)

var errTooLarge = errors.New("a session holds at most 256 MiB, and 32 MiB in one event")

// record is a line of a session's file.
type record struct {
	Version int             `json:"v"`
	Event   json.RawMessage `json:"event"`
	MAC     string          `json:"mac"`
}

// chain signs each event together with the signature before it. The session's id comes before the first.
type chain struct {
	mac  hash.Hash
	last string
}

// newChain starts a chain. Without a key, it verifies nothing.
func newChain(key *store.Key, id string) chain {
	if key == nil {
		return chain{}
	}
	return chain{mac: key.MAC("session"), last: id}
}

func (c *chain) sign(event []byte) string {
	c.mac.Reset()
	c.mac.Write([]byte(c.last + "\n"))
	c.mac.Write(event)
	return hex.EncodeToString(c.mac.Sum(nil))
}

// follow reports whether a record is the next link, and moves on to it.
func (c *chain) follow(r record) bool {
	ok := c.mac != nil && hmac.Equal([]byte(c.sign(r.Event)), []byte(r.MAC))
	c.last = r.MAC
	return ok
}

// scan gives visit each event of a session's file, and reports whether there were any and all were signed.
// A line that is not JSON was torn by a crash. It is skipped: it never became a link of the chain.
// If kinds are given, events of other kinds are verified, but need not be decoded or visited.
func scan(file io.Reader, size int64, c *chain, visit func(agent.Event), kinds ...agent.Kind) (signed bool, err error) {
	if size > maxFile {
		return false, errTooLarge
	}
	events, intact := 0, true
	err = store.EachLine(io.LimitReader(file, size), int(min(size, maxLine)), func(line store.Line) error {
		if r, kind, ok := peek(line.Text); ok && kinds != nil && !slices.Contains(kinds, kind) {
			intact = c.follow(r) && intact
			return nil
		}
		var r record
		var event agent.Event
		if json.Unmarshal(line.Text, &r) != nil {
			return nil //nolint:nilerr // It is torn.
		}
		if r.Version > version {
			return fmt.Errorf("it has format %d, which only a newer marex reads", r.Version)
		}
		intact = c.follow(r) && intact
		if json.Unmarshal(r.Event, &event) == nil && event.Kind != "" {
			events++
			visit(event)
		}
		return nil
	})
	return intact && events > 0 && err == nil, err
}

// peek takes a line apart without decoding it. It reports false unless the line is laid out as [Log] writes it.
func peek(line []byte) (r record, kind agent.Kind, ok bool) {
	const start, macField, macSize = `{"v":1,"event":`, `,"mac":"`, 2 * sha256.Size
	end := len(line) - len(macField) - macSize - len(`"}`)
	if end < len(start) || !bytes.HasPrefix(line, []byte(start+`{"type":"`)) || !bytes.HasPrefix(line[end:], []byte(macField)) {
		return record{}, "", false
	}
	name, _, _ := bytes.Cut(line[len(start+`{"type":"`):], []byte(`"`))
	return record{Event: line[len(start):end], MAC: string(line[end+len(macField):][:macSize])}, agent.Kind(name), true
}

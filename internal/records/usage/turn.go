// Package usage records the tokens, time and cost of each reply, and sums them up.
//
// The workspace's .marex/usage.jsonl is the record. The SQLite file beside it holds
// its sum for each turn, and is rebuilt whenever it cannot be trusted to.
package usage

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"marex/internal/records/store"
)

const (
	version = 1
	logName = "usage.jsonl"

	// The bounds keep a log from a cloned repository from holding up a turn, overflowing a sum or flooding a report.
	maxLog   = 256 << 20
	maxLine  = 16 << 10
	maxName  = 512
	maxCount = 1e11
)

// Turn is what one prompt used of one model: in one reply, or in all of them together.
type Turn struct {
	Time    time.Time `json:"time"`
	Session string    `json:"session"`
	// ID names the turn. Continues marks each reply after its first, which is added to it.
	ID        string `json:"turn,omitempty"`
	Continues bool   `json:"continues,omitempty"`
	Model     string `json:"model"`
	Tokens
	// LatencyMS is the time spent waiting for the model.
	LatencyMS int64 `json:"latencyMs"`
	// Cost is nil when the model has no price, or no usage was reported. See [Price.Cost].
	Cost *float64 `json:"cost,omitempty"`
	// Unreported counts the replies that came without usage.
	Unreported int64 `json:"unreportedReplies,omitempty"`
}

// markUnreported keeps a reply without usage from passing for one that cost nothing.
func (t *Turn) markUnreported() {
	if !t.Reported() {
		t.Cost, t.Unreported = nil, max(t.Unreported, 1)
	}
}

// merge adds another reply of the same turn.
func (t *Turn) merge(reply *Turn) {
	if reply.Time.After(t.Time) {
		t.Time = reply.Time
	}
	t.Add(reply.Tokens)
	t.LatencyMS += reply.LatencyMS
	t.Unreported += reply.Unreported
	if reply.Cost != nil {
		t.Cost = new(*reply.Cost + *cmp.Or(t.Cost, new(0.0)))
	}
}

// Tokens counts tokens as the endpoint reported them.
type Tokens struct {
	// Input counts all tokens sent, those read from or written to the cache included.
	Input  int64 `json:"inputTokens"`
	Output int64 `json:"outputTokens"`
	// Cached and CacheWrite are the parts of Input that were read from and written to the endpoint's cache.
	Cached     int64 `json:"cachedTokens"`
	CacheWrite int64 `json:"cacheWriteTokens"`
}

// Reported reports whether the endpoint gave any count. No real reply takes no tokens.
func (t Tokens) Reported() bool { return t != Tokens{} }

// Add adds other to t.
func (t *Tokens) Add(other Tokens) {
	t.Input += other.Input
	t.Output += other.Output
	t.Cached += other.Cached
	t.CacheWrite += other.CacheWrite
}

// Price is what a million tokens of each kind cost, in the user's currency.
type Price struct {
	Input  float64 `json:"input"`
	Output float64 `json:"output"`
	// Cached and CacheWrite default to Input.
	Cached     *float64 `json:"cached,omitempty"`
	CacheWrite *float64 `json:"cacheWrite,omitempty"`
}

// Cost returns what the tokens cost, or nil if p is nil.
func (p *Price) Cost(t Tokens) *float64 {
	if p == nil {
		return nil
	}
	orInput := func(price *float64) float64 {
		if price == nil {
			return p.Input
		}
		return *price
	}
	return new((float64(max(t.Input-t.Cached-t.CacheWrite, 0))*p.Input +
		float64(t.Cached)*orInput(p.Cached) +
		float64(t.CacheWrite)*orInput(p.CacheWrite) +
		float64(t.Output)*p.Output) / 1e6)
}

// line is a turn as usage.jsonl holds it.
type line struct {
	Version int `json:"v"`
	Turn
}

func (t *Turn) check() error {
	for _, n := range [...]int64{t.Input, t.Output, t.Cached, t.CacheWrite, t.LatencyMS, t.Unreported} {
		if n < 0 || n > maxCount {
			return fmt.Errorf("the count %d is out of range", n)
		}
	}
	switch {
	case t.Cost != nil && (*t.Cost < 0 || *t.Cost > maxCount):
		return fmt.Errorf("the cost %g is out of range", *t.Cost)
	case len(t.Session) > maxName || len(t.ID) > maxName || len(t.Model) > maxName:
		return fmt.Errorf("the name of the session, turn or model is longer than %d bytes", maxName)
	case t.Time.Unix() <= 0 || t.Time.UTC().Year() > 9999:
		return errors.New("the time is missing or out of range")
	}
	return nil
}

// readTurns calls visit for each turn in the text of a usage.jsonl, and counts the lines that are not records.
func readTurns(r io.Reader, visit func(*Turn)) (skipped int64, err error) {
	// The replies of turns that run side by side are mixed, so no turn is whole before the end.
	type key struct{ session, id, model string }
	byKey := map[key]*Turn{}
	var turns []*Turn
	err = store.EachLine(r, maxLine, func(raw store.Line) error {
		if raw.Text != nil && len(bytes.TrimSpace(raw.Text)) == 0 {
			return nil
		}
		var l line
		if json.Unmarshal(bytes.TrimPrefix(raw.Text, []byte("\uFEFF")), &l) != nil || l.Version != version || l.check() != nil {
			skipped++
			return nil //nolint:nilerr // It is counted.
		}
		l.markUnreported()
		switch k := (key{l.Session, l.ID, l.Model}); {
		case l.ID == "":
			visit(&l.Turn)
		case l.Continues && byKey[k] != nil:
			byKey[k].merge(&l.Turn)
		default:
			if earlier := byKey[k]; earlier != nil {
				earlier.ID = "" // Lines were copied. The database takes each name once.
			}
			byKey[k], turns = &l.Turn, append(turns, &l.Turn)
		}
		return nil
	})
	for _, turn := range turns {
		visit(turn)
	}
	return skipped, err
}

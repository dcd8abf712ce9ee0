// Package summary says what each session did. It joins the three records that may know of
// one: the conversation, the audit log and the usage. Commands and the dashboard both show what it returns.
package summary

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"marex/internal/agent"
	"marex/internal/records/audit"
	"marex/internal/records/session"
	"marex/internal/records/store"
	"marex/internal/records/usage"
)

// MCPPrefix starts the ID of a session in which another agent used marex's tools.
const MCPPrefix = "mcp-"

// Outcome says how a turn or a session stands.
type Outcome string

// The outcomes. A session has that of its last turn.
const (
	Done                = Outcome(agent.Done)
	Interrupted         = Outcome(agent.Interrupted)
	Failed              = Outcome(agent.Failed)
	Running     Outcome = "running"
	// Killed is for a marex that ended without recording how.
	Killed Outcome = "killed"
	// Ended is for an MCP session, whose client does not say how its work went.
	Ended Outcome = "ended"
	// Unknown is for a session whose conversation was not saved, or is gone.
	Unknown Outcome = "unknown"
)

// Index knows the sessions of a workspace.
type Index struct {
	// Usage is the whole workspace's. It is empty if UsageErr is set.
	Usage    *usage.Report
	UsageErr error
	// Garbled counts the lines of the audit log that are not records.
	Garbled int64

	store *store.Store
	// entries has the latest first.
	entries []*entry
}

// entry is what can be known of a session without reading its conversation or decoding its calls.
type entry struct {
	id       string
	updated  time.Time
	activity audit.Activity
	usage    usage.Totals
}

// Load reads the workspace's records. Where there are none it creates nothing. Only the audit log
// has to be readable: a repository that ships a broken .marex must not hide what was done in it.
func Load(s *store.Store) (*Index, error) {
	x := &Index{store: s}
	var (
		changed map[string]time.Time
		others  sync.WaitGroup
	)
	others.Go(func() {
		if x.Usage, x.UsageErr = usage.Load(s); x.UsageErr != nil {
			x.Usage = &usage.Report{}
		}
		changed, _ = session.Changed(s) // Each session's row has the error.
	})
	active, garbled, err := audit.Sessions(s)
	others.Wait()
	if err != nil {
		return nil, err
	}
	x.Garbled = garbled
	entries := map[string]*entry{}
	find := func(id string, seen time.Time) *entry {
		if entries[id] == nil {
			entries[id] = &entry{id: id}
		}
		if e := entries[id]; seen.After(e.updated) {
			e.updated = seen
		}
		return entries[id]
	}
	for _, group := range x.Usage.Sessions {
		find(group.Name, group.Last).usage = group.Totals
	}
	for id, activity := range active {
		find(id, activity.Last).activity = *activity
	}
	for id, at := range changed {
		find(id, at)
	}
	x.entries = slices.SortedFunc(maps.Values(entries), func(a, b *entry) int {
		return cmp.Or(b.updated.Compare(a.updated), cmp.Compare(a.id, b.id))
	})
	return x, nil
}

// Len returns the number of sessions.
func (x *Index) Len() int { return len(x.entries) }

// Row is a session in brief. Its texts are untrusted.
type Row struct {
	ID string `json:"id"`
	// Title is the start of the first prompt.
	Title   string    `json:"title"`
	Started time.Time `json:"started,omitzero"`
	Updated time.Time `json:"updated"`
	Outcome Outcome   `json:"outcome"`
	// Error says why the last turn failed.
	Error string `json:"error,omitempty"`
	// Unsigned marks a conversation that came from elsewhere or was changed, so that its prompts and outcomes may be false.
	Unsigned bool `json:"unsigned,omitempty"`
	// Calls leaves out the OwnCalls, which marex made for its own needs. Denied counts the calls that `marex audit --denied` lists.
	Calls    int64        `json:"calls"`
	OwnCalls int64        `json:"ownCalls"`
	Denied   int64        `json:"deniedCalls"`
	Usage    usage.Totals `json:"usage"`
}

// MCP reports whether the session's calls came from another agent.
func (r Row) MCP() bool { return strings.HasPrefix(r.ID, MCPPrefix) }

// Select returns the sessions whose IDs are wanted, the latest first, without counting their denied calls.
func (x *Index) Select(wanted func(id string) bool) []Row {
	var rows []Row
	for _, e := range x.entries {
		if wanted(e.id) {
			row, _ := x.describe(e)
			rows = append(rows, row)
		}
	}
	return rows
}

// Rows returns up to limit sessions, the latest first, after skipping some.
func (x *Index) Rows(skip, limit int) ([]Row, error) {
	entries := x.entries[min(skip, len(x.entries)):]
	entries = entries[:min(limit, len(entries))]
	var span audit.Span
	for _, e := range entries {
		span = span.Union(e.activity.Span)
	}
	denied := map[string]int64{}
	if !span.IsZero() {
		_, err := audit.EachCall(x.store, audit.Filter{Denied: true, Span: span}, func(call *audit.Entry) error {
			denied[call.Session]++
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	rows := make([]Row, len(entries))
	for i, e := range entries {
		rows[i], _ = x.describe(e)
		rows[i].Denied = denied[e.id]
	}
	return rows, nil
}

// Turn is one prompt, and how it ended. Its texts are untrusted.
type Turn struct {
	Started time.Time `json:"started"`
	Prompt  string    `json:"prompt"`
	Outcome Outcome   `json:"outcome"`
	Error   string    `json:"error,omitempty"`
	Answer  string    `json:"answer,omitempty"`
	// Undone reports that /undo took the conversation back to before this turn.
	Undone bool `json:"undone,omitempty"`
}

// describe reads a session's conversation.
func (x *Index) describe(e *entry) (Row, []Turn) {
	row := Row{ID: e.id, Started: e.activity.First, Updated: e.updated.UTC(), Outcome: Unknown, Calls: e.activity.Calls, OwnCalls: e.activity.OwnCalls, Usage: e.usage}
	// A turn may start or end during the read, so look on both sides of it.
	running := isRunning(x.store, e.id)
	saved, signed, err := session.Turns(x.store, e.id)
	running = running || isRunning(x.store, e.id)

	turns := make([]Turn, len(saved))
	for i, s := range saved {
		turns[i] = Turn{Started: s.Started, Prompt: s.Prompt, Outcome: Killed, Undone: s.Undone}
		switch t := &turns[i]; {
		case s.End == nil && running && i == len(saved)-1:
			t.Outcome = Running
		case s.End == nil:
		case slices.Contains([]agent.Outcome{agent.Done, agent.Interrupted, agent.Failed}, s.End.Outcome):
			t.Outcome, t.Error, t.Answer = Outcome(s.End.Outcome), s.End.Error, s.End.Answer
		default:
			t.Outcome = Unknown
		}
	}
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		row.Error, turns = err.Error(), turns[:0]
	case len(turns) > 0:
		last := turns[len(turns)-1]
		row.Title, row.Started, row.Unsigned = session.Title(turns[0].Prompt), turns[0].Started, !signed
		row.Outcome, row.Error = last.Outcome, last.Error
	case running:
		row.Outcome = Running
	case e.activity.Unended > 0:
		row.Outcome = Killed
	case row.MCP():
		row.Outcome = Ended
	}
	return row, turns
}

// ErrNoSession is wrapped by the error for an ID that names no one session.
var ErrNoSession = errors.New("no session")

// find returns the session whose ID starts as given or, given "", the latest.
func (x *Index) find(prefix string) (*entry, error) {
	if prefix == "" {
		return x.latest()
	}
	var matches []*entry
	for _, e := range x.entries {
		if e.id == prefix {
			return e, nil
		}
		if strings.HasPrefix(e.id, prefix) {
			matches = append(matches, e)
		}
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("there is %w %q in this workspace: `marex sessions` lists them", ErrNoSession, prefix)
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("there is %w %q, but %d start so: give more of the id", ErrNoSession, prefix, len(matches))
}

// latest passes over sessions that this machine has no proof of. A repository may ship
// a conversation and its usage, and a CI job must not report those as its own work.
func (x *Index) latest() (*entry, error) {
	for _, e := range x.entries {
		if !e.activity.Span.IsZero() {
			return e, nil
		}
		if _, signed, _ := session.Turns(x.store, e.id); signed {
			return e, nil
		}
	}
	return nil, fmt.Errorf("there is %w to report in this workspace: `marex audit` lists what `marex run` did", ErrNoSession)
}

package summary

import (
	"cmp"
	"slices"

	"marex/approvals"
	"marex/internal/records/audit"
	"marex/runner"
)

// Summary is what one session did. It is what `marex report --json` prints. All of its text is untrusted.
type Summary struct {
	Version int `json:"v"`
	Row
	Turns []Turn `json:"turns"`
	// Files has what the calls did to each path, taken together. UnlistedChanges counts
	// the changes whose paths the audit log does not name.
	Files           []audit.File `json:"files"`
	UnlistedChanges int          `json:"unlistedChanges"`
	// Hosts lists those that were contacted. Those that were not allowed are among the Denials.
	Hosts       []string               `json:"hosts"`
	Credentials []runner.CredentialUse `json:"credentials"`
	Pushes      []runner.Push          `json:"pushes"`
	Approvals   []Approval             `json:"approvals"`
	Refusals    []Refusal              `json:"refusals"`
	Denials     []Denial               `json:"denials"`
	// UnlistedDenials counts those that the audit log does not name.
	UnlistedDenials int `json:"unlistedDenials"`
	// UnendedCalls counts the calls with no outcome, whose effects are therefore not recorded.
	UnendedCalls int64 `json:"unendedCalls"`
	// DamagedLines counts the lines of the audit log that are not records. Any may have been this session's.
	DamagedLines int64 `json:"damagedLines"`
	// UsageError says why the usage could not be read.
	UsageError string `json:"usageError,omitempty"`
	// Span is the part of the audit log that holds the session's calls.
	Span audit.Span `json:"-"`
}

// CallName names a tool call.
type CallName struct {
	Tool    string `json:"tool"`
	Subject string `json:"subject"`
}

// Approval is a request, and how it ended.
type Approval struct {
	Kind    approvals.Kind   `json:"kind"`
	Subject string           `json:"subject"`
	Write   bool             `json:"write,omitempty"`
	Ending  approvals.Ending `json:"ending"`
	Call    CallName         `json:"call"`
}

// Refusal is a call that was not allowed.
type Refusal struct {
	Call CallName `json:"call"`
	// Verdict says who refused it, and Reason is what the caller was told.
	Verdict string `json:"verdict"`
	Reason  string `json:"reason"`
}

// Denial is something that was refused to a call while it ran.
type Denial struct {
	audit.Denial
	Call CallName `json:"call"`
}

// Transient is the change of a path that the session created and then deleted.
const Transient audit.Change = "created, then deleted"

// maxSubject bounds the text by which a call is named, in bytes.
const maxSubject = 1000

// Summarize sums up the session whose ID starts as given or, given "", the latest.
func (x *Index) Summarize(id string) (*Summary, error) {
	e, err := x.find(id)
	if err != nil {
		return nil, err
	}
	s := &Summary{Version: 1, UnendedCalls: e.activity.Unended, DamagedLines: x.Garbled, Span: e.activity.Span, Pushes: []runner.Push{}}
	s.Row, s.Turns = x.describe(e)
	if x.UsageErr != nil {
		s.UsageError = x.UsageErr.Error()
	}
	t := tally{Summary: s, changes: map[string]audit.Change{}, requests: map[runner.CredentialUse]int{}}
	if !s.Span.IsZero() {
		seen, err := audit.EachCall(x.store, audit.Filter{Session: e.id, Eventful: true, Span: s.Span}, func(call *audit.Entry) error {
			if call.Session == e.id {
				t.add(call)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
		s.DamagedLines = max(s.DamagedLines, seen.Garbled)
	}
	t.finish()
	return s, nil
}

// tally is a summary in the making.
type tally struct {
	*Summary
	changes map[string]audit.Change
	// uses and the keys of requests have no Count.
	uses      ranking[runner.CredentialUse]
	requests  map[runner.CredentialUse]int
	paths     ranking[string]
	hosts     ranking[string]
	approvals ranking[Approval]
	refusals  ranking[Refusal]
	denials   ranking[Denial]
}

func (t *tally) add(call *audit.Entry) {
	name := CallName{call.Tool, audit.Clip(call.Subject(), maxSubject)}
	for i, a := range call.Requests() {
		t.approvals.add(Approval{a.Kind, a.Subject, a.Write, a.Ending, name}, i)
	}
	if call.Denied() {
		t.Denied++
	}
	if call.Refused() {
		t.refusals.add(Refusal{name, call.Verdict(), call.RefusalText()}, 0)
	} else {
		for i, denial := range call.Denials {
			t.denials.add(Denial{denial, name}, i)
		}
	}
	out := call.Outcome
	if out == nil {
		return
	}
	for _, host := range out.Hosts {
		if host.Allowed {
			t.hosts.add(host.Host, 0)
		}
	}
	for i, use := range out.Credentials {
		count := max(use.Count, 1)
		use.Count = 0
		t.uses.add(use, i)
		t.requests[use] += count
	}
	t.Pushes = append(t.Pushes, out.Pushes...)
	t.UnlistedDenials += call.MoreDenials()
	files, unlisted := call.Files()
	t.UnlistedChanges += unlisted
	for i, file := range files {
		t.paths.add(file.Path, i)
		t.changes[file.Path] = combine(t.changes[file.Path], file.Change)
	}
}

// combine returns the effect of two changes to a path, one after the other. first is "" if there was none.
func combine(first, then audit.Change) audit.Change {
	isNew := first == audit.Created || first == Transient
	switch {
	case first == "", then == audit.Changed:
		return then
	case isNew && then == audit.Deleted:
		return Transient
	case isNew:
		return audit.Created
	case then == audit.Deleted:
		return audit.Deleted
	case first == audit.Changed:
		return first
	}
	return audit.Modified
}

// changeOrder puts first what a reader would least like to miss.
var changeOrder = []audit.Change{audit.Deleted, audit.Modified, audit.Changed, audit.Created, Transient}

func byChange(a, b audit.File) int {
	return cmp.Compare(slices.Index(changeOrder, a.Change), slices.Index(changeOrder, b.Change))
}

func (t *tally) finish() {
	t.Files = make([]audit.File, 0, len(t.changes))
	for _, path := range t.paths.items {
		t.Files = append(t.Files, audit.File{Path: path, Change: t.changes[path]})
	}
	slices.SortStableFunc(t.Files, func(a, b audit.File) int {
		return cmp.Or(cmp.Compare(t.paths.ranks[a.Path], t.paths.ranks[b.Path]), byChange(a, b))
	})
	t.Credentials = t.uses.sorted()
	for i, use := range t.Credentials {
		t.Credentials[i].Count = t.requests[use]
	}
	t.Hosts, t.Approvals, t.Refusals, t.Denials = t.hosts.sorted(), t.approvals.sorted(), t.refusals.sorted(), t.denials.sorted()
}

// ranking is a set whose items are ranked by their places in their own calls' lists. So every call's
// first item comes before any call's second, and one call with a thousand cannot bury the others'.
type ranking[T comparable] struct {
	items []T
	ranks map[T]int
}

func (r *ranking[T]) add(item T, rank int) {
	if r.ranks == nil {
		r.ranks = map[T]int{}
	}
	if best, known := r.ranks[item]; known {
		rank = min(rank, best)
	} else {
		r.items = append(r.items, item)
	}
	r.ranks[item] = rank
}

// sorted never returns nil, so that JSON gets an empty list.
func (r *ranking[T]) sorted() []T {
	items := append([]T{}, r.items...)
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(r.ranks[a], r.ranks[b]) })
	return items
}

package audit

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"marex/approvals"
	"marex/risk"
	"marex/runner"
)

// Entry is an intent and its outcome. All of its text is untrusted.
type Entry struct {
	// Seq and Time are the intent's.
	Seq     uint64
	Time    time.Time
	Session string
	runner.Intent
	// Outcome is nil while the call runs, and stays so if marex was killed.
	Outcome *runner.Outcome
	// Denials lists the paths, hosts and the like that were refused to the call while it ran.
	// Probes lists the rest of the outcome's denials: those that ordinary programs meet all the time, and all of marex's own.
	Denials, Probes []Denial

	workspace string
}

// Subject returns what the call acts on, such as the command or the path.
func (c *Entry) Subject() string {
	return cmp.Or(runner.Call{Name: c.Tool, Args: c.Args}.Subject(), string(c.Args))
}

// outcome returns the zero value for a call that has not ended.
func (c *Entry) outcome() *runner.Outcome { return cmp.Or(c.Outcome, &runner.Outcome{}) }

// Ending says in a word or two how the call ended.
func (c *Entry) Ending() string {
	switch {
	case c.Outcome == nil:
		return "no outcome"
	case c.Outcome.State == runner.Failed && c.Outcome.Exit != 0:
		return "exit " + strconv.Itoa(c.Outcome.Exit)
	}
	return string(c.Outcome.State)
}

// Own reports whether marex made the call for its own needs, such as a diff preview.
func (c *Entry) Own() bool { return c.Origin == runner.FromMarex }

// Refused reports whether the call was not allowed. A web tool is refused only once it has started, and asks for its host.
func (c *Entry) Refused() bool {
	return c.Decision != risk.Allow || c.outcome().State == runner.Refused
}

// MoreDenials counts the denials that the record had no room for. Any of them may have mattered.
func (c *Entry) MoreDenials() int {
	if c.Own() {
		return 0
	}
	return c.outcome().MoreDenials
}

func (c *Entry) denialCount() int { return len(c.Denials) + c.MoreDenials() }

// Denied reports whether the call was refused, or was denied something while it ran.
func (c *Entry) Denied() bool { return c.Refused() || c.denialCount() > 0 }

// Mark returns the words that flag a call which ran and was denied something, or "".
func (c *Entry) Mark() string {
	if c.Refused() || c.denialCount() == 0 {
		return ""
	}
	return strconv.Itoa(c.denialCount()) + " denied"
}

// Requests returns the approvals that the call asked for, before it ran and while it did.
func (c *Entry) Requests() []runner.Approval {
	return slices.Concat(c.Approvals, c.outcome().Approvals)
}

// Verdict says what was decided in the end, and by whom, as in "block by user".
func (c *Entry) Verdict() string {
	if c.Decision != risk.Allow || !c.Refused() {
		return c.Decision.String() + " by " + string(c.DecidedBy)
	}
	by := runner.ByRule
	for _, request := range c.Outcome.Approvals {
		switch request.Ending {
		case approvals.Refused:
			by = runner.ByUser
		case approvals.TimedOut, approvals.Unattended, approvals.Cancelled:
			by = runner.Decider(request.Ending) // These have the same names.
		}
	}
	return risk.Block.String() + " by " + string(by)
}

// RefusalText returns what the caller of a refused call was told, or "".
func (c *Entry) RefusalText() string {
	if !c.Refused() {
		return ""
	}
	return cmp.Or(c.Refusal, c.outcome().Error)
}

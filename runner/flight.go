package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"marex/approvals"
	"marex/jail"
	"marex/risk"
)

// flight is one call on its way, from its first record to its last.
type flight struct {
	runner *Runner
	keys   keyring
	reader reader
	live   func(string)

	// ctx ends with the caller's context, the runner, or the flight itself.
	ctx      context.Context
	cancel   context.CancelCauseFunc
	unlink   func() bool // frees ctx from the caller's context
	unbind   func() bool // and from the runner's
	detached bool        // a background job has taken the flight over

	assessment risk.Assessment
	subject    string
	intent     Intent
	loaded     *approvals.Standing
	reach      reach
	jail       *jail.Jail
	policy     jail.Policy
	started    time.Time
	clock      countdown
	egress     egress
	callbacks  gate
	state      State // set once the call has ended

	mu        sync.Mutex
	approvals []Approval
	notes     []string
}

func newID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

// takeOff starts a flight, which the caller must release.
func (r *Runner) takeOff(ctx context.Context, call Call) (*flight, error) {
	r.mu.Lock()
	if r.life.Err() != nil {
		r.mu.Unlock()
		return nil, errClosed
	}
	r.flights.Add(1)
	f := &flight{runner: r, keys: r.keys}
	level := r.level
	r.mu.Unlock()

	f.ctx, f.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	f.unlink = context.AfterFunc(ctx, func() { f.cancel(nil) })
	f.unbind = context.AfterFunc(r.life, func() { f.cancel(nil) })
	if ctx.Err() != nil {
		f.cancel(nil)
	}
	f.intent = Intent{
		ID:         newID(),
		CallID:     call.ID,
		Turn:       r.warm.currentTurn(),
		Origin:     cmp.Or(call.Origin, FromModel),
		Tool:       f.keys.redact(call.Name),
		Args:       f.recordable(call.Args),
		Permission: level,
		DecidedBy:  ByLevel,
	}
	return f, nil
}

func (f *flight) recordable(args json.RawMessage) json.RawMessage {
	if len(args) > MaxArgsBytes {
		args = fmt.Appendf(nil, "(%d bytes)", len(args))
	}
	text := f.keys.redactJSON(string(args))
	if args = []byte(text); !json.Valid(args) {
		args, _ = json.Marshal(text) // a string, which cannot fail
	}
	return args
}

// release ends the flight, unless it has been detached.
func (f *flight) release() {
	f.unlink()
	if !f.detached {
		f.dispose()
	}
}

func (f *flight) dispose() {
	f.unbind()
	f.cancel(nil)
	f.runner.flights.Done()
}

func (f *flight) grants() *approvals.Grants { return f.runner.options.Grants }

// standing loads the saved grants only for the calls that need them.
func (f *flight) standing() approvals.Standing {
	if f.loaded == nil {
		f.loaded = new(f.grants().Standing())
	}
	return *f.loaded
}

func (f *flight) openJail() (err error) {
	f.jail, err = f.runner.warm.get()
	return err
}

// clear records the intent, given what stopped the call, if anything. The call
// may run only if clear returns nil, and must then land.
func (f *flight) clear(stopped error) error {
	if stopped == nil && f.ctx.Err() != nil {
		stopped = refuse(ByCancel, "Cancelled before it ran")
	}
	if stopped == nil && f.writes() {
		stopped = f.retry(f.runner.warm.journal)
	}
	f.intent.Approvals = f.takeApprovals()
	if stopped == nil {
		f.intent.Decision, f.intent.Mode, f.intent.Policy = risk.Allow, f.jail.Status().Mode, f.recordedPolicy()
	} else {
		f.intent.DecidedBy, f.intent.Refusal = deciderOf(stopped), clipText(f.keys.redact(stopped.Error()), maxNoteBytes)
	}
	f.started = time.Now()
	if audit := f.runner.options.Audit; audit != nil {
		if err := audit.Intent(f.intent); err != nil {
			f.state = Failed
			return errors.Join(stopped, fmt.Errorf("the call did not run, because its audit record cannot be written: %w", err))
		}
	}
	if stopped != nil {
		f.land(Outcome{State: f.stateOf(stopped)})
	}
	return stopped
}

// retry runs a step that is safe to repeat, and again in a new jail if it finds the old one dead.
func (f *flight) retry(step func() error) error {
	if err := step(); !errors.Is(err, jail.ErrDied) {
		return err
	}
	f.runner.warm.lose(f.jail)
	if err := f.openJail(); err != nil {
		return err
	}
	if err := f.runner.warm.journal(); err != nil {
		return err
	}
	return step()
}

// stateOf returns the state of a call that ended with err.
func (f *flight) stateOf(err error) State {
	switch by := deciderOf(err); {
	case err == nil:
		return Done
	case errors.Is(context.Cause(f.ctx), errTimeout):
		return TimedOut
	case by == ByCancel, by == ByError && f.ctx.Err() != nil:
		return Cancelled
	case by == ByError:
		return Failed
	default:
		return Refused
	}
}

// commandOutcome is the outcome of a jailed process, given what waiting for it returned.
func (f *flight) commandOutcome(ended jail.Result, err error) Outcome {
	if errors.Is(err, jail.ErrDied) {
		f.runner.warm.lose(f.jail)
	}
	outcome := Outcome{State: f.stateOf(err), Exit: ended.Status, Changes: f.changes(ended)}
	if err != nil {
		outcome.Error = clipText(f.keys.redact(err.Error()), maxNoteBytes)
	} else if ended.Status != 0 {
		outcome.State = f.stateOf(errors.New("exit status"))
	}
	for _, denial := range ended.Denials {
		outcome.Denials = append(outcome.Denials,
			Denial{denial.Rule, f.keys.redact(denial.Target), denial.Write, f.keys.redact(denial.Detail)})
	}
	return outcome
}

func (f *flight) changes(ended jail.Result) Changes {
	made := ended.Changes
	return Changes{made.Created, made.Modified, made.Deleted, f.keys.redactAll(made.Paths)}
}

// land takes down any prompt that the call still has up, and records its outcome.
func (f *flight) land(outcome Outcome) {
	f.cancel(nil)
	outcome.ID, outcome.Tool, outcome.Duration = f.intent.ID, f.intent.Tool, time.Since(f.started)
	f.callbacks.close()
	f.state, outcome.Hosts = outcome.State, f.closeProxy()
	outcome.Approvals = f.takeApprovals()
	if audit := f.runner.options.Audit; audit != nil {
		if err := audit.Outcome(outcome); err != nil {
			f.note("The outcome of this call could not be written to the audit log: %v.", err)
		}
	}
}

// note adds a remark of marex's own to the result.
func (f *flight) note(format string, args ...any) {
	text := f.keys.redact(fmt.Sprintf(format, args...))
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Contains(f.notes, text) {
		f.notes = append(f.notes, text)
	}
}

func (f *flight) takeNotes() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	notes := f.notes
	f.notes = nil
	return notes
}

func (f *flight) takeApprovals() []Approval {
	f.mu.Lock()
	defer f.mu.Unlock()
	taken := f.approvals
	f.approvals = nil
	return taken
}

// footer returns the lines that follow a tool's own text.
func (f *flight) footer(notes ...string) []string {
	notes = append(notes, f.takeNotes()...)
	if origin := f.intent.Origin; (origin == FromModel || origin == FromMCP) && f.runner.warm.replaced.Swap(false) {
		notes = append(notes, "The jail died and has been replaced. Its background jobs have ended, "+
			"and its temporary files may be gone; the workspace is as they left it.")
	}
	for i, note := range notes {
		notes[i] = "[marex] " + note
	}
	return notes
}

// result returns the result of a call that has ended, given text that has not been redacted or cut yet.
func (f *flight) result(text string, notes ...string) Result {
	text = f.keys.redact(text)
	// A web tool's error already holds the refusal of its connection.
	said := func(note string) bool { return f.state == Refused && strings.Contains(text, note) }
	footer := f.footer(slices.DeleteFunc(append(notes, f.takeNotes()...), said)...)
	return Result{
		Content:  compose(func(limit int) string { return clipText(text, limit) }, footer),
		State:    f.state,
		Level:    f.intent.Level,
		Duration: time.Since(f.started),
	}
}

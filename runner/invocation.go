package runner

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"marex/approvals"
	"marex/risk"
)

// invocation is what the three steps of a call share. Only its last group of fields changes.
type invocation struct {
	runner *Runner
	id     string
	call   Call
	action Action
	// level and turn are those in force when the call came.
	level risk.PermissionLevel
	turn  string

	// ctx ends with the runner, with the call, or when the caller gives up.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// close must be called once the outcome is recorded. [Runner.Close] waits for it.
	close func()

	approvals  pending[Approval] // for the next audit record
	notes      pending[string]   // for the next result
	unanswered atomic.Bool       // a prompt has timed out
}

func newID() string { return fmt.Sprintf("%016x", rand.Uint64()) }

func (r *Runner) newInvocation(caller context.Context, call Call, action Action) (*invocation, error) {
	call.Origin = cmp.Or(call.Origin, FromModel)
	inv := &invocation{runner: r, id: newID(), call: call, action: action, turn: cmp.Or(call.Turn, r.warm.currentTurn())}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() != nil {
		return nil, errClosed
	}
	r.calls.Add(1)
	if !action.commandLine {
		inv.level = r.level
	}
	inv.ctx, inv.cancel = context.WithCancelCause(context.WithoutCancel(caller))
	stop := context.AfterFunc(r.life, func() { inv.cancel(nil) })
	inv.close = func() {
		stop()
		inv.cancel(nil)
		r.calls.Done()
	}
	if caller.Err() != nil {
		inv.cancel(nil)
	}
	return inv, nil
}

func (inv *invocation) grants() *approvals.Grants { return inv.runner.options.Grants }

// note adds a remark of marex's own to the result, unless it is there already.
func (inv *invocation) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	inv.notes.mu.Lock()
	defer inv.notes.mu.Unlock()
	if !slices.Contains(inv.notes.items, text) {
		inv.notes.items = append(inv.notes.items, text)
	}
}

// pending is a list that any goroutine may add to or empty.
type pending[T any] struct {
	mu    sync.Mutex
	items []T
}

func (p *pending[T]) add(item T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.items = append(p.items, item)
}

func (p *pending[T]) take() (items []T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	items, p.items = p.items, nil
	return items
}

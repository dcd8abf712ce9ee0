package runner

import (
	"context"
	"errors"
)

// The errors of a journal that has no turn to offer.
var (
	ErrNothingToUndo = errors.New("there is nothing to undo")
	ErrNothingToRedo = errors.New("there is nothing to redo")
)

// Restoration is an undo or a redo: planned, or carried out.
type Restoration struct {
	// Turn is the name that [Runner.BeginTurn] was given.
	Turn string
	// Redo tells a redo from an undo.
	Redo bool
	// Text lists what changes and what is left alone, a line each. It may hold control characters.
	Text string
}

// PlanUndo previews taking back the last turn that changed anything.
func (r *Runner) PlanUndo(context.Context) (Restoration, error) {
	return Restoration{}, ErrNothingToUndo
}

// PlanRedo previews reapplying the turn that was undone last.
func (r *Runner) PlanRedo(context.Context) (Restoration, error) {
	return Restoration{}, ErrNothingToRedo
}

// Restore carries out a plan, and returns what was done.
func (r *Runner) Restore(context.Context, Restoration) (Restoration, error) {
	return Restoration{}, ErrUnavailable
}

// Diff returns what the last turn changed as a unified diff, with keys redacted.
func (r *Runner) Diff(context.Context) (string, error) { return "", ErrNothingToUndo }

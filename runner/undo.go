package runner

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"marex/approvals"
	"marex/jail"
	"marex/jail/journal"
	"marex/runner/internal/restore"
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

	folder string // the turn's, in the journal
}

// PlanUndo previews taking back the last turn that changed anything.
func (r *Runner) PlanUndo(ctx context.Context) (Restoration, error) {
	return r.onLastTurn(ctx, restore.PlanUndo)
}

// PlanRedo previews reapplying the turn that was undone last.
func (r *Runner) PlanRedo(ctx context.Context) (Restoration, error) {
	return r.onLastTurn(ctx, restore.PlanRedo)
}

// Diff returns what the last turn changed as a unified diff, with keys redacted and without the
// content of hidden files.
func (r *Runner) Diff(ctx context.Context) (string, error) {
	shown, err := r.onLastTurn(ctx, restore.Diff)
	return shown.Text, err
}

// Restore carries out a plan, and returns what was done. Whatever has changed since the plan was
// made is left alone too. Later calls belong to a new turn.
func (r *Runner) Restore(ctx context.Context, plan Restoration) (Restoration, error) {
	if plan.folder == "" {
		return Restoration{}, errors.New("restore: the plan comes from neither PlanUndo nor PlanRedo")
	}
	// What background jobs go on writing to their open files is no turn's work.
	r.tellJournal("")
	turn, err := journal.Load(plan.folder)
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("the turn has just been evicted from the undo journal")
	}
	if err != nil {
		return Restoration{}, err
	}
	if plan.Redo {
		return r.runRestore(ctx, restore.Redo, turn)
	}
	return r.runRestore(ctx, restore.Undo, turn)
}

// tellJournal names the turn, and has the journal note at once what background jobs have written so far.
func (r *Runner) tellJournal(turn string) {
	r.warm.setTurn(turn)
	if r.jobs.running.Load() > 0 {
		_ = r.warm.journal("") // the next call that can write tries again, and reports the error
	}
}

func (r *Runner) onLastTurn(ctx context.Context, task restore.Task) (Restoration, error) {
	nothing := ErrNothingToUndo
	if task == restore.PlanRedo {
		nothing = ErrNothingToRedo
	}
	if r.options.Journal == "" {
		return Restoration{}, nothing
	}
	dir, err := realFolder(r.options.Journal)
	if errors.Is(err, fs.ErrNotExist) {
		err = nothing
	}
	if err != nil {
		return Restoration{}, err
	}
	// The jail of a marex that was just killed takes a moment to end its command and finish the record.
	const tries, pause = 40, 50 * time.Millisecond
	for try := 1; ; try++ {
		r.tellJournal(r.warm.currentTurn())
		turn, err := journal.Last(dir, task == restore.PlanRedo)
		switch {
		case err != nil:
			return Restoration{}, err
		case turn == nil:
			return Restoration{}, nothing
		case !turn.Running || try == tries || ctx.Err() != nil:
			return r.runRestore(ctx, task, turn)
		}
		time.Sleep(pause)
	}
}

// runRestore runs a task on a turn in the jail, which opens the workspace and the turn's other paths to it.
func (r *Runner) runRestore(ctx context.Context, task restore.Task, turn *journal.Turn) (Restoration, error) {
	job := restore.Job{Task: task, Turn: restore.Path(turn.Dir), Workspace: restore.Path(r.workspace)}
	outside := r.outsidePaths(turn)
	for _, path := range outside {
		job.Outside = append(job.Outside, restore.Path(path))
	}
	all := append([]string{r.workspace}, outside...)
	tool, policy := "Diff", Policy{Read: outside}
	switch task {
	case restore.PlanUndo, restore.PlanRedo:
		tool, policy.RevealRead = "Preview", all
	case restore.Undo:
		tool, policy = "Undo", Policy{WriteWorkspace: true, Write: outside, RevealWrite: all}
	case restore.Redo:
		tool, policy = "Redo", Policy{WriteWorkspace: true, Write: outside, RevealWrite: all}
	}
	var text []byte
	args := struct {
		Turn string `json:"turn"`
	}{turn.Name}
	err := r.invokeOwn(ctx, Call{Name: tool, Origin: FromUser}, args, policy, func(x *Execution) (ended jail.Result, err error) {
		if why := x.jail.Status().Unsupervised; why != "" && policy.WriteWorkspace {
			return ended, fmt.Errorf("nothing can be restored where no supervisor runs: %s", why)
		}
		if task == restore.Diff {
			job.Hidden = hiddenPaths(x.jail, policy.forJail(), turn)
		}
		text, ended, err = restore.Body.Run(x.ctx, x.jail, jail.Command{Policy: policy.forJail(), Unjournaled: true}, job)
		return ended, err
	})
	if err != nil {
		return Restoration{}, err
	}
	redo := task == restore.PlanRedo || task == restore.Redo
	return Restoration{Turn: turn.Name, Redo: redo, Text: r.Redact(string(text)), folder: turn.Dir}, nil
}

// hiddenPaths returns the files of the turn that the policy cannot read, and whose kept content must not show either.
func hiddenPaths(open *jail.Jail, policy jail.Policy, turn *journal.Turn) (hidden []restore.Path) {
	for _, entry := range turn.Entries {
		isFile := entry.Before.Kind == journal.File || entry.After.Kind == journal.File
		if isFile && entry.Changed() && open.Check(policy, entry.Path, false) != nil {
			hidden = append(hidden, restore.Path(entry.Path))
		}
	}
	return hidden
}

// outsidePaths returns a few paths that cover all that the turn touched beyond the workspace.
func (r *Runner) outsidePaths(turn *journal.Turn) []string {
	paths := slices.Collect(maps.Keys(turn.Positions))
	for _, entry := range turn.Entries {
		before, after := entry.Before.Kind, entry.After.Kind
		switch {
		case approvals.Within(entry.Path, r.workspace):
		case before == journal.Link || after == journal.Link || (before == journal.Folder) != (after == journal.Folder):
			// A policy cannot name a link, and a folder that it names cannot be removed.
			paths = append(paths, filepath.Dir(entry.Path))
		case entry.Changed() || before == journal.File:
			paths = append(paths, entry.Path)
		}
	}
	paths = topmost(slices.DeleteFunc(paths, func(path string) bool { return approvals.Within(path, r.workspace) }))
	// So many paths can only come from approved folders, so the deepest give way to theirs.
	for len(paths) > 4*MaxPaths {
		deepest := 0
		for _, path := range paths {
			deepest = max(deepest, strings.Count(path, "/"))
		}
		for i, path := range paths {
			if strings.Count(path, "/") == deepest {
				paths[i] = filepath.Dir(path)
			}
		}
		paths = topmost(paths)
	}
	return paths
}

// topmost returns those of the paths that lie beneath none of the others.
func topmost(paths []string) []string {
	slices.Sort(paths)
	var tops []string
	seen := map[string]bool{}
	for _, path := range paths {
		above := path
		for !seen[above] && above != "/" {
			above = filepath.Dir(above)
		}
		if !seen[above] {
			seen[path], tops = true, append(tops, path)
		}
	}
	return tops
}

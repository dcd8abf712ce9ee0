// Package restore is the jailed side of undo: it previews, applies and shows a turn of the journal,
// and sizes up what a command could destroy. It follows no link in the paths that it restores.
package restore

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"golang.org/x/sys/unix"

	"marex/jail/journal"
	"marex/runner/internal/tools"
)

// Task is what a [Job] does.
type Task string

// The tasks.
const (
	PlanUndo Task = "plan-undo"
	PlanRedo Task = "plan-redo"
	Undo     Task = "undo"
	Redo     Task = "redo"
	Diff     Task = "diff"
)

// Path is a path that crosses into the jail exactly, even if it is not UTF-8.
type Path string

// MarshalText quotes the path.
func (p Path) MarshalText() ([]byte, error) { return strconv.AppendQuote(nil, string(p)), nil }

// UnmarshalText undoes MarshalText.
func (p *Path) UnmarshalText(text []byte) error {
	path, err := strconv.Unquote(string(text))
	*p = Path(path)
	return err
}

// Job is one run of [Body].
type Job struct {
	Task Task
	// Turn is the turn's folder.
	Turn      Path
	Workspace Path
	// Outside lists the files and folders beyond the workspace that the job may change.
	Outside []Path
	// Hidden lists, in order, the files whose content a diff leaves out.
	Hidden []Path
}

// Body runs a job, and answers with text for the user.
var Body = tools.Body[Job, []byte]{Name: "marex-restore", Func: func(job Job) ([]byte, error) {
	var out bytes.Buffer
	err := job.run(&out)
	return out.Bytes(), err
}}

func init() {
	Body.TakeOver()
	Count.TakeOver()
}

// errRunning is the answer for a turn whose last state is not known yet.
var errRunning = errors.New("a command of the last turn is still changing files: wait for it to end, or stop it")

func (j Job) run(out *bytes.Buffer) error {
	root, err := unix.Open("/", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("open /: %w", err)
	}
	defer unix.Close(root)
	tree := journal.NewTree(root)
	defer tree.Forget()
	turn, err := journal.Open(string(j.Turn))
	if err != nil {
		return err
	}
	defer turn.Close()

	p := newPlan(j, tree, turn)
	p.findUnlogged()
	p.findOtherNames()
	switch {
	case j.Task == Diff:
		p.compare()
		p.diff(out, j.Hidden)
		return nil
	case turn.Running:
		return errRunning
	case p.redo && turn.Phase == journal.Done || !p.redo && turn.Phase == journal.Undone:
		return errors.New("another marex has just done that")
	case p.preview:
		p.decide()
	default:
		if err := p.apply(); err != nil {
			return fmt.Errorf("%w; nothing is lost, and running it again finishes the job", err)
		}
	}
	p.report(out)
	return nil
}

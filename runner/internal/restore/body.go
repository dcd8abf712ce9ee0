// Package restore is undo's other half: it chooses turns of the journal, previews, applies and shows
// them, and sizes up what a command could destroy. Only choose.go and busy.go run outside the jail.
// It follows no link in the paths that it restores.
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
	// Turns lists folders of the journal, in the order in which they are restored or shown.
	Turns     []Path
	Workspace Path
	// Outside lists the files and folders beyond the workspace that the job may change.
	Outside []Path
	// Busy lists the files that are open for writing.
	Busy []BusyFile
	// Force has an undo restore files that have changed since, too.
	Force bool

	// Hidden lists, in order, the files whose content a diff leaves out.
	Hidden []Path
	// Only, if not empty, keeps a diff to these absolute patterns.
	Only []Path
	// Stat has a diff count lines instead of showing them, and All has it show ignored files.
	Stat, All bool
}

// Reply is the answer to a [Job].
type Reply struct {
	// Text is for the user.
	Text []byte
	// Turns has an outcome for each of the job's turns, unless it was a diff.
	Turns []Outcome
}

// Outcome counts the paths of a turn that a restore changes, those that it leaves alone, and of
// those the ones that are open for writing. A job's log is none of them.
type Outcome struct{ Changed, Left, Busy int }

// Body runs a job.
var Body = tools.Body[Job, Reply]{Name: "marex-restore", Func: Job.run}

func init() {
	Body.TakeOver()
	Count.TakeOver()
}

// errRunning is the answer for a turn whose last state is not known yet.
var errRunning = errors.New("a command of the last turn is still changing files: wait for it to end, or stop it")

// batch is what the plans for a job's turns share.
type batch struct {
	Job
	workspace     string
	redo, preview bool
	tree          *journal.Tree
	ignores       *journal.Ignores
	// openIn names who has each busy file open.
	openIn map[string]string

	// restored holds the state that each path has been given so far, or in a preview would have been.
	restored map[string]journal.State
	// moved and movedRepos hold the folders that would have moved, and the repositories whose refs would have.
	moved      []journal.Move
	movedRepos map[string]bool
	report     report
	diffs      diffs
}

func (j Job) run() (reply Reply, err error) {
	tree, closeTree, err := OpenTree()
	if err != nil {
		return reply, err
	}
	defer closeTree()
	b := &batch{
		Job: j, workspace: string(j.Workspace), tree: tree, ignores: journal.NewIgnores(tree, string(j.Workspace)),
		redo: j.Task == PlanRedo || j.Task == Redo, preview: j.Task != Undo && j.Task != Redo,
		restored: map[string]journal.State{}, movedRepos: map[string]bool{}, openIn: map[string]string{},
	}
	for _, file := range j.Busy {
		b.openIn[string(file.Path)] = file.OpenIn
	}
	for _, folder := range j.Turns {
		outcome, err := b.take(string(folder))
		if err != nil {
			return reply, err
		}
		reply.Turns = append(reply.Turns, outcome)
	}
	var text bytes.Buffer
	if j.Task == Diff {
		b.printDiffs(&text)
	} else {
		b.printReport(&text)
	}
	reply.Text = text.Bytes()
	return reply, nil
}

// OpenTree returns the tree beneath "/", and a function that closes it.
func OpenTree() (*journal.Tree, func(), error) {
	root, err := unix.Open("/", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("open /: %w", err)
	}
	tree := journal.NewTree(root)
	return tree, func() { tree.Forget(); unix.Close(root) }, nil
}

// take does the job's task with one turn.
func (b *batch) take(folder string) (Outcome, error) {
	turn, err := journal.Open(folder)
	if err != nil {
		return Outcome{}, err
	}
	defer turn.Close()
	defer b.tree.Forget()
	p := newPlan(b, turn)
	p.findUnlogged()
	p.findOtherNames()
	switch {
	case b.Task == Diff:
		p.compare()
		p.diff()
		return Outcome{}, nil
	case turn.Running:
		return Outcome{}, errRunning
	case b.redo && turn.Phase == journal.Done || !b.redo && turn.Phase == journal.Undone && len(turn.Left) == 0:
		return Outcome{}, errors.New("another marex has just done that")
	case b.preview:
		p.decide()
	default:
		if err := p.apply(); err != nil {
			return Outcome{}, fmt.Errorf("%w; nothing is lost, and running it again finishes the job", err)
		}
	}
	for _, s := range p.steps {
		if s.verdict == due {
			b.restored[s.path] = s.to
		}
	}
	return p.addToReport(), nil
}

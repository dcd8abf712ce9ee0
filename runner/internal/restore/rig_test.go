package restore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail/journal"
)

// rig is a workspace and a journal without a jail: the test announces its own changes.
type rig struct {
	*testing.T
	root, journal string
	recorder      *journal.Recorder
	call          *journal.CallRecorder
	turns         int
	// open holds the inodes that commands have open for writing.
	open map[uint64]bool
	// userHolds is set if the test keeps files open for writing.
	userHolds bool
}

func newRig(t *testing.T) *rig {
	base := testhost.Self().Folder(t)
	r := &rig{T: t, root: base + "/work", journal: base + "/undo", open: map[uint64]bool{}}
	must(t, os.Mkdir(r.root, 0o755))
	must(t, os.Mkdir(r.journal, 0o700))
	top, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() {
		must(t, r.recorder.Begin("", 0)) // closes the last turn's files
		unix.Close(top)
	})
	r.recorder = journal.NewRecorder(journal.Config{
		Root: top, Dir: r.journal, Workspace: r.root, Manual: true,
		OpenFiles: func() (map[uint64]bool, error) { return r.open, nil },
	})
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.root, name) }

// turn runs each function as a command of one new turn.
func (r *rig) turn(commands ...func()) {
	r.turns++
	must(r, r.recorder.Begin(fmt.Sprint("turn ", r.turns), 1<<30))
	for _, command := range commands {
		r.command(command)
	}
}

func (r *rig) command(command func()) {
	r.call = r.recorder.Call()
	command()
	_, err := r.call.End()
	must(r, err)
	r.call = nil
}

// apply makes a change as the supervisor would. Outside a command it is the user's.
func (r *rig) apply(change journal.Change, act func() error) error {
	if r.call == nil {
		return act()
	}
	for {
		err := r.call.Apply(change, false, act)
		slow, ok := errors.AsType[*journal.SlowWork](err)
		if !ok {
			return err
		}
		slow.Do()
	}
}

func (r *rig) write(name, content string) {
	change := journal.Change{Op: journal.OpCreate, Path: r.path(name)}
	if _, err := os.Lstat(change.Path); err == nil {
		change.Op = journal.OpWrite
	}
	must(r, r.apply(change, func() error { return os.WriteFile(change.Path, []byte(content), 0o644) }))
}

func (r *rig) mkdir(name string) {
	must(r, r.apply(journal.Change{Op: journal.OpCreate, Path: r.path(name)}, func() error { return os.Mkdir(r.path(name), 0o755) }))
}

func (r *rig) remove(name string) {
	must(r, r.apply(journal.Change{Op: journal.OpRemove, Path: r.path(name)}, func() error { return os.Remove(r.path(name)) }))
}

func (r *rig) rename(name, dest string) {
	change := journal.Change{Op: journal.OpRename, Path: r.path(name), Dest: r.path(dest)}
	must(r, r.apply(change, func() error { return os.Rename(change.Path, change.Dest) }))
}

// job returns the task on the turns that it applies to, if there are any.
func (r *rig) job(task Task) (Job, bool) {
	tree, closeTree, err := OpenTree()
	must(r, err)
	defer closeTree()
	history := History{Dir: r.journal, Ignores: journal.NewIgnores(tree, r.root)}
	var parts Parts
	switch task {
	case Redo, PlanRedo:
		parts, err = history.Redo()
	case Diff:
		parts, err = history.Diff()
	default:
		var choice Choice
		choice, err = history.Undo(0)
		parts = choice.Next
	}
	must(r, err)
	job := Job{Task: task, Workspace: Path(r.root)}
	if r.userHolds {
		job.Busy, err = FindBusy(parts, []string{r.root})
		must(r, err)
	}
	for _, part := range parts {
		job.Turns = append(job.Turns, Path(part.Dir))
	}
	return job, len(parts) > 0
}

// run runs the task, and checks that its report holds each text.
func (r *rig) run(task Task, texts ...string) string {
	r.Helper()
	job, ok := r.job(task)
	if !ok {
		r.Fatalf("no turn to %s", task)
	}
	reply, err := Body.Func(job)
	must(r, err)
	for _, text := range texts {
		if !strings.Contains(string(reply.Text), text) {
			r.Fatalf("%s: no %q in:\n%s", task, text, reply.Text)
		}
	}
	return string(reply.Text)
}

// want checks pairs of a name and its content, which is "-" for a name that must be free.
func (r *rig) want(pairs ...string) {
	r.Helper()
	for i := 0; i < len(pairs); i += 2 {
		content, err := os.ReadFile(r.path(pairs[i]))
		if os.IsNotExist(err) {
			content = []byte("-")
		}
		if string(content) != pairs[i+1] {
			r.Errorf("%s holds %q (%v), want %q", pairs[i], content, err, pairs[i+1])
		}
	}
}

// asUser makes changes that no command announces, even while one runs.
func (r *rig) asUser(changes func()) {
	call := r.call
	r.call = nil
	changes()
	r.call = call
}

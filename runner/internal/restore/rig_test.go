package restore

import (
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
	call          *journal.Call
	turns         int
}

func newRig(t *testing.T) *rig {
	base := testhost.Self().Folder(t)
	r := &rig{T: t, root: base + "/work", journal: base + "/undo"}
	must(t, os.Mkdir(r.root, 0o755))
	must(t, os.Mkdir(r.journal, 0o700))
	top, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() {
		must(t, r.recorder.Begin("", 0, nil)) // closes the last turn's files
		unix.Close(top)
	})
	r.recorder = journal.NewRecorder(top, r.journal)
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.root, name) }

// turn runs each function as a command of one new turn.
func (r *rig) turn(commands ...func()) {
	r.turns++
	must(r, r.recorder.Begin(fmt.Sprint("turn ", r.turns), 1<<30, nil))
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

// announce does nothing outside a command, where changes are the user's.
func (r *rig) announce(op journal.Op, name, dest string) {
	if r.call == nil {
		return
	}
	change := journal.Change{Op: op, Path: r.path(name)}
	if dest != "" {
		change.Dest = r.path(dest)
	}
	must(r, r.call.Before(change))
}

func (r *rig) write(name, content string) {
	if _, err := os.Lstat(r.path(name)); err == nil {
		r.announce(journal.OpWrite, name, "")
	} else {
		r.announce(journal.OpCreate, name, "")
	}
	must(r, os.WriteFile(r.path(name), []byte(content), 0o644))
}

func (r *rig) mkdir(name string) {
	r.announce(journal.OpCreate, name, "")
	must(r, os.Mkdir(r.path(name), 0o755))
}

func (r *rig) remove(name string) {
	r.announce(journal.OpRemove, name, "")
	must(r, os.Remove(r.path(name)))
}

func (r *rig) rename(name, dest string) {
	r.announce(journal.OpRename, name, dest)
	must(r, os.Rename(r.path(name), r.path(dest)))
}

// job returns the task on the turn that it applies to, if there is one.
func (r *rig) job(task Task) (Job, bool) {
	turn, err := journal.Last(r.journal, task == Redo || task == PlanRedo)
	must(r, err)
	if turn == nil {
		return Job{}, false
	}
	return Job{Task: task, Turn: Path(turn.Dir), Workspace: Path(r.root)}, true
}

// run runs the task, and checks that its report holds each text.
func (r *rig) run(task Task, texts ...string) string {
	r.Helper()
	job, ok := r.job(task)
	if !ok {
		r.Fatalf("no turn to %s", task)
	}
	report, err := Body.Func(job)
	must(r, err)
	for _, text := range texts {
		if !strings.Contains(string(report), text) {
			r.Fatalf("%s: no %q in:\n%s", task, text, report)
		}
	}
	return string(report)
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

package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
)

// desk is a workspace and a journal.
type desk struct {
	testing.TB
	root          int
	work, journal string
}

func newDesk(t testing.TB) *desk {
	root, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { unix.Close(root) })
	return &desk{t, root, testhost.Self().Folder(t), t.TempDir()}
}

// file makes a file behind the recorder's back.
func (d *desk) file(name string, size int) string {
	path := filepath.Join(d.work, name)
	must(d, os.MkdirAll(filepath.Dir(path), 0o755))
	must(d, os.WriteFile(path, make([]byte, size), 0o644))
	return path
}

func (d *desk) begin(r *Recorder, turn string, quota int64) *Call {
	must(d, r.Begin(turn, quota, nil))
	return r.Call()
}

// remove deletes a new file of the given size as a turn of its own.
func (d *desk) remove(r *Recorder, turn string, quota int64, size int) error {
	path, call := d.file(turn, size), d.begin(r, turn, quota)
	err := call.Before(Change{Op: OpRemove, Path: path})
	if err == nil {
		err = os.Remove(path)
	}
	_, endErr := call.End()
	return errors.Join(err, endErr)
}

// turns returns the names of the turns that changed something.
func (d *desk) turns() (names []string) {
	dirs, _ := filepath.Glob(d.journal + "/" + turnPrefix + "*")
	for _, dir := range dirs {
		turn, err := Load(dir)
		must(d, err)
		if turn.Changed() {
			names = append(names, turn.Name)
		}
	}
	return names
}

func TestNothingIsWrittenUntilSomethingChanges(t *testing.T) {
	d := newDesk(t)
	r := NewRecorder(d.root, d.journal)
	must(t, r.Call().Before(Change{Op: OpRemove, Path: d.file("before begin", 1)}))
	_, err := d.begin(r, "idle", 1<<20).End()
	must(t, err)
	if names, _ := os.ReadDir(d.journal); len(names) > 0 {
		t.Errorf("the journal holds %v", names)
	}
}

func TestWhatIsKept(t *testing.T) {
	d := newDesk(t)
	deleted, written, moved := d.file("deleted", 10), d.file("written", 20), d.file("moved", renameCopyBytes+1)
	original, err := os.Stat(deleted)
	must(t, err)
	call := d.begin(NewRecorder(d.root, d.journal), "turn", 1<<30)
	for _, change := range []Change{
		{OpRemove, deleted, ""}, {OpWrite, written, ""}, {OpWrite, written, ""}, {OpMeta, moved, ""}, {OpRename, moved, moved + "2"},
	} {
		must(t, call.Before(change))
	}
	kept, _ := filepath.Glob(d.journal + "/*/[0-9]*")
	if len(kept) != 2 {
		t.Fatalf("kept %v, want the deleted file and the written one, once", kept)
	}
	if link, err := os.Stat(kept[0]); err != nil || !os.SameFile(link, original) {
		t.Errorf("the deleted file was not kept by link (%v)", err)
	}
}

func TestSummary(t *testing.T) {
	d := newDesk(t)
	call := d.begin(NewRecorder(d.root, d.journal), "turn", 1<<30)
	d.file(".git/HEAD", 1)
	for _, c := range []struct {
		op         Op
		name       string
		size, then int // -1 for no file
	}{
		{OpCreate, "created", -1, 1},
		{OpWrite, "edited", 1, 2},
		{OpRemove, "deleted", 1, -1},
		{OpCreate, "passing", -1, -1},
		{OpCreate, ".git/a", -1, 1},
		{OpCreate, ".git/b", -1, 1},
	} {
		path := filepath.Join(d.work, c.name)
		if c.size >= 0 {
			d.file(c.name, c.size)
		}
		must(t, call.Before(Change{Op: c.op, Path: path}))
		if d.file(c.name, max(c.then, 0)); c.then < 0 {
			must(t, os.Remove(path))
		}
	}
	got, err := call.End()
	must(t, err)
	want := Summary{1, 2, 1, []string{d.work + "/.git", d.work + "/created", d.work + "/deleted", d.work + "/edited"}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheQuotaEvictsTheOldestTurns(t *testing.T) {
	const quota = 1 << 20
	d := newDesk(t)
	idle, r := NewRecorder(d.root, d.journal), NewRecorder(d.root, d.journal)
	must(t, d.remove(idle, "in use", quota, 1))
	for _, turn := range []string{"a", "b", "c", "d"} {
		must(t, d.remove(r, turn, quota, quota*2/5))
	}
	if err := d.remove(r, "too large", quota, quota+1); !errors.Is(err, ErrQuota) {
		t.Errorf("just past the quota: %v", err)
	}
	if got, want := d.turns(), []string{"in use", "c", "d"}; !reflect.DeepEqual(got, want) {
		t.Errorf("the journal holds %q, want %q", got, want)
	}
}

func TestRecordersShareAJournal(t *testing.T) {
	const recorders, turns = 6, 10
	d := newDesk(t)
	var group sync.WaitGroup
	for i := range recorders {
		group.Go(func() {
			r := NewRecorder(d.root, d.journal)
			for j := range turns {
				if err := d.remove(r, fmt.Sprint(i, "-", j), 1<<30, 100); err != nil {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	if got := len(d.turns()); got != recorders*turns {
		t.Errorf("the journal holds %d turns", got)
	}
}

// The time of a change, without the supervisor: one op is a file's part in a command that makes or deletes many.
func BenchmarkChange(b *testing.B) {
	for name, op := range map[string]Op{"create": OpCreate, "delete": OpRemove} {
		b.Run(name, func(b *testing.B) {
			d := newDesk(b)
			paths := make([]string, b.N)
			for i := range paths {
				if paths[i] = d.file(fmt.Sprint(i/10, "/", i), 1000); op == OpCreate {
					must(b, os.Remove(paths[i]))
				}
			}
			b.ResetTimer()
			call := d.begin(NewRecorder(d.root, d.journal), "turn", 1<<40)
			for _, path := range paths {
				must(b, call.Before(Change{Op: op, Path: path}))
			}
			b.StopTimer()
			for _, path := range paths {
				_ = os.Remove(path)
			}
			b.StartTimer()
			_, err := call.End()
			must(b, err)
		})
	}
}

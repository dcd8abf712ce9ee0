package journal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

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

func (d *desk) recorder() *Recorder {
	nothing := func() (map[uint64]bool, error) { return map[uint64]bool{}, nil }
	return NewRecorder(Config{Root: d.root, Dir: d.journal, Workspace: d.work, OpenFiles: nothing, Manual: true})
}

// apply makes a change as the supervisor would.
func apply(call *CallRecorder, change Change, act func() error) error {
	for {
		err := call.Apply(change, false, act)
		slow, ok := errors.AsType[*SlowWork](err)
		if !ok {
			return err
		}
		slow.Do()
	}
}

func noAct() error { return nil }

func (d *desk) begin(r *Recorder, turn string, quota int64) *CallRecorder {
	must(d, r.Begin(turn, quota))
	return r.Call()
}

// remove deletes a new file of the given size as a turn of its own.
func (d *desk) remove(r *Recorder, turn string, quota int64, size int) (notices []string, err error) {
	path, call := d.file(turn, size), d.begin(r, strings.ReplaceAll(turn, "/", " "), quota)
	err = apply(call, Change{Op: OpRemove, Path: path}, func() error { return os.Remove(path) })
	summary, endErr := call.End()
	return summary.Notices, errors.Join(err, endErr)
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
	r := d.recorder()
	must(t, apply(r.Call(), Change{Op: OpRemove, Path: d.file("before begin", 1)}, noAct))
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
	call := d.begin(d.recorder(), "turn", 1<<30)
	for _, change := range []Change{
		{Op: OpRemove, Path: deleted},
		{Op: OpWrite, Path: written},
		{Op: OpWrite, Path: written},
		{Op: OpMeta, Path: moved},
		{Op: OpRename, Path: moved, Dest: moved + "2"},
	} {
		must(t, apply(call, change, noAct))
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
	call := d.begin(d.recorder(), "turn", 1<<30)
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
		{OpRemove, "node_modules/m", 1, -1},
		{OpCreate, ".git/a", -1, 1},
		{OpCreate, ".git/b", -1, 1},
	} {
		path := filepath.Join(d.work, c.name)
		if c.size >= 0 {
			d.file(c.name, c.size)
		}
		must(t, apply(call, Change{Op: c.op, Path: path}, noAct))
		if d.file(c.name, max(c.then, 0)); c.then < 0 {
			must(t, os.Remove(path))
		}
	}
	got, err := call.End()
	must(t, err)
	want := Summary{Created: 1, Modified: 2, Deleted: 2, Kinds: []ChangeKind{Deleted, Modified, Created, Deleted, Modified}}
	for _, name := range []string{"deleted", "edited", "created", "node_modules/m", ".git"} {
		want.Paths = append(want.Paths, d.work+"/"+name)
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestTheQuotaBoundsOldTurns(t *testing.T) {
	const quota = 1 << 20
	d := newDesk(t)
	idle, r := d.recorder(), d.recorder()
	step := func(r *Recorder, turn string, size int, evicts bool, want ...string) {
		t.Helper()
		notices, err := d.remove(r, turn, quota, size)
		must(t, err)
		if got := d.turns(); !reflect.DeepEqual(got, want) || evicts != (len(notices) == 1) {
			t.Fatalf("after %s the journal holds %q, want %q; notices: %q", turn, got, want, notices)
		}
	}
	step(idle, "idle", 2*quota, false, "idle")
	step(r, "notes", 1, false, "idle", "notes")
	step(r, "a", quota*2/5, false, "idle", "notes", "a")
	step(r, "node_modules/b", quota*2/5, false, "idle", "notes", "a", "node_modules b")
	step(r, "c", quota*2/5, true, "idle", "notes", "a", "c")
	step(r, "d", quota*2/5, true, "idle", "notes", "c", "d")
	step(r, "huge", quota+1, false, "idle", "notes", "c", "d", "huge")
	step(r, "e", 1, true, "idle", "notes", "c", "d", "e")
	if got := Evicted(d.journal); !reflect.DeepEqual(got, []string{"node_modules b", "a", "huge"}) {
		t.Errorf("evicted %q", got)
	}
}

func TestSweep(t *testing.T) {
	const day = 24 * time.Hour
	desks := []*desk{newDesk(t), newDesk(t)}
	for i, age := range []time.Duration{40 * day, 20 * day, 10 * day, 5 * day, 0} {
		d := desks[i%2]
		r := d.recorder()
		_, err := d.remove(r, fmt.Sprint(i), 1<<30, 1<<20)
		must(t, errors.Join(err, r.Begin("", 0)))
		logs, _ := filepath.Glob(d.journal + "/*/log")
		must(t, os.Chtimes(logs[len(logs)-1], time.Time{}, time.Now().Add(-age)))
	}
	for _, c := range []struct {
		size int64
		want string
	}{{1 << 30, "[2 4] [1 3]"}, {3<<20 + 100<<10, "[2 4] [3]"}, {0, "[4] []"}} {
		Sweep([]string{desks[0].journal, desks[1].journal}, time.Now().Add(-30*day), c.size)
		if got := fmt.Sprint(desks[0].turns(), desks[1].turns()); got != c.want {
			t.Errorf("within %d bytes: got %s, want %s", c.size, got, c.want)
		}
	}
}

// The copy is made by whoever gets to it first, while other changes go ahead.
func TestALargeFileIsCopiedOnceAndWithoutTheLock(t *testing.T) {
	d := newDesk(t)
	large, call := d.file("large", smallFile+1), d.begin(d.recorder(), "turn", 1<<30)
	write := Change{Op: OpWrite, Path: large}
	late, ok := errors.AsType[*SlowWork](call.Apply(write, false, noAct))
	if !ok {
		t.Fatal("a large file was copied with the lock held")
	}
	must(t, call.Apply(Change{Op: OpWrite, Path: d.file("small", smallFile)}, false, noAct))
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			if err := apply(call, write, func() error { return os.WriteFile(large, []byte("new"), 0) }); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	late.Do()
	kept, _ := filepath.Glob(d.journal + "/*/1")
	if info, err := os.Stat(kept[0]); err != nil || info.Size() != smallFile+1 {
		t.Errorf("kept %v, %v", info, err)
	}
}

func TestRecordersShareAJournal(t *testing.T) {
	const recorders, turns = 6, 10
	d := newDesk(t)
	var group sync.WaitGroup
	for i := range recorders {
		group.Go(func() {
			r := d.recorder()
			for j := range turns {
				if _, err := d.remove(r, fmt.Sprint(i, "-", j), 1<<30, 100); err != nil {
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
			call := d.begin(d.recorder(), "turn", 1<<40)
			for _, path := range paths {
				must(b, apply(call, Change{Op: op, Path: path}, noAct))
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

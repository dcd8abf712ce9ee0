package journal

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// smallFile is the size of the largest file that is copied with the mutex held, and always kept whole.
const smallFile = 1 << 20

// original is a file as the turn found it. Its bytes are kept only once they are about to be lost.
type original struct {
	state  State
	unseen uint64 // how many of its names the turn has not touched
	// kept is set while the bytes are in the store, where they take size.
	kept bool
	size int64
	// overwritten is set once the inode may hold other bytes.
	overwritten bool
	// busy is not nil while the bytes are being copied, and closes after that.
	busy chan struct{}
	// failure is why the last copy failed, until the change that needed it has been told.
	failure error
}

// atRisk returns the original whose bytes the file still holds, or nil.
func (w *turnWriter) atRisk(now State) *original {
	if o := w.originals[now.Inode]; now.Kind == File && o != nil && !o.overwritten {
		return o
	}
	return nil
}

// keep stores the file at path if it still holds bytes that the turn found, or that a patch needs.
func (w *turnWriter) keep(path string, now State, unlinking bool) (linked bool, err error) {
	if err := w.detachPatch(path, now); err != nil {
		return false, err
	}
	o := w.atRisk(now)
	if o == nil || o.kept {
		return false, nil
	}
	if err := w.create(); err != nil {
		return false, err
	}
	now.Content = o.state.Content
	dir, name, err := w.tree.At(path)
	switch {
	case err != nil:
	case o.busy == nil && unlinking && probeWriters(dir, name) == nil && w.store.link(dir, name, now):
		linked = true
	case now.Size <= smallFile:
		_, err = w.store.Keep(w.tree, path, now, false)
	default:
		return false, w.slowly(o, path, now, func(source *os.File) error { return w.store.copy(source, now) })
	}
	if err == nil {
		w.setKept(o, now.onDisk)
	}
	return linked, err
}

// detachPatch keeps an original whole again, if its patch needs the file at path, which is about to change or move.
func (w *turnWriter) detachPatch(path string, now State) error {
	o := w.bases[now.Inode]
	if o == nil || now.Kind != File {
		return nil
	}
	return w.slowly(o, path, now, func(base *os.File) error {
		err := w.store.checkRoom(o.state.onDisk)
		if err == nil {
			err = w.store.unpatch(o.state.Content, base)
		}
		if err == nil || errors.Is(err, errWrongBase) { // the user has changed the file, so undo would leave it anyway
			_ = unix.Unlinkat(w.store.fd, o.state.Content.patchName(), 0)
			w.recorder.mutex.Lock()
			defer w.recorder.mutex.Unlock()
			delete(w.bases, now.Inode)
			return nil
		}
		return err
	})
}

// slowly returns the [SlowWork] that keeps an original whole from the file at path, or the error with which that ended.
func (w *turnWriter) slowly(o *original, path string, now State, keep func(*os.File) error) error {
	if busy := o.busy; busy != nil {
		return &SlowWork{func() { <-busy }}
	}
	if err := o.failure; err != nil {
		o.failure = nil
		return err
	}
	r := w.recorder
	return &SlowWork{func() {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		if w.closed || o.busy != nil || w.bases[now.Inode] != o && (o.kept || o.overwritten) {
			return // another thread got there first
		}
		again, err := w.tree.Look(path)
		if w.tree.Forget(); err != nil || again.Inode != now.Inode {
			return
		}
		if o.failure = w.unlocked(o, path, keep); o.failure == nil {
			w.setKept(o, o.state.onDisk)
		}
	}}
}

// unlocked opens the file at path, and lets go of the mutex while work uses it. Changes to the file wait meanwhile.
func (w *turnWriter) unlocked(o *original, path string, work func(*os.File) error) error {
	dir, name, err := w.tree.At(path)
	if err != nil {
		return err
	}
	file, err := openOwn(dir, name)
	if w.tree.Forget(); err != nil {
		return err
	}
	defer file.Close()
	r := w.recorder
	o.busy = make(chan struct{})
	w.copies++
	r.mutex.Unlock()
	err = work(file)
	r.mutex.Lock()
	w.copies--
	close(o.busy)
	o.busy = nil
	return err
}

func (w *turnWriter) setKept(o *original, size int64) {
	w.stored += size - o.size
	o.kept, o.size = true, size
}

// drop removes an original from the store, because the file in the tree still holds its bytes.
func (w *turnWriter) drop(o *original) {
	if unix.Unlinkat(w.store.fd, o.state.Content.name(), 0) == nil {
		w.setKept(o, 0)
		o.kept, o.overwritten = false, false
	}
}

// shrink cuts what is kept of each path down to what differs from the file as the commands left it.
// Undo restores a file only while it is as they left it, so that is all that it needs.
func (w *turnWriter) shrink() {
	paths := w.finished
	w.finished = nil
	for _, t := range paths {
		before, after := t.Before, t.After
		if len(t.users) > 0 || before.Kind != File || after.Kind != File || before.Shared() || after.Shared() {
			continue
		}
		o := w.originals[before.Inode]
		if o == nil || !o.kept || o.busy != nil || o.state.Content != before.Content || w.bases[after.Inode] != nil || w.takenOver() {
			continue
		}
		// SQLite will move what the turn wrote to the -wal file into the database, which a patch would not survive.
		if wal := w.paths[t.Path+"-wal"]; wal != nil && wal.Changed() && wal.After.Size > 0 {
			continue
		}
		switch sparse := before.onDisk < before.Size/2; {
		case before.Content == after.Content && before.Inode == after.Inode:
			w.drop(o)
		case before.Size > smallFile && !sparse && !isIndex(t.Path):
			w.bases[after.Inode] = o
			var size int64
			err := w.unlocked(o, t.Path, func(base *os.File) (err error) {
				size, err = w.store.reduceToPatch(before, after, base)
				return err
			})
			if err == nil {
				w.setKept(o, size)
				o.overwritten = true // if it was kept as a link, its inode is free now
			} else {
				delete(w.bases, after.Inode)
			}
		}
	}
}

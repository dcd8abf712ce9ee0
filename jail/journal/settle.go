package journal

import (
	"slices"
	"strings"
	"time"
)

// settle logs the state in which the paths are left, and the position of the repositories among them.
func (w *turnWriter) settle(paths []*tracked) error {
	if len(paths) == 0 {
		return nil
	}
	slices.SortFunc(paths, func(a, b *tracked) int { return strings.Compare(a.Path, b.Path) })
	gitDirs := NewGitDirs(func(path string) bool {
		state, err := w.tree.Look(path)
		return err == nil && state.Kind != Absent
	})
	moved := map[string]bool{}
	var gone string // the last path found absent, beneath which nothing needs a look
	for _, t := range slices.Compact(paths) {
		if gone != "" && strings.HasPrefix(t.Path, gone) {
			t.After = State{Kind: Absent}
		} else if t.After = w.outcome(t); t.After.Kind == Absent {
			gone = t.Path + "/"
		}
		if t.unlogged {
			if t.After.Kind == Absent { // it came and went
				delete(w.paths, t.Path)
				continue
			}
			t.unlogged = false
			w.log.add(record{verb: verbBefore, subject: t.Path, state: t.Before})
		}
		t.fresh = false // from here on, someone else may put a file there
		w.noteName(t, t.After)
		w.log.add(record{verb: verbAfter, subject: t.Path, state: t.After})
		if t.held {
			w.log.add(record{verb: verbHold, subject: t.Path})
		}
		if IsPosition(t.Path) {
			moved[gitDirs.Of(t.Path)] = true
		}
	}
	delete(moved, "")
	for dir := range moved {
		w.log.add(record{verb: verbGit, subject: dir, number: w.tree.Position(dir)})
	}
	// The log counts against the quota, but is never refused.
	_ = w.charge(max(0, w.log.size+int64(len(w.log.pending))-w.logCharged))
	w.logCharged = max(w.logCharged, w.log.size+int64(len(w.log.pending)))
	defer w.beat() // the kernel's own time for the write may lag behind the changes
	return w.log.flush()
}

// outcome returns the present state of a path, with a file's content numbered and summed.
func (w *turnWriter) outcome(t *tracked) State {
	now, resetMode, err := w.tree.lookForced(t.Path)
	defer resetMode()
	if err != nil {
		return State{Kind: Unknown, Ctime: time.Now().UnixNano()}
	}
	if now.Kind != File {
		return now
	}
	now.Sum = w.tree.Sum(t.Path, now)
	o := w.originals[now.Inode]
	switch {
	case o != nil && !o.overwritten && o.state.Size == now.Size:
		now.Content = o.state.Content
		if o.linked && w.store.detach(now.Content) == nil { // its removal failed
			o.linked = false
		}
	case w.sameBytes(t, now):
		now.Content = t.Before.Content
	default:
		now.Content = w.newContent()
	}
	return now
}

// sameBytes reports whether a file that may have been written holds what it held before the turn.
func (w *turnWriter) sameBytes(t *tracked, now State) bool {
	if t.Before.Kind != File || !MayEqual(t.Path, t.Before, now) {
		return false
	}
	if now.Sum != 0 {
		if before := w.store.Sum(t.Path, t.Before); before != 0 {
			return before == now.Sum
		}
	}
	return now.Untouched(t.Before)
}

// noteName remembers a path as one of a file's several names.
func (w *turnWriter) noteName(t *tracked, state State) {
	if state.Shared() && t.noted != state.Inode {
		t.noted = state.Inode
		w.names[state.Inode] = append(w.names[state.Inode], t)
	}
}

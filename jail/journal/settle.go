package journal

import (
	"slices"
	"strings"
	"time"
)

// settle logs the state in which the paths are left, and the position of the repositories among them.
func (d *draft) settle(paths []*tracked) error {
	if len(paths) == 0 {
		return nil
	}
	slices.SortFunc(paths, func(a, b *tracked) int { return strings.Compare(a.Path, b.Path) })
	gitDirs := NewGitDirs(func(path string) bool {
		state, err := d.tree.Look(path)
		return err == nil && state.Kind != Absent
	})
	moved := map[string]bool{}
	var gone string // the last path found absent, beneath which nothing needs a look
	for _, t := range slices.Compact(paths) {
		if gone != "" && strings.HasPrefix(t.Path, gone) {
			t.After = State{Kind: Absent}
		} else if t.After = d.outcome(t); t.After.Kind == Absent {
			gone = t.Path + "/"
		}
		if t.unlogged {
			if t.After.Kind == Absent { // it came and went
				delete(d.paths, t.Path)
				continue
			}
			t.unlogged = false
			d.log.add(record{verb: verbBefore, subject: t.Path, state: t.Before})
		}
		t.fresh = false // from here on, someone else may put a file there
		d.noteName(t, t.After)
		d.log.add(record{verb: verbAfter, subject: t.Path, state: t.After})
		if t.held {
			d.log.add(record{verb: verbHold, subject: t.Path})
		}
		if IsPosition(t.Path) {
			moved[gitDirs.Of(t.Path)] = true
		}
	}
	delete(moved, "")
	for dir := range moved {
		d.log.add(record{verb: verbGit, subject: dir, number: d.tree.Position(dir)})
	}
	// The log counts against the quota, but is never refused.
	_ = d.charge(max(0, d.log.size+int64(len(d.log.pending))-d.logCharged))
	d.logCharged = max(d.logCharged, d.log.size+int64(len(d.log.pending)))
	defer d.beat() // the kernel's own time for the write may lag behind the changes
	return d.log.flush()
}

// outcome returns the present state of a path, with a file's content numbered and summed.
func (d *draft) outcome(t *tracked) State {
	now, lower, err := d.tree.pry(t.Path)
	defer lower()
	if err != nil {
		return State{Kind: Unknown, Ctime: time.Now().UnixNano()}
	}
	if now.Kind != File {
		return now
	}
	now.Sum = d.tree.Sum(t.Path, now)
	o := d.originals[now.Inode]
	switch {
	case o != nil && !o.spoiled && o.state.Size == now.Size:
		now.Content = o.state.Content
		if o.linked && d.shelf.detach(now.Content) == nil { // its removal failed
			o.linked = false
		}
	case d.sameBytes(t, now):
		now.Content = t.Before.Content
	default:
		now.Content = d.newContent()
	}
	return now
}

// sameBytes reports whether a file that may have been written holds what it held before the turn.
func (d *draft) sameBytes(t *tracked, now State) bool {
	if t.Before.Kind != File || !MayEqual(t.Path, t.Before, now) {
		return false
	}
	if now.Sum != 0 {
		if before := d.shelf.Sum(t.Path, t.Before); before != 0 {
			return before == now.Sum
		}
	}
	return now.Untouched(t.Before)
}

// noteName remembers a path as one of a file's several names.
func (d *draft) noteName(t *tracked, state State) {
	if state.Shared() && t.noted != state.Inode {
		t.noted = state.Inode
		d.names[state.Inode] = append(d.names[state.Inode], t)
	}
}

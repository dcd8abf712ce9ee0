package journal

import (
	"errors"
	"slices"
	"strings"
)

// A renamed file loses nothing, so undo can move it back. But the user may edit or delete it first,
// so each command's renames also keep copies, as far as these budgets go.
const (
	renameCopyFiles = 256
	renameCopyBytes = 16 << 20
)

// Call records the changes of one command.
type Call struct {
	recorder *Recorder
	// epoch counts the calls of Begin that came before the command.
	epoch int
	// found holds the state of each path when the command first touched it.
	found map[string]fingerprint
	// using lists the paths that have the command among their users.
	using []*tracked

	copiedFiles, copiedBytes int64
}

// Before keeps what the change would lose. An error means that it could not.
// The change may still fail, or be refused, afterwards.
func (c *Call) Before(change Change) error { return c.record(change, false) }

// Irreversible notes that the change goes ahead although Before failed.
func (c *Call) Irreversible(change Change) { _ = c.record(change, true) }

// record logs the paths of a change and keeps the bytes that it would lose. If the change goes
// ahead regardless, they count as lost even if they cannot be kept.
func (c *Call) record(change Change, regardless bool) error {
	r := c.recorder
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !r.begun {
		return nil
	}
	if w := r.writer; w != nil && change.Dest == "" && len(w.log.pending) == 0 && c.ownWork(w, change) {
		return nil
	}
	defer r.tree.Forget()
	w, err := r.open()
	if err != nil {
		return err
	}
	if c.found == nil {
		c.found = map[string]fingerprint{}
		r.running++
	}
	switch change.Op {
	case OpWrite, OpRemove:
		err = c.lose(w, change.Path, change.Op == OpRemove, regardless)
	case OpRename:
		err = errors.Join(c.lose(w, change.Dest, true, regardless), c.move(w, change.Path, change.Dest))
	case OpSwap:
		err = errors.Join(c.move(w, change.Path, change.Dest), c.move(w, change.Dest, change.Path))
	case OpLink:
		_, err = c.carry(w, change.Path, change.Dest)
	case OpMeta:
		var now State
		_, now, err = c.touch(w, change.Path)
		w.noteShared(change.Path, now)
	default:
		_, _, err = c.touch(w, change.Path)
	}
	return errors.Join(err, w.log.flush())
}

// ownWork deals with the commonest changes, which cost no system call: those to a file that this
// command made, and new names in a folder that it made. The log hears of such a name only when the
// command ends. Should the recorder die first, undo finds it by walking the folder.
func (c *Call) ownWork(w *turnWriter, change Change) bool {
	made := func(t *tracked) bool { return t != nil && t.fresh && slices.Contains(t.users, c) }
	if t := w.paths[change.Path]; t != nil || change.Op != OpCreate {
		return made(t)
	}
	if !made(w.paths[change.Path[:strings.LastIndexByte(change.Path, '/')]]) {
		return false
	}
	absent := State{Kind: Absent}
	t := &tracked{Entry: Entry{change.Path, absent, absent}, fresh: true, unlogged: true}
	w.paths[t.Path] = t
	c.join(t, absent)
	return true
}

// touch makes the command a user of path and of the file's other known names, and returns the present state.
func (c *Call) touch(w *turnWriter, path string) (*tracked, State, error) {
	now, err := w.tree.Look(path)
	if err != nil {
		return nil, now, err
	}
	t := w.paths[path]
	if t != nil && slices.Contains(t.users, c) {
		return t, now, nil
	}
	t = w.track(path, now)
	c.join(t, now)
	if now.Shared() {
		for _, other := range w.names[now.Inode] {
			if slices.Contains(other.users, c) {
				continue
			}
			state, resetMode, err := w.tree.lookForced(other.Path)
			if err == nil && state.Inode == now.Inode {
				c.join(w.track(other.Path, state), state)
			}
			resetMode()
		}
	}
	return t, now, nil
}

// join makes the command a user of a path, which is in the given state.
func (c *Call) join(t *tracked, now State) {
	t.users = append(t.users, c)
	c.using = append(c.using, t)
	if _, ok := c.found[t.Path]; !ok {
		c.found[t.Path] = fingerprintOf(now)
	}
}

// lose keeps the file at path, which is about to be written to or, if unlinking, to lose that name.
func (c *Call) lose(w *turnWriter, path string, unlinking, regardless bool) error {
	_, now, err := c.touch(w, path)
	if err != nil {
		return err
	}
	if !unlinking {
		w.noteShared(path, now)
	}
	o, err := w.keep(path, now, unlinking)
	if o != nil && (err == nil || regardless) {
		// A removal spoils only an inode that it frees, since its number may be used again.
		o.overwritten = !unlinking || !o.linked && now.Links == 1
	}
	return err
}

// carry touches two paths, of which to is about to hold what from does, and returns the state of that.
func (c *Call) carry(w *turnWriter, from, to string) (State, error) {
	source, now, err := c.touch(w, from)
	if err != nil {
		return now, err
	}
	dest, _, err := c.touch(w, to)
	if err == nil {
		dest.fresh = dest.fresh && source.fresh
	}
	return now, err
}

// move touches all that is about to move from one path to another.
func (c *Call) move(w *turnWriter, from, to string) error {
	now, err := c.carry(w, from, to)
	if err != nil {
		return err
	}
	switch now.Kind {
	case File:
		if c.copiedFiles < renameCopyFiles && c.copiedBytes+now.onDisk <= min(renameCopyBytes, w.quota/16) {
			if o, _ := w.keep(from, now, false); o != nil {
				c.copiedFiles++
				c.copiedBytes += now.onDisk
			}
		}
	case Folder:
		return c.moveContents(w, from, to)
	}
	return nil
}

func (c *Call) moveContents(w *turnWriter, from, to string) error {
	defer w.tree.makeReadable(from)()
	defer w.tree.makeReadable(to)()
	names, err := w.tree.List(from)
	for _, name := range names {
		if failure := c.move(w, from+"/"+name, to+"/"+name); err == nil {
			err = failure
		}
	}
	return err
}

// End notes the state in which the command left what it changed.
func (c *Call) End() (Summary, error) {
	r := c.recorder
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer r.tree.Forget()
	var err error
	var done []*tracked
	w := r.current()
	if w != nil {
		for _, t := range c.using {
			if i := slices.Index(t.users, c); i >= 0 && w.paths[t.Path] == t {
				if t.users = slices.Delete(t.users, i, i+1); len(t.users) == 0 {
					done = append(done, t)
				}
			}
		}
		if c.epoch != r.epoch {
			done = append(done, w.held...)
		}
		err = w.settle(done)
	}
	if c.found == nil {
		return Summary{}, err
	}
	r.running--
	summary := summarize(r.tree, c.found, done)
	c.found, c.using = nil, nil
	return summary, err
}

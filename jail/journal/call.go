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
	found map[string]glimpse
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
	if d := r.draft; d != nil && change.Dest == "" && len(d.log.pending) == 0 && c.ownWork(d, change) {
		return nil
	}
	defer r.tree.Forget()
	d, err := r.open()
	if err != nil {
		return err
	}
	if c.found == nil {
		c.found = map[string]glimpse{}
		r.running++
	}
	switch change.Op {
	case OpWrite, OpRemove:
		err = c.lose(d, change.Path, change.Op == OpRemove, regardless)
	case OpRename:
		err = errors.Join(c.lose(d, change.Dest, true, regardless), c.move(d, change.Path, change.Dest))
	case OpSwap:
		err = errors.Join(c.move(d, change.Path, change.Dest), c.move(d, change.Dest, change.Path))
	case OpLink:
		_, err = c.carry(d, change.Path, change.Dest)
	case OpMeta:
		var now State
		_, now, err = c.touch(d, change.Path)
		d.noteShared(change.Path, now)
	default:
		_, _, err = c.touch(d, change.Path)
	}
	return errors.Join(err, d.log.flush())
}

// ownWork deals with the commonest changes, which cost no system call: those to a file that this
// command made, and new names in a folder that it made. The log hears of such a name only when the
// command ends. Should the recorder die first, undo finds it by walking the folder.
func (c *Call) ownWork(d *draft, change Change) bool {
	made := func(t *tracked) bool { return t != nil && t.fresh && slices.Contains(t.users, c) }
	if t := d.paths[change.Path]; t != nil || change.Op != OpCreate {
		return made(t)
	}
	if !made(d.paths[change.Path[:strings.LastIndexByte(change.Path, '/')]]) {
		return false
	}
	absent := State{Kind: Absent}
	t := &tracked{Entry: Entry{change.Path, absent, absent}, fresh: true, unlogged: true}
	d.paths[t.Path] = t
	c.join(t, absent)
	return true
}

// touch makes the command a user of path and of the file's other known names, and returns the present state.
func (c *Call) touch(d *draft, path string) (*tracked, State, error) {
	now, err := d.tree.Look(path)
	if err != nil {
		return nil, now, err
	}
	t := d.paths[path]
	if t != nil && slices.Contains(t.users, c) {
		return t, now, nil
	}
	t = d.track(path, now)
	c.join(t, now)
	if now.Shared() {
		for _, other := range d.names[now.Inode] {
			if slices.Contains(other.users, c) {
				continue
			}
			state, lower, err := d.tree.pry(other.Path)
			if err == nil && state.Inode == now.Inode {
				c.join(d.track(other.Path, state), state)
			}
			lower()
		}
	}
	return t, now, nil
}

// join makes the command a user of a path, which is in the given state.
func (c *Call) join(t *tracked, now State) {
	t.users = append(t.users, c)
	c.using = append(c.using, t)
	if _, ok := c.found[t.Path]; !ok {
		c.found[t.Path] = glimpseOf(now)
	}
}

// lose keeps the file at path, which is about to be written to or, if doomed, to lose that name.
func (c *Call) lose(d *draft, path string, doomed, regardless bool) error {
	_, now, err := c.touch(d, path)
	if err != nil {
		return err
	}
	if !doomed {
		d.noteShared(path, now)
	}
	o, err := d.keep(path, now, doomed)
	if o != nil && (err == nil || regardless) {
		// A removal spoils only an inode that it frees, since its number may be used again.
		o.spoiled = !doomed || !o.linked && now.Links == 1
	}
	return err
}

// carry touches two paths, of which to is about to hold what from does, and returns the state of that.
func (c *Call) carry(d *draft, from, to string) (State, error) {
	source, now, err := c.touch(d, from)
	if err != nil {
		return now, err
	}
	dest, _, err := c.touch(d, to)
	if err == nil {
		dest.fresh = dest.fresh && source.fresh
	}
	return now, err
}

// move touches all that is about to move from one path to another.
func (c *Call) move(d *draft, from, to string) error {
	now, err := c.carry(d, from, to)
	if err != nil {
		return err
	}
	switch now.Kind {
	case File:
		if c.copiedFiles < renameCopyFiles && c.copiedBytes+now.onDisk <= min(renameCopyBytes, d.quota/16) {
			if o, _ := d.keep(from, now, false); o != nil {
				c.copiedFiles++
				c.copiedBytes += now.onDisk
			}
		}
	case Folder:
		return c.moveContents(d, from, to)
	}
	return nil
}

func (c *Call) moveContents(d *draft, from, to string) error {
	defer d.tree.lift(from)()
	defer d.tree.lift(to)()
	names, err := d.tree.List(from)
	for _, name := range names {
		if failure := c.move(d, from+"/"+name, to+"/"+name); err == nil {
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
	d := r.current()
	if d != nil {
		for _, t := range c.using {
			if i := slices.Index(t.users, c); i >= 0 && d.paths[t.Path] == t {
				if t.users = slices.Delete(t.users, i, i+1); len(t.users) == 0 {
					done = append(done, t)
				}
			}
		}
		if c.epoch != r.epoch {
			done = append(done, d.held...)
		}
		err = d.settle(done)
	}
	if c.found == nil {
		return Summary{}, err
	}
	r.running--
	summary := summarize(r.tree, c.found, done)
	c.found, c.using = nil, nil
	return summary, err
}

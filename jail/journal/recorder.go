// Package journal keeps what a jailed command is about to change, so that it can be taken back.
//
// A turn is a set of paths, each with the state in which the turn first found it and the state in
// which it last left it. The first is logged before the change happens, and a file's bytes are kept
// once, just before they would be lost. A [Recorder] writes turns; [Last] and [Load] read them.
package journal

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// Op is a kind of change.
type Op uint8

// The changes that the supervisor announces.
const (
	OpCreate Op = iota + 1 // Path, which does not exist, becomes a file, folder, link, FIFO or socket
	OpWrite                // the existing file Path is opened for writing, or truncated
	OpRemove               // Path is unlinked, or removed as an empty folder
	OpRename               // Path moves to Dest, replacing what is there
	OpSwap                 // Path and Dest change places
	OpLink                 // Dest becomes a hard link to Path
	OpMeta                 // the mode, owner, times or attributes of Path change
)

// Change is a change that is about to happen. Its paths are absolute and free of symbolic links.
type Change struct {
	Op         Op
	Path, Dest string
}

// heartbeat is how often a recorder shows that it is alive while commands can still change a turn.
const heartbeat = 200 * time.Millisecond

// Recorder writes the journal. It is safe for concurrent use.
type Recorder struct {
	dir string

	mutex sync.Mutex
	tree  *Tree
	begun bool
	name  string
	quota int64
	epoch int
	// writer is nil until the turn's first change.
	writer *turnWriter
	// running counts the commands that have changed something and not ended.
	running int
	beating bool
}

// NewRecorder returns a recorder for the journal in the folder dir. It reaches
// every path, dir included, relative to root, a descriptor of the host's "/".
func NewRecorder(root int, dir string) *Recorder { return &Recorder{dir: dir, tree: NewTree(root)} }

// Begin files the changes that follow under the named turn. openForWriting lists the files that
// running commands can still write to without announcing it: they are kept now, unless the name is
// empty. With the name of the current turn, Begin only brings that turn's record up to date.
func (r *Recorder) Begin(turn string, quota int64, openForWriting []string) error {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	defer r.tree.Forget()
	var err error
	if w := r.current(); w != nil {
		unsettled := slices.DeleteFunc(slices.Collect(maps.Values(w.paths)), func(t *tracked) bool {
			return len(t.users) == 0 && !t.held
		})
		for _, t := range unsettled {
			t.users, t.held = nil, false
		}
		w.held, w.quota = nil, quota
		err = w.settle(unsettled)
		if turn != r.name {
			w.close()
			r.writer = nil
		}
	}
	r.begun, r.name, r.quota = true, turn, quota
	r.epoch++
	if turn == "" || len(openForWriting) == 0 {
		return err
	}
	return errors.Join(err, r.hold(openForWriting))
}

// hold keeps files that are open for writing. No write to them can be refused any more, so one
// that cannot be kept is not an error: undo names it.
func (r *Recorder) hold(paths []string) error {
	w, err := r.open()
	if err != nil {
		return err
	}
	for _, path := range paths {
		now, err := r.tree.Look(path)
		if err != nil || now.Kind != File {
			continue
		}
		t := w.paths[path]
		if t == nil {
			t = w.track(path, now)
			w.log.add(record{verb: verbAfter, subject: path, state: t.Before})
		}
		if !t.held {
			t.held = true
			w.held = append(w.held, t)
			w.log.add(record{verb: verbHold, subject: path})
		}
		if o, _ := w.keep(path, now, false); o != nil {
			o.overwritten = true
		}
	}
	return w.log.flush()
}

// Call starts the record of one command.
func (r *Recorder) Call() *Call {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return &Call{recorder: r, epoch: r.epoch}
}

// current returns the writer of the turn, or nil if it has none that may still be written.
func (r *Recorder) current() *turnWriter {
	if r.writer != nil && r.writer.takenOver() {
		r.writer.close()
		r.writer = nil
	}
	return r.writer
}

// open returns the writer of the turn, which it starts if need be.
func (r *Recorder) open() (_ *turnWriter, err error) {
	if r.current() == nil {
		if r.writer, err = newTurnWriter(r.tree, r.dir, r.name, r.quota); err != nil {
			return nil, err
		}
	}
	if !r.beating {
		r.beating = true
		time.AfterFunc(heartbeat, r.beat)
	}
	return r.writer, nil
}

func (r *Recorder) beat() {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.beating = r.writer != nil && (r.running > 0 || len(r.writer.held) > 0); r.beating {
		r.writer.beat()
		time.AfterFunc(heartbeat, r.beat)
	}
}

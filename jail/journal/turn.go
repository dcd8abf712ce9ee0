package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Phase says which of its two sides a turn's paths are on.
type Phase string

// The phases. A turn that stays in Undoing or Redoing was interrupted.
const (
	Done    Phase = "done"
	Undoing Phase = "undoing"
	Undone  Phase = "undone"
	Redoing Phase = "redoing"
)

// crashMargin is how long after its recorder's last heartbeat a change may still be a turn's own.
const crashMargin = 3 * heartbeat

// Turn is a turn as its log tells it.
type Turn struct {
	// Name is what [Recorder.Begin] was given, and Dir the turn's folder.
	Name, Dir string
	// Entries is sorted by path, so a folder comes before what is in it.
	Entries []*Entry
	// Positions holds, for each git directory whose refs the turn touched, the [Tree.Position] in
	// which it was left. It is 0 while they are being restored.
	Positions map[string]uint64
	// Modes holds the true modes of the folders that an unfinished restore has opened up.
	Modes map[string]uint32
	Phase Phase
	// Running is set while a command that has changed the turn has not ended.
	Running bool
	// Shared holds the first contents of the files that the turn changed without touching all their names.
	Shared map[Content]bool
	// Ended is when the recorder last wrote to the turn, in nanoseconds since 1970; 0 once a restore has.
	Ended int64

	phaseTime uint64
	logSize   int64
}

// Changed reports whether the turn changed anything.
func (t *Turn) Changed() bool { return slices.ContainsFunc(t.Entries, (*Entry).Changed) }

// Started returns the time of the turn's first change.
func (t *Turn) Started() time.Time {
	serial, _ := strconv.ParseInt(strings.TrimPrefix(filepath.Base(t.Dir), turnPrefix), 10, 64)
	return time.Unix(0, serial)
}

// Last returns the turn of the journal at dir that an undo, or a redo, applies to; nil if there is none.
// For an undo that is the newest that changed anything and is not undone. For a redo it is the one
// that was undone last, unless another has changed something since.
func Last(dir string, redo bool) (*Turn, error) {
	names, err := listAt(unix.AT_FDCWD, dir+"/.")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the undo journal in %s: %w", dir, err)
	}
	var undone *Turn
	for _, name := range slices.Backward(turnNames(names)) {
		turn, err := Load(filepath.Join(dir, name))
		switch {
		case errors.Is(err, fs.ErrNotExist): // evicted just now
		case err != nil:
			return nil, err
		case turn.Phase == Undoing || turn.Phase == Redoing:
			return turn, nil
		case turn.Phase == Undone:
			if redo && (undone == nil || turn.phaseTime > undone.phaseTime) {
				undone = turn
			}
		case turn.Changed() && redo:
			return undone, nil
		case turn.Changed():
			return turn, nil
		}
	}
	return undone, nil
}

// Load reads the turn in the folder dir.
func Load(dir string) (*Turn, error) {
	log, err := os.Open(filepath.Join(dir, logName))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	probe := int(log.Fd())
	alive := lock(probe, unix.LOCK_EX|unix.LOCK_NB) != nil
	_ = lock(probe, unix.LOCK_UN)
	return load(dir, log, alive)
}

func load(dir string, log *os.File, alive bool) (*Turn, error) {
	info, err := log.Stat()
	if err != nil {
		return nil, err
	}
	turn, err := parse(log, alive, info.ModTime().UnixNano())
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; remove that folder to go on without its turn", log.Name(), err)
	}
	turn.Dir = dir
	return turn, nil
}

// parser holds what has been read of a log.
type parser struct {
	*Turn
	entries map[string]*Entry
	// waiting holds the paths whose last record leaves them open to change, and the verb of that.
	waiting map[string]string
}

// parse reads a log, which was last written at ended. It ignores a torn last line.
func parse(log io.Reader, alive bool, ended int64) (*Turn, error) {
	turn := &Turn{
		Phase: Done, Ended: ended,
		Positions: map[string]uint64{}, Modes: map[string]uint32{}, Shared: map[Content]bool{},
	}
	p := parser{turn, map[string]*Entry{}, map[string]string{}}
	lines := bufio.NewReader(log)
	for number := 1; ; number++ {
		line, err := lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		var r record
		if err == nil {
			r, err = parseRecord(line[:len(line)-1])
		}
		if err == nil {
			err = p.apply(r, number == 1)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
		turn.logSize += int64(len(line))
	}
	for path, verb := range p.waiting {
		if !alive || verb != verbHold {
			p.entries[path].After = State{Kind: Unknown, Ctime: ended + crashMargin.Nanoseconds()}
			turn.Running = alive
		}
	}
	turn.sort()
	return turn, nil
}

func (t *Turn) sort() {
	slices.SortFunc(t.Entries, func(a, b *Entry) int { return strings.Compare(a.Path, b.Path) })
}

func (p *parser) apply(r record, first bool) error {
	switch {
	case first != (r.verb == verbHeader):
		return errRecord
	case first && r.number != Version:
		return fmt.Errorf("the format has version %d, and this marex reads version %d", r.number, Version)
	case first:
		p.Name = r.subject
		return nil
	case r.verb == verbPhase:
		p.Phase, p.phaseTime, p.Ended = Phase(r.subject), r.number, 0
		if p.Phase == Done || p.Phase == Undone {
			clear(p.Modes)
		} else if p.Phase != Undoing && p.Phase != Redoing {
			return errRecord
		}
		return nil
	case !filepath.IsAbs(r.subject) || filepath.Clean(r.subject) != r.subject:
		return errRecord
	}
	entry := p.entries[r.subject]
	switch {
	case r.verb == verbGit:
		p.Positions[r.subject] = r.number
	case r.verb == verbShared:
		p.Shared[Content(r.number)] = true
	case r.verb == verbMode:
		p.Modes[r.subject] = uint32(r.number)
	case r.verb == verbBefore:
		if entry == nil {
			entry = &Entry{Path: r.subject}
			p.entries[r.subject], p.Entries = entry, append(p.Entries, entry)
		}
		entry.Before, p.waiting[r.subject] = r.state, r.verb
	case entry != nil && r.verb == verbAfter:
		entry.After = r.state
		delete(p.waiting, r.subject)
	case entry != nil && (r.verb == verbTouch || r.verb == verbHold):
		p.waiting[r.subject] = r.verb
	default:
		return errRecord
	}
	return nil
}

package journal

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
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

// Turn is a turn as its log tells it. Neighbours in the journal with the same name are parts of one turn.
type Turn struct {
	// Name is what [Recorder.Begin] was given, and Dir the turn's folder.
	Name, Dir string
	// Entries is sorted by path, so a folder comes before what is in it.
	Entries []*Entry
	// Move is set, and Entries empty, if this part of the turn renamed a large folder.
	Move *Move
	// GitDirs holds the git directories whose refs the turn touched.
	GitDirs map[string]bool
	// Heads holds, for each folder whose HEAD or index the turn touched, the [Tree.Head] with which
	// it was left. It is 0 where that is not known, as while they are being restored.
	Heads map[string]uint64
	// Left holds the paths that an undo has not restored, and is empty unless there has been one.
	Left map[string]bool
	// Modes holds the true modes of the folders that an unfinished restore has opened up.
	Modes map[string]uint32
	Phase Phase
	// Running is set while a command that has changed the turn has not ended.
	Running bool
	// Shared holds the first contents of the files that the turn changed without touching all their names.
	Shared map[Content]bool
	// Ended is when the recorder last wrote to the turn, in nanoseconds since 1970; 0 once a restore has.
	Ended int64
	// UndoneAt is when the turn went from done to undone.
	UndoneAt int64

	logSize int64
}

// Changed reports whether the turn changed anything.
func (t *Turn) Changed() bool {
	return t.Move != nil || slices.ContainsFunc(t.Entries, (*Entry).Changed)
}

// Started returns the time of the turn's first change.
func (t *Turn) Started() time.Time { return startOf(filepath.Base(t.Dir)) }

func startOf(folder string) time.Time {
	serial, _ := strconv.ParseInt(strings.TrimPrefix(folder, turnPrefix), 10, 64)
	return time.Unix(0, serial)
}

// Turns yields the turns of the journal at dir, the newest first. It ends after an error.
func Turns(dir string) iter.Seq2[*Turn, error] {
	return func(yield func(*Turn, error) bool) {
		names, err := listAt(unix.AT_FDCWD, dir+"/.")
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield(nil, fmt.Errorf("read the undo journal in %s: %w", dir, err))
			return
		}
		for _, name := range slices.Backward(turnNames(names)) {
			turn, err := Load(filepath.Join(dir, name))
			if errors.Is(err, fs.ErrNotExist) { // evicted just now
				continue
			}
			if !yield(turn, err) || err != nil {
				return
			}
		}
	}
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
	// moving is the subject of the last move record.
	moving string
}

// parse reads a log, which was last written at ended. It ignores a torn last line.
func parse(log io.Reader, alive bool, ended int64) (*Turn, error) {
	turn := &Turn{
		Phase: Done, Ended: ended,
		GitDirs: map[string]bool{}, Heads: map[string]uint64{}, Left: map[string]bool{}, Modes: map[string]uint32{}, Shared: map[Content]bool{},
	}
	p := parser{Turn: turn, entries: map[string]*Entry{}, waiting: map[string]string{}}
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
	case first && (r.number == 0 || r.number > Version):
		return fmt.Errorf("the format has version %d, and this marex reads versions up to %d", r.number, Version)
	case first:
		p.Name = r.subject
		return nil
	case r.verb == verbPhase:
		return p.enter(Phase(r.subject), int64(r.number))
	case !filepath.IsAbs(r.subject) || filepath.Clean(r.subject) != r.subject:
		return errRecord
	}
	entry := p.entries[r.subject]
	switch {
	case r.verb == verbGit:
		if p.GitDirs[r.subject] = true; r.number != 0 { // version 1 has no head records
			p.Heads[r.subject] = 0
		}
	case r.verb == verbHead:
		p.Heads[r.subject] = r.number
	case r.verb == verbLeft:
		p.Left[r.subject] = true
	case r.verb == verbMove:
		p.moving = r.subject
	case r.verb == verbOnto && p.moving != "":
		if p.Move = nil; r.number != 0 {
			p.Move = &Move{From: p.moving, To: r.subject}
		}
	case entry != nil && r.verb == verbBuilt:
		entry.Built = r.number != 0
	case entry != nil && r.verb == verbLog:
		entry.Log = true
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

// enter moves the turn into a phase at the given time.
func (t *Turn) enter(phase Phase, time int64) error {
	t.Phase, t.Ended = phase, 0
	switch phase {
	case Undoing: // a second try keeps to the paths that the first one left
		return nil
	case Undone:
		t.UndoneAt = cmp.Or(t.UndoneAt, time)
		clear(t.Modes)
	case Done:
		t.UndoneAt = 0
		clear(t.Modes)
	case Redoing:
	default:
		return errRecord
	}
	clear(t.Left)
	return nil
}

package restore

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"marex/approvals"
	"marex/jail/journal"
)

// plan takes the paths of a turn from one of its sides to the other.
type plan struct {
	*batch
	turn *journal.OpenTurn
	// resumed is set if an earlier restore was interrupted, and may have left paths in between.
	resumed bool
	// retry is set if an earlier undo has restored all but some paths.
	retry bool

	steps  []*step // sorted by path
	byPath map[string]*step
	// sums holds the sums of contents that have been taken.
	sums map[journal.Content]uint64
	// sources holds, for a content, a path where it lies now.
	sources map[journal.Content]*step
	repos   []*repo
	// packIndexes holds the indexes of each repository's packs, once they have been read.
	packIndexes map[string][][]byte
	// move is the step that renames a whole folder, in a turn that did.
	move       *step
	builtSince func() bool
}

// step is one path of a plan.
type step struct {
	entry         *journal.Entry
	path          string
	from, to, now journal.State
	verdict       verdict
	// why says why the path is left alone.
	why  string
	repo *repo
	// guessed is set if the turn's recorder died before it saw the path's last state.
	guessed bool
	// taken is set once the step has been carried out ahead of its stage.
	taken bool
	// dropped is set if there was no room to keep the file for a redo.
	dropped bool
	outside bool // of the workspace
	// busy is set if the path is left because a file is open for writing.
	busy bool
	// inSet is set if the path makes sense only with others, and forced if it is restored although it has changed since.
	inSet, forced bool
	// cosmetic is set if the step changes nothing that git would show.
	cosmetic bool
}

type verdict uint8

const (
	arrived verdict = iota // the path is as it should be
	due                    // it is to be changed
	left                   // it is left alone, and named
	spared                 // it is left alone, and the report says so in other words
)

// The reasons for leaving a path alone.
const (
	whyChanged  = "changed since"
	whyNotKept  = "the journal has no copy of it"
	whySpecial  = "a socket or device cannot be made again"
	whyNoFolder = "its folder has become a file or a link"
	whyAdded    = "it holds files that were added since"
	whyTaken    = "the name that it would move to is left alone"
)

func (s *step) leave(why string) { s.verdict, s.why = left, why }

func newPlan(b *batch, turn *journal.OpenTurn) *plan {
	p := &plan{
		batch: b, turn: turn, resumed: isInterrupted(turn.Turn), retry: !b.redo && len(turn.Left) > 0,
		byPath: map[string]*step{}, sums: map[journal.Content]uint64{}, sources: map[journal.Content]*step{},
		packIndexes: map[string][][]byte{},
	}
	p.builtSince = sync.OnceValue(p.searchForBuild)
	return p
}

// decide gives each path its verdict.
func (p *plan) decide() {
	p.judgeMove()
	p.compare()
	if p.Force && !p.redo {
		p.force()
	}
	p.leaveBusy()
	p.leaveImpossible()
	p.leaveBrokenSets()
	p.leaveMovedFiles()
	p.leaveFullFolders()
	p.applyGitRules()
}

// concerns reports whether the restore is about the step. A second try is only about what the first one left.
func (p *plan) concerns(s *step) bool { return !p.retry || p.turn.Left[s.path] }

// followsOthers reports whether, in a preview, the path would have been changed for a later turn by now.
func (p *plan) followsOthers(path string) bool {
	_, ok := p.restored[path]
	return p.preview && (ok || slices.ContainsFunc(p.moved, func(move journal.Move) bool { return move.Covers(path) }))
}

// compare sets each path's verdict from its own state alone.
func (p *plan) compare() {
	for _, entry := range p.turn.Entries {
		if entry.After.Sum != 0 {
			p.sums[entry.After.Content] = entry.After.Sum
		}
	}
	guessed := p.guessUnknown()
	for _, entry := range p.turn.Entries {
		if !entry.Changed() && entry.Before.Kind != journal.File {
			continue
		}
		s := &step{entry: entry, path: entry.Path, from: entry.After, to: entry.Before, guessed: guessed[entry]}
		s.outside = !approvals.Within(s.path, p.workspace)
		if p.redo {
			s.from, s.to = s.to, s.from
		}
		p.steps, p.byPath[s.path] = append(p.steps, s), s
		p.judge(s)
	}
	p.findRepos()
}

func (p *plan) judge(s *step) {
	changed := s.entry.Changed()
	var err error
	s.now, err = p.look(s.path)
	switch {
	case changed && !p.concerns(s):
		return
	case changed && p.preview && errors.Is(err, fs.ErrPermission), changed && p.followsOthers(s.path):
		s.now, s.verdict = s.from, due // only the restore itself opens the folder up, or gets the path that far
	case p.followsOthers(s.path):
		s.now = s.from
	case err != nil && changed:
		s.leave(cause(err))
	case err == nil && p.asLeft(s) && s.to.Kind != journal.Unknown:
		if changed {
			s.verdict = due
		}
	case !changed:
		s.verdict = spared
		return
	case p.matches(s.path, s.now, s.to):
		return
	case p.resumed && p.halfway(s):
		s.verdict, s.now.Content = due, 0
		return
	default:
		s.leave(whyChanged)
	}
	if s.verdict != left && s.from.Kind == journal.File {
		s.now.Content = s.from.Content
		p.sources[s.from.Content] = s
	}
}

// look returns the state of path, with the true mode of a folder that has been opened up.
func (p *plan) look(path string) (journal.State, error) {
	state, err := p.tree.Look(path)
	if mode, ok := p.turn.Modes[path]; ok && state.Kind == journal.Folder {
		state.Mode = mode
	}
	return state, err
}

// asLeft reports whether a path is still on the side that the plan starts from.
func (p *plan) asLeft(s *step) bool {
	now := s.now
	if p.resumed && now.Kind == journal.File && now.Mode == s.from.Mode|0o400 {
		now.Mode = s.from.Mode // storing an unreadable file makes it readable for a moment
	}
	return p.matches(s.path, now, s.from)
}

// matches reports whether path, which is in the state now, holds what it held in the state then.
func (p *plan) matches(path string, now, then journal.State) bool {
	if !now.Alike(then) || now.Kind != journal.File {
		return now.Alike(then)
	}
	if then.Sum != 0 && now.Untouched(then) {
		return true
	}
	if !journal.MayEqual(path, now, then) {
		return false
	}
	sum := p.sums[then.Content]
	if sum == 0 {
		sum = p.turn.Store.Sum(path, then)
	}
	if sum == 0 || !now.Summable() {
		return now.Size == then.Size && now.Mtime == then.Mtime
	}
	return p.tree.Sum(path, now) == sum
}

// halfway reports whether a path is in a state that an interrupted restore passes through.
func (p *plan) halfway(s *step) bool {
	if s.now.Kind == journal.Absent {
		return s.swapsFolder()
	}
	// A file that was being rewritten for the sake of its other names may have lost them by now.
	rewritten := s.inPlace() || s.sameFile() && s.to.Shared()
	return rewritten && (p.startsLike(s, s.to.Content) || p.startsLike(s, s.from.Content))
}

// leaveImpossible leaves the paths that cannot be given their other state.
func (p *plan) leaveImpossible() {
	usable := map[string]bool{"/": true}
	var canHold func(folder string) bool
	canHold = func(folder string) bool {
		if s := p.byPath[folder]; s != nil && s.verdict == due {
			return s.to.Kind == journal.Folder
		}
		if p.followsOthers(folder) {
			return true
		}
		if _, ok := usable[folder]; !ok {
			state, err := p.tree.Look(folder)
			usable[folder] = err != nil || state.Kind == journal.Folder || state.Kind == journal.Absent && canHold(filepath.Dir(folder))
		}
		return usable[folder]
	}
	for _, s := range p.steps {
		switch {
		case s.verdict != due || s.to.Kind == journal.Absent:
		case s.to.Kind == journal.Special && !s.onlyMode():
			s.leave(whySpecial)
		case s.to.Kind == journal.File && p.sources[s.to.Content] == nil && !p.turn.Store.Has(s.to.Content) && !p.patches(s):
			s.leave(whyNotKept)
		case !canHold(filepath.Dir(s.path)):
			s.leave(whyNoFolder)
		}
	}
}

// patches reports whether the step's content is kept as a patch against the file that is there.
func (p *plan) patches(s *step) bool {
	return s.now.Kind == journal.File && !p.turn.Store.Has(s.to.Content) && p.turn.Store.HasPatch(s.to.Content)
}

// leaveMovedFiles leaves a moved file that cannot go back where it is, rather than taking it out of the tree.
func (p *plan) leaveMovedFiles() {
	var stuck []*step
	byInode := map[journal.Inode]*step{}
	for _, s := range p.steps {
		if s.verdict == left {
			stuck = append(stuck, s)
		} else if s.verdict == due && s.from.Kind == journal.File && s.from.Inode != s.to.Inode && s.repo == nil {
			byInode[s.from.Inode] = s
		}
	}
	for len(stuck) > 0 {
		s := stuck[0]
		stuck = stuck[1:]
		// By its content, or by its inode if the turn also wrote to it.
		for _, moved := range [...]*step{p.sources[s.to.Content], byInode[s.to.Inode]} {
			if s.to.Kind == journal.File && moved != nil && moved.verdict == due && moved.from.Content != moved.to.Content && (moved.repo == nil || moved.removes()) {
				moved.leave(whyTaken)
				stuck = append(stuck, moved)
			}
		}
	}
}

// swapsFolder reports whether a folder comes or goes.
func (s *step) swapsFolder() bool {
	return (s.from.Kind == journal.Folder) != (s.to.Kind == journal.Folder)
}

func (s *step) waits() bool { return s.verdict == due && !s.taken }

func (s *step) removes() bool { return s.verdict == due && s.to.Kind == journal.Absent }

// leaveFullFolders leaves the folders that would have to go, but will not be empty.
func (p *plan) leaveFullFolders() {
	for _, s := range slices.Backward(p.steps) {
		if s.verdict != due || s.now.Kind != journal.Folder || s.to.Kind == journal.Folder {
			continue
		}
		names, _ := p.tree.List(s.path)
		for _, name := range names {
			switch child := p.byPath[s.path+"/"+name]; {
			case (child == nil || child.verdict == arrived) && p.followsOthers(s.path+"/"+name):
			case child == nil || child.verdict == arrived:
				s.leave(whyAdded)
			case child.removes() || s.verdict == left:
			case s.to.Kind == journal.Absent:
				s.verdict = spared
			default:
				s.leave(whyAdded)
			}
		}
	}
}

// cause returns the system's part of an error, without the path.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return err.Error()
}

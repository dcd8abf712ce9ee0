package restore

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"marex/approvals"
	"marex/jail/journal"
)

// moveBack renames the files that were only moved, where nothing is in the way. That needs neither
// time nor room for their bytes. The files that it passes over are restored like any other.
func (p *plan) moveBack() {
	wanted := map[journal.Content]int{}
	for _, s := range p.steps {
		wanted[s.to.Content]++
	}
	for _, s := range p.steps {
		source := p.sources[s.to.Content]
		if s.verdict != due || s.now.Kind != journal.Absent || wanted[s.to.Content] > 1 || source == nil {
			continue
		}
		if !source.removes() || !source.now.Alike(s.to) || source.now.Shared() || s.to.Shared() || !p.makeWay(filepath.Dir(s.path)) {
			continue
		}
		err := p.between(source.path, s.path, renameAt)
		if s.taken, source.taken = err == nil, err == nil; s.taken && !p.keepsOldTime(s, s.path) {
			p.setTime(s.path, unix.Timespec{Nsec: unix.UTIME_NOW})
		}
	}
}

func renameAt(fromDir int, from string, toDir int, to string) error {
	return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
}

// ends returns where a turn's moved folder is to be found, and where it is to go.
func (p *plan) ends() (from, to string) {
	if p.redo {
		return p.turn.Move.From, p.turn.Move.To
	}
	return p.turn.Move.To, p.turn.Move.From
}

// judgeMove decides about a folder that moved whole. It goes back with whatever has been done in it since.
func (p *plan) judgeMove() {
	if p.turn.Move == nil {
		return
	}
	from, to := p.ends()
	source, _ := p.tree.Look(from)
	dest, _ := p.tree.Look(to)
	s := &step{entry: &journal.Entry{Path: from}, path: from, verdict: due}
	switch p.move = s; {
	case p.followsOthers(from) || p.followsOthers(to):
	case source.Kind == journal.Absent && dest.Kind == journal.Folder:
		s.verdict = arrived
	case source.Kind != journal.Folder:
		s.leave(whyChanged)
	case dest.Kind != journal.Absent:
		s.leave(p.name(to) + ", where it would move to, is taken")
	}
	for path, who := range p.openIn {
		if s.verdict == due && approvals.Within(path, from) {
			s.leave(p.name(path) + " is " + whyBusy(who))
			s.busy = true
		}
	}
	if s.verdict == due && p.preview {
		p.moved = append(p.moved, *p.turn.Move)
	}
}

func (p *plan) moveFolder() {
	if p.move == nil || p.move.verdict != due {
		return
	}
	from, to := p.ends()
	_ = p.makeParents(to) // or the rename fails
	if err := p.between(from, to, renameAt); err != nil {
		p.move.leave(cause(err))
	}
	p.tree.Forget()
}

// all returns the steps, or the one that moves a folder.
func (p *plan) all() []*step {
	if p.move != nil {
		return []*step{p.move}
	}
	return p.steps
}

// makeWay reports whether a folder is there to stay, and makes it if that is all that its step asks.
func (p *plan) makeWay(folder string) bool {
	s := p.byPath[folder]
	if s == nil || s.verdict != due {
		return true
	}
	if s.to.Kind == journal.Folder && s.now.Kind == journal.Absent && p.makeWay(filepath.Dir(folder)) && p.install(s, nil) == nil {
		s.now, s.taken = s.to, true
	}
	return s.to.Kind == journal.Folder && s.now.Kind == journal.Folder
}

// between makes one system call on two paths.
func (p *plan) between(from, to string, call func(fromDir int, from string, toDir int, to string) error) error {
	fromDir, fromName, err := p.tree.At(from)
	if err == nil {
		fromDir, err = unix.FcntlInt(uintptr(fromDir), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(fromDir)
	return p.tree.Do("make", to, func(toDir int, toName string) error { return call(fromDir, fromName, toDir, toName) })
}

package restore

import (
	"path/filepath"

	"golang.org/x/sys/unix"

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
		err := p.between(source.path, s.path, func(fromDir int, from string, toDir int, to string) error {
			return unix.Renameat2(fromDir, from, toDir, to, unix.RENAME_NOREPLACE)
		})
		s.taken, source.taken = err == nil, err == nil
	}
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

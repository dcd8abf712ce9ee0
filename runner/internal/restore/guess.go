package restore

import (
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/journal"
)

// guessUnknown fills in the last states that the recorder never saw, and returns the entries that
// lacked one. What is there now is the turn's work, unless it is newer than the turn's end.
func (p *plan) guessUnknown() map[*journal.Entry]bool {
	guessed := map[*journal.Entry]bool{}
	found := map[journal.Inode]journal.State{}
	for _, entry := range p.turn.Entries {
		if entry.After.Kind == journal.Unknown {
			guessed[entry] = true
		}
	}
	if len(guessed) == 0 || p.redo {
		return guessed
	}
	for _, entry := range p.turn.Entries {
		if entry.Before.Kind == journal.File {
			found[entry.Before.Inode] = entry.Before
		}
	}
	for _, entry := range p.turn.Entries {
		if !guessed[entry] {
			continue
		}
		now, err := p.look(entry.Path)
		if err != nil {
			continue
		}
		if earlier, ok := p.restored[entry.Path]; ok { // it is as a later part of the turn found it
			now.Ctime = earlier.Ctime
		}
		// A folder's time also moves when the user adds a file to it.
		newer := now.Kind != journal.Folder && now.Ctime > entry.After.Ctime
		first, moved := found[now.Inode]
		switch {
		case p.matches(entry.Path, now, entry.Before):
			now.Content = entry.Before.Content
		case newer:
			continue
		case now.Kind != journal.File:
		case moved && first.Size == now.Size && first.Mtime == now.Mtime && !p.turn.Store.Has(first.Content):
			now.Content = first.Content
		default:
			now.Content = p.turn.NewContent()
		}
		if now.Sum = p.tree.Sum(entry.Path, now); now.Sum != 0 {
			p.sums[now.Content] = now.Sum
		}
		p.turn.SetAfter(entry, now)
	}
	return guessed
}

// findUnlogged adds to the turn what lies in the folders that a command had made when its recorder died.
func (p *plan) findUnlogged() {
	if p.turn.Ended == 0 { // the first restore has found it
		return
	}
	var added []*journal.Entry
	touched := sync.OnceValue(p.touchedPaths)
	for _, folder := range p.turn.Entries {
		if folder.Before.Kind != journal.Absent || folder.After.Kind != journal.Unknown {
			continue
		}
		p.tree.Walk(folder.Path, func(path string, _ journal.State) bool {
			if touched()[path] {
				return false
			}
			added = append(added, &journal.Entry{Path: path, Before: folder.Before, After: folder.After})
			return true
		})
	}
	p.turn.Add(added)
}

func (p *plan) touchedPaths() map[string]bool {
	touched := map[string]bool{}
	for _, entry := range p.turn.Entries {
		touched[entry.Path] = true
	}
	return touched
}

// findOtherNames adds to the turn the hard links that it never touched, of files whose other names it
// removed. They show what was written through those names, and the restored files are linked to them.
// Finding them takes a walk of the workspace, which no other undo needs.
func (p *plan) findOtherNames() {
	if p.turn.Ended == 0 { // the first restore has found them
		return
	}
	lost, known := map[journal.Inode]journal.State{}, map[journal.Inode]uint64{}
	for _, entry := range p.turn.Entries {
		if first := entry.Before; first.Shared() {
			known[first.Inode]++
			if entry.After.Inode != first.Inode {
				lost[first.Inode] = first
			}
		}
	}
	for inode, first := range lost {
		if known[inode] >= first.Links {
			delete(lost, inode)
		}
	}
	if len(lost) == 0 {
		return
	}
	touched := p.touchedPaths()
	var added []*journal.Entry
	p.tree.Walk(p.workspace, func(path string, now journal.State) bool {
		first, ok := lost[now.Inode]
		if !ok || now.Kind != journal.File || touched[path] || p.bornAfter(path, first.Ctime) {
			return true
		}
		entry := &journal.Entry{Path: path, Before: first, After: first}
		if p.turn.Shared[first.Content] {
			entry.After = journal.State{Kind: journal.Unknown, Ctime: p.turn.Ended}
		}
		added = append(added, entry)
		return true
	})
	p.turn.Add(added)
}

// bornAfter reports whether the file at path is known to be newer than the time, and so only to reuse an inode number.
func (p *plan) bornAfter(path string, time int64) bool {
	var stat unix.Statx_t
	err := p.tree.Do("stat", path, func(dir int, name string) error {
		return unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat)
	})
	return err == nil && stat.Mask&unix.STATX_BTIME != 0 && stat.Btime.Sec*1e9+int64(stat.Btime.Nsec) > time
}

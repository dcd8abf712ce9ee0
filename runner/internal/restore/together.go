package restore

import (
	"path/filepath"
	"slices"
	"strings"

	"marex/jail/journal"
)

// sidecars holds the endings of the files that SQLite keeps beside a database. They and the
// database make sense only as of one moment.
var sidecars = [...]string{"-wal", "-journal", "-shm"}

// databaseOf returns the path without a sidecar's ending.
func databaseOf(path string) string {
	for _, ending := range sidecars {
		if database, ok := strings.CutSuffix(path, ending); ok {
			return database
		}
	}
	return path
}

// isIncidental reports whether a change is no work of the turn's: a job's log, or what merely reading a database leaves.
func isIncidental(entry *journal.Entry) bool {
	return entry.Log || strings.HasSuffix(entry.Path, "-shm") ||
		strings.HasSuffix(entry.Path, "-wal") && entry.Before.Size == 0 && entry.After.Size == 0
}

func whyBusy(who string) string { return "open for writing in " + who }

// leaveBusy leaves the files that are open for writing.
func (p *plan) leaveBusy() {
	for _, s := range p.steps {
		if who, ok := p.openIn[s.path]; ok && (s.verdict == left || s.verdict == due && !s.onlyMode()) {
			s.leave(whyBusy(who))
			s.busy = true
		} else if s.entry.Log && s.why == whyChanged {
			s.why = "a background job's log"
		}
	}
}

// leaveBrokenSets restores a database and its sidecars all or none.
func (p *plan) leaveBrokenSets() {
	seen := map[string]bool{}
	for _, s := range p.steps {
		database := databaseOf(s.path)
		if s.verdict != due && s.verdict != left || s.from.Kind != journal.File && s.to.Kind != journal.File || seen[database] {
			continue
		}
		members := []string{database}
		for _, ending := range sidecars {
			if p.byPath[database+ending] != nil || p.tree.Exists(database+ending) {
				members = append(members, database+ending)
			}
		}
		if len(members) == 1 {
			continue
		}
		seen[database] = true
		busy := slices.IndexFunc(members, func(path string) bool { return p.openIn[path] != "" })
		stays := busy
		if busy < 0 {
			stays = slices.IndexFunc(members, p.staysNewer)
		}
		for i, path := range members {
			member := p.byPath[path]
			if member == nil || member.verdict != due {
				continue
			}
			if member.inSet = true; stays < 0 {
				continue
			}
			why := whyChanged
			if member.busy = busy >= 0; member.busy {
				why = whyBusy(p.openIn[members[busy]])
			}
			if i != stays {
				why = "it belongs with " + quoted(filepath.Base(members[stays])) + ", which is left: " + why
			}
			member.leave(why)
		}
	}
}

// staysNewer reports whether a member of a set holds data from the turn or after it, and is not restored.
func (p *plan) staysNewer(path string) bool {
	if strings.HasSuffix(path, "-shm") { // SQLite builds it again from the others
		return false
	}
	if s := p.byPath[path]; s != nil {
		return (s.verdict == left || s.verdict == spared) && (s.now.Size > 0 || s.to.Size > 0)
	}
	if _, ok := p.restored[path]; ok && p.preview {
		return false
	}
	now, _ := p.tree.Look(path)
	return now.Kind == journal.File && now.Size > 0 && now.Mtime > p.turn.Started().UnixNano()
}

// force has the files that have changed since restored too, as if the turn had left them so. It keeps out of git directories.
func (p *plan) force() {
	for _, s := range p.steps {
		wal := p.byPath[s.path+"-wal"]
		changed := s.verdict == left && s.why == whyChanged && !s.entry.Log || s.verdict == spared && wal != nil && wal.entry.Changed()
		if !changed || s.repo != nil || s.to.Kind == journal.File && !p.turn.Store.Has(s.to.Content) {
			continue
		}
		if s.now.Kind == journal.File {
			s.now.Content, s.now.Sum = p.turn.NewContent(), p.tree.Sum(s.path, s.now)
		}
		s.from, s.verdict, s.forced = s.now, due, true
	}
}

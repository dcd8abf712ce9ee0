package warden

import (
	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// A cover is what to mount over a path, so that the kernel shows a reader no more than a supervisor would.
type cover struct {
	// denial is what a supervisor would note when the path is opened, if anything.
	denial *guard.Denial
	// If exact is set, a supervisor would show just this content, or for a folder no entries.
	exact   bool
	content []byte
	// path is set once a direct view has put the cover there.
	path string
}

// coverFor returns nil for a path that can be read as it is. It takes the folders above the path to need no cover.
func coverFor(rules *guard.Rules, path string, stat *unix.Stat_t) *cover {
	zone, kind := rules.Zone(path), stat.Mode&unix.S_IFMT
	switch denial := rules.Check(zone, guard.Access{Path: path, Stat: stat}); {
	case zone.Kind == guard.KindSystem && !public(stat):
		return &cover{}
	case denial != nil && denial.Shown != "":
		return &cover{denial: denial, exact: true, content: guard.StandIn(*denial, stat.Size)}
	case denial != nil:
		inWorkspace := nolink.Within(path, rules.Workspace)
		return &cover{denial: denial, exact: kind == unix.S_IFDIR && (denial.Rule == guard.Hidden || denial.Rule == guard.Sealed && inWorkspace)}
	case kind == unix.S_IFSOCK:
		return &cover{}
	case kind != unix.S_IFREG:
		return nil
	}
	if shown, redacted := rules.Redacted(path); redacted {
		return &cover{exact: true, content: shown}
	}
	return nil
}

// public reports whether any user may read the file, or both list and enter the folder.
func public(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IROTH != 0 && (stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Mode&unix.S_IXOTH != 0)
}

package journal

import (
	"path/filepath"
	"strings"

	"marex/jail/internal/git"
)

// GitDirs finds the git directory that a path belongs to. That of a linked worktree counts as part
// of the main one, whose refs it shares; that of a submodule stands alone.
type GitDirs struct {
	exists func(path string) bool
	known  map[string]string
}

// NewGitDirs returns a finder that asks exists about the files that mark a git directory.
func NewGitDirs(exists func(path string) bool) *GitDirs {
	return &GitDirs{exists: exists, known: map[string]string{"/": ""}}
}

// Of returns the nearest git directory above path, or "".
func (g *GitDirs) Of(path string) string {
	folder := filepath.Dir(path)
	dir, ok := g.known[folder]
	if !ok {
		if git.KindOf(folder, g.exists) == git.Repository {
			dir = folder
		} else {
			dir = g.Of(folder)
		}
		g.known[folder] = dir
	}
	return dir
}

// IsPosition reports whether a path, if it lies in a git directory, is a HEAD, an index or a store of refs.
func IsPosition(path string) bool {
	switch filepath.Base(path) {
	case "HEAD", "index", "packed-refs":
		return true
	}
	return strings.Contains(path, "/refs/") || strings.Contains(path, "/reftable/")
}

// Position sums the HEADs, indexes and refs of the git directory dir; it is never 0. Loose
// remote-tracking refs are left out, since editors fetch them in the background.
func (t *Tree) Position(dir string) uint64 {
	var total uint64
	t.Walk(dir, func(path string, state State) bool {
		inside := path[len(dir):]
		if state.Kind == Folder {
			parts := strings.Split(inside[1:], "/")
			if parts[0] == "worktrees" {
				parts = parts[min(2, len(parts)):]
			}
			return len(parts) == 0 || parts[0] == "reftable" || parts[0] == "refs" && inside != "/refs/remotes"
		}
		if IsPosition(inside) && !strings.HasSuffix(inside, ".lock") {
			var name checksum
			name.add([]byte(inside))
			total += (name.value() | 1) * t.Sum(path, state) // a sum of products, so that the order does not matter
		}
		return false
	})
	return total<<1 | 1
}

package tools

import (
	"path/filepath"
	"slices"
	"strings"

	"marex/jail"
)

const maxIndexBytes = 256 << 20

// gitIndex is the files that a repository tracks. They are read only once a walk meets something that is ignored.
type gitIndex struct {
	root   location
	loaded bool
	paths  []string
}

// tracks reports whether the path is a tracked file, or a folder that holds one.
func (g *gitIndex) tracks(at location) bool {
	if g == nil {
		return false
	}
	if !g.loaded {
		// With an index that cannot be read, the ignore rules alone decide.
		g.paths, _ = jail.TrackedPaths(g.read())
		g.loaded = true
	}
	path := at.from(g.root.path)
	if _, found := slices.BinarySearch(g.paths, path); found {
		return true
	}
	i, _ := slices.BinarySearch(g.paths, path+"/")
	return i < len(g.paths) && strings.HasPrefix(g.paths[i], path+"/")
}

func (g *gitIndex) read() []byte {
	dir := g.root.join(".git")
	// In a submodule or a linked worktree, .git is a file that names the real folder.
	if target, ok := strings.CutPrefix(string(dir.contentUpTo(4096)), "gitdir: "); ok {
		if dir.path = strings.TrimSpace(target); !filepath.IsAbs(dir.path) {
			dir = g.root.join(dir.path)
		}
	}
	return dir.join("index").contentUpTo(maxIndexBytes)
}

// contentUpTo returns the start of a file, or nil if it cannot be read.
func (p location) contentUpTo(limit int) []byte {
	f, err := p.open()
	if err != nil {
		return nil
	}
	defer f.close()
	content, _ := f.head(limit)
	return content
}

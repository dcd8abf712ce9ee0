package journal

import (
	"maps"
	"slices"
	"strings"
)

// summaryPaths is the most paths that a [Summary] names.
const summaryPaths = 20

// Summary counts what one command changed. A .git folder counts as one path.
type Summary struct {
	Created, Modified, Deleted int
	// Paths holds the first of the changed paths.
	Paths []string
}

// fingerprint is enough of a state to tell whether a command changed it.
type fingerprint struct {
	kind        Kind
	mode        uint32
	inode       uint64
	size, mtime int64
}

func fingerprintOf(s State) fingerprint {
	if s.Kind == Folder {
		return fingerprint{kind: Folder, mode: s.Mode}
	}
	return fingerprint{s.Kind, s.Mode, s.Inode.Number, s.Size, s.Mtime}
}

// summarize compares what a command found with what is there now. Settled paths have just been looked at.
func summarize(tree *Tree, found map[string]fingerprint, settled []*tracked) Summary {
	// Each changed path, and whether it was there before and after.
	changed := map[string][2]bool{}
	var gitDirs []string
	compare := func(path string, now State) {
		was, ok := found[path]
		delete(found, path)
		if !ok || was == fingerprintOf(now) {
			return
		}
		if top, _, inGit := strings.Cut(path, "/.git/"); inGit {
			gitDirs = append(gitDirs, top)
		} else {
			changed[path] = [2]bool{was.kind != Absent, now.Kind != Absent}
		}
	}
	for _, t := range settled {
		if isIndex(t.Path) && !t.Changed() {
			delete(found, t.Path)
		}
		compare(t.Path, t.After)
	}
	for path := range found {
		if now, err := tree.Look(path); err == nil {
			compare(path, now)
		}
	}
	for _, top := range slices.Compact(gitDirs) {
		if _, ok := changed[top+"/.git"]; !ok {
			changed[top+"/.git"] = [2]bool{true, true}
		}
	}

	var summary Summary
	for _, present := range changed {
		switch {
		case !present[0]:
			summary.Created++
		case !present[1]:
			summary.Deleted++
		default:
			summary.Modified++
		}
	}
	paths := slices.Sorted(maps.Keys(changed))
	summary.Paths = paths[:min(len(paths), summaryPaths)]
	return summary
}

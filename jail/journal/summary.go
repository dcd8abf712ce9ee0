package journal

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// summaryPaths is the most paths that a [Summary] names.
const summaryPaths = 200

// ChangeKind says what a command did to a path.
type ChangeKind string

// The kinds of change.
const (
	Created  ChangeKind = "created"
	Modified ChangeKind = "modified"
	Deleted  ChangeKind = "deleted"
)

// Summary counts what one command changed. A .git folder counts as one path.
type Summary struct {
	Created, Modified, Deleted int
	// Paths holds the first of the changed paths, and Kinds what happened to each. Source comes
	// before generated files, and within each the deleted before the modified and the created.
	Paths []string
	Kinds []ChangeKind
	// Notices says, a sentence each, what undo can no longer take back.
	Notices []string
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

// changedPath is a path that a command changed.
type changedPath struct {
	path     string
	kind     ChangeKind
	isFolder bool
	rank     int
}

// compare returns the differences between what a command found and what it left. It empties found.
func compare(tree *Tree, found map[string]fingerprint, used []*tracked, present *turnWriter) (changes []changedPath) {
	gitDirs := map[string]bool{}
	check := func(path string, now State) {
		was, ok := found[path]
		delete(found, path)
		if !ok || was == fingerprintOf(now) {
			return
		}
		if top, _, inGit := strings.Cut(path, "/.git/"); inGit {
			gitDirs[top+"/.git"] = true
			return
		}
		kind := Modified
		if was.kind == Absent {
			kind = Created
		} else if now.Kind == Absent {
			kind = Deleted
		}
		changes = append(changes, changedPath{path: path, kind: kind, isFolder: was.kind == Folder || now.Kind == Folder})
	}
	for _, t := range slices.Backward(used) { // a path's last record counts
		if len(t.users) > 0 || t.writer != present {
			continue
		}
		if isIndex(t.Path) && !t.Changed() {
			delete(found, t.Path)
		}
		check(t.Path, t.After)
	}
	for path := range found {
		if now, err := tree.Look(path); err == nil {
			check(path, now)
		}
	}
	for _, change := range changes {
		delete(gitDirs, change.path)
	}
	for dir := range gitDirs {
		changes = append(changes, changedPath{path: dir, kind: Modified, isFolder: true})
	}
	return changes
}

func summarize(changes []changedPath, ignores *Ignores) (summary Summary) {
	for i := range changes {
		change := &changes[i]
		switch change.kind {
		case Deleted:
			summary.Deleted++
		case Modified:
			summary.Modified++
			change.rank = 1
		case Created:
			summary.Created++
			change.rank = 2
		}
		if len(changes) > 1 && (filepath.Base(change.path) == ".git" || ignores.topByRules(change.path, change.isFolder) != "") {
			change.rank += 3
		}
	}
	slices.SortFunc(changes, func(a, b changedPath) int { return cmp.Or(a.rank-b.rank, strings.Compare(a.path, b.path)) })
	for _, change := range changes[:min(len(changes), summaryPaths)] {
		summary.Paths, summary.Kinds = append(summary.Paths, change.path), append(summary.Kinds, change.kind)
	}
	return summary
}

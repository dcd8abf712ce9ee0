package journal

import (
	"bytes"
	"encoding/hex"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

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

// IsCheckout reports whether a path inside a git directory, starting with a slash, is the HEAD or
// the index of its own worktree or of a linked one.
func IsCheckout(inside string) bool {
	folder, name := filepath.Split(inside)
	linked, _ := filepath.Match("/worktrees/*/", folder)
	return (name == "HEAD" || name == "index") && (folder == "/" || linked)
}

// maxGitFile is the most that is read of an index or a list of refs.
const maxGitFile = 256 << 20

// Branch returns the name of the ref that the HEAD in folder stands for, or "".
func (t *Tree) Branch(folder string) string {
	head, _ := t.ReadFile(folder+"/HEAD", unix.PathMax)
	name, ok := strings.CutPrefix(strings.TrimSpace(string(head)), "ref: ")
	if !ok || !filepath.IsLocal(name) {
		return ""
	}
	return name
}

// Head sums which branch and commit are checked out by the HEAD in folder, whose refs are in gitDir. It is never 0.
func (t *Tree) Head(gitDir, folder string) uint64 {
	var sum checksum
	add := func(path string) bool {
		content, err := t.ReadFile(path, maxGitFile)
		sum.add(bytes.TrimSpace(content))
		return err == nil
	}
	add(folder + "/HEAD")
	add(gitDir + "/reftable/tables.list")
	if branch := t.Branch(folder); branch != "" && !add(gitDir+"/"+branch) {
		sum.add([]byte(t.PackedRefs(gitDir)[branch]))
	}
	return sum.value()
}

// PackedRefs returns the object name of each ref in a git directory's packed-refs.
func (t *Tree) PackedRefs(gitDir string) map[string]string {
	content, _ := t.ReadFile(gitDir+"/packed-refs", maxGitFile)
	return ParsePackedRefs(content)
}

// ParsePackedRefs reads the lines "OBJECT refs/NAME", and passes over the rest.
func ParsePackedRefs(content []byte) map[string]string {
	refs := map[string]string{}
	for line := range strings.Lines(string(content)) {
		object, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if _, err := hex.DecodeString(object); err == nil && len(object) >= 40 && strings.HasPrefix(name, "refs/") && filepath.Clean(name) == name {
			refs[name] = object
		}
	}
	return refs
}

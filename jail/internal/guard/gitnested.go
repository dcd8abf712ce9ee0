package guard

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"marex/jail/internal/git"
)

// The table leaves the names in some folders free, such as in logs/ and modules/. The user's git can make a git
// directory of such a folder, with no check: a commit writes logs/HEAD, and the submodule "x/objects" gets
// modules/x/objects. So nothing in them may have a name and a content that would then arm git.

// nestedRole returns the role of a path that the table takes for data. rel is the path from its git directory.
func nestedRole(role Role, path, rel string) Role {
	dir, name := filepath.Split(strings.ToLower(rel))
	parent := filepath.Base(dir)
	switch {
	case dir == "":
	case name == "commondir", parent == "info" && name == "alternates", parent == "hooks" && slices.Contains(strings.Fields(hookNames), name):
		role.Row = git.Row{Kind: git.Forbidden, Reason: "git would run or obey it, if a folder above it became a git directory"}
	case git.Lookup(git.Repository, parent+"/"+name).Check != nil: // such as a rebase's steps
		role.Row = git.Lookup(git.Repository, parent+"/"+name)
	case name == "config", name == "config.worktree", name == "index", strings.HasPrefix(name, "sharedindex."):
		if strings.HasPrefix(rel, "modules/") && !hasComponent(dir[len("modules/"):], "refs", "logs") { // one that git or cp is making
			return Role{Row: git.Lookup(git.Repository, name), GitDir: filepath.Dir(path), orFolder: true}
		}
		role.Row, role.orFolder = git.Row{Kind: git.Text, Check: checkRef, Reason: "git would obey it, if its folder became a git directory"}, true
	}
	return role
}

var refLine = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^([0-9a-f]{40}|ref: refs/)`) })

// checkRef accepts a ref or its log, so that a branch can be named "config". No section of a config can start in it.
func checkRef(content, _ string) error {
	for line := range strings.Lines(content) {
		if !refLine().MatchString(line) {
			return errors.New("it is neither a ref nor its log")
		}
	}
	return nil
}

// InModules reports whether the path lies in the folder where a git directory keeps those of its submodules.
func (r *Rules) InModules(path string) bool {
	for dir := range foldersAbove(path) {
		if isNamed(dir, "modules") && (filepath.Dir(dir) == r.Repository || IsGitDir(filepath.Dir(dir))) {
			return true
		}
	}
	return false
}

// VetModuleFile judges the start of a file in such a folder.
func VetModuleFile(start []byte) error {
	if bytes.HasPrefix(start, []byte(gitFilePrefix)) {
		return errors.New("git would follow it to another git directory")
	}
	return nil
}

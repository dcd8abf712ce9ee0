package tools

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
)

const maxIgnoreBytes = 4 << 20

// ignoreRules is the ignore files in force in one folder, outermost first.
type ignoreRules struct {
	files   []ignoreFile
	matcher *gitignore.Matcher
	// index is that of the nearest repository above, if there is one.
	index *gitIndex
	// all is set in an ignored folder, which is entered only for its tracked files.
	all bool
}

type ignoreFile struct {
	// folder is relative to the workspace, and empty for the workspace itself.
	folder  string
	content []byte
}

// rulesAbove returns the rules of the folders that lead to start. Those that
// ignore start itself are dropped, since it was asked for by name.
func rulesAbove(start location) ignoreRules {
	var rules ignoreRules
	if start.path == start.workspace || path.IsAbs(start.relative()) {
		return rules
	}
	folder := location{workspace: start.workspace, path: start.workspace}
	for name := range strings.SplitSeq(start.relative(), "/") {
		rules = rules.within(folder, func(name string) bool {
			_, err := os.Lstat(folder.join(name).path)
			return err == nil
		})
		if rules.matches(folder, name, true) {
			rules = ignoreRules{}
		}
		folder = folder.join(name)
	}
	return rules
}

// within returns the rules for a folder's entries, given those that applied to the folder.
func (r ignoreRules) within(folder location, has func(name string) bool) ignoreRules {
	var names []string
	if has(".git") { // an outer repository's rules stop at an inner one
		r, names = ignoreRules{index: &gitIndex{root: folder}}, []string{".git/info/exclude"}
	}
	if has(".gitignore") {
		names = append(names, ".gitignore")
	}
	if len(names) == 0 {
		return r
	}
	for _, name := range names {
		if content := folder.join(name).contentUpTo(maxIgnoreBytes); content != nil { // as in git, a file that cannot be read has no rules
			r.files = append(slices.Clip(r.files), ignoreFile{inWorkspace(folder), decode(content)})
		}
	}
	r.matcher = gitignore.New("")
	for _, file := range r.files {
		r.matcher.AddPatterns(file.content, file.folder)
	}
	return r
}

// ignores reports whether git would: a rule applies only to what is not tracked.
func (r ignoreRules) ignores(folder location, file string) bool {
	return r.matches(folder, file, false) && !r.index.tracks(folder.join(file))
}

// enter returns the rules to carry into a folder, and whether it may hold anything that is not ignored.
func (r ignoreRules) enter(parent location, name string) (ignoreRules, bool) {
	r.all = r.matches(parent, name, true)
	return r, !r.all || r.index.tracks(parent.join(name))
}

func (r ignoreRules) matches(folder location, name string, isFolder bool) bool {
	if r.all || len(r.files) == 0 {
		return r.all
	}
	if parent := inWorkspace(folder); parent != "" {
		name = parent + "/" + name
	}
	return r.matcher.MatchPath(name, isFolder)
}

// inWorkspace returns the path from the workspace, which is empty for the workspace itself.
func inWorkspace(p location) string {
	return strings.TrimPrefix(strings.TrimPrefix(p.path, p.workspace), "/")
}

package tools

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"

	"marex/jail"
)

const (
	recordsFolder = ".marex"
	// batchFiles is how many files are opened in one exchange with the supervisor.
	batchFiles     = 128
	maxIgnoreBytes = 4 << 20
)

// batch is a run of the files that a walk finds.
type batch struct {
	start place
	// paths lead from the start. They may name links and other irregular files.
	paths []string
}

// walker visits the files under a folder that git does not ignore: a folder's
// own files in order of name, then those of each folder in it. It follows no
// link, and passes over folders that it cannot read.
type walker struct {
	// enter and want choose among folders and files, by the path from the start of the walk.
	enter, want func(path string) bool
	// visit ends the walk by returning false.
	visit func(batch) bool

	pending batch
}

func (w walker) walk(start place) error {
	entries, err := start.entries()
	if err != nil {
		return err
	}
	w.pending = batch{start: start}
	if w.descend(start, "", entries, rulesAbove(start)) && len(w.pending.paths) > 0 {
		w.visit(w.pending)
	}
	return nil
}

func (w *walker) add(file string) bool {
	if w.pending.paths = append(w.pending.paths, file); len(w.pending.paths) < batchFiles {
		return true
	}
	full := w.pending
	w.pending.paths = make([]string, 0, batchFiles)
	return w.visit(full)
}

func (w *walker) descend(folder place, prefix string, entries []fs.DirEntry, rules ignoreRules) bool {
	rules = rules.within(folder, func(name string) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
	})
	var folders []string
	for _, entry := range entries {
		switch name, fromStart := entry.Name(), prefix+entry.Name(); {
		case name == ".git", name == recordsFolder:
		case entry.IsDir():
			if w.enter(fromStart) && !rules.ignores(folder, name, true) {
				folders = append(folders, name)
			}
		case w.want(fromStart) && !rules.ignores(folder, name, false) && !w.add(fromStart):
			return false
		}
	}
	for _, name := range folders {
		inner := folder.join(name)
		entries, _ := os.ReadDir(inner.path) // hidden, unreadable or gone
		if !w.descend(inner, prefix+name+"/", entries, rules) {
			return false
		}
	}
	return true
}

// ignoreRules is the ignore files in force in one folder, outermost first.
type ignoreRules struct {
	files   []ignoreFile
	matcher *gitignore.Matcher
}

type ignoreFile struct {
	// folder is relative to the workspace, and empty for the workspace itself.
	folder  string
	content []byte
}

// rulesAbove returns the rules of the folders that lead to start. Those that
// ignore start itself are dropped, since it was asked for by name.
func rulesAbove(start place) ignoreRules {
	var rules ignoreRules
	if start.path == start.workspace || path.IsAbs(start.relative()) {
		return rules
	}
	folder := place{start.workspace, start.workspace}
	for name := range strings.SplitSeq(start.relative(), "/") {
		rules = rules.within(folder, func(name string) bool {
			_, err := os.Lstat(folder.join(name).path)
			return err == nil
		})
		if rules.ignores(folder, name, true) {
			rules = ignoreRules{}
		}
		folder = folder.join(name)
	}
	return rules
}

// within returns the rules for a folder's entries, given those that applied to the folder.
func (r ignoreRules) within(folder place, has func(name string) bool) ignoreRules {
	var names []string
	if has(".git") { // an outer repository's rules stop at an inner one
		r, names = ignoreRules{}, []string{".git/info/exclude"}
	}
	if has(".gitignore") {
		names = append(names, ".gitignore")
	}
	if len(names) == 0 {
		return r
	}
	for _, name := range names {
		if f, err := folder.join(name).open(); err == nil {
			content, _ := f.head(maxIgnoreBytes) // as in git, a file that cannot be read has no rules
			f.close()
			r.files = append(slices.Clip(r.files), ignoreFile{inWorkspace(folder), decode(content)})
		}
	}
	r.matcher = gitignore.New("")
	for _, file := range r.files {
		r.matcher.AddPatterns(file.content, file.folder)
	}
	return r
}

func (r ignoreRules) ignores(folder place, name string, isFolder bool) bool {
	if len(r.files) == 0 {
		return false
	}
	if parent := inWorkspace(folder); parent != "" {
		name = parent + "/" + name
	}
	return r.matcher.MatchPath(name, isFolder)
}

// inWorkspace returns the path from the workspace, which is empty for the workspace itself.
func inWorkspace(p place) string {
	return strings.TrimPrefix(strings.TrimPrefix(p.path, p.workspace), "/")
}

// open returns a descriptor for each path, or -1 where the file is hidden, unreadable or not regular.
func (b batch) open() ([]int, error) {
	descriptors, err := jail.OpenAll(b.start.path, b.paths)
	if err != nil {
		return nil, b.start.failed("open the files in", err)
	}
	return descriptors, nil
}

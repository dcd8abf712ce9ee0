package tools

import (
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail"
)

const (
	recordsFolder = ".marex"
	// How many are opened in one exchange with the supervisor.
	batchFiles   = 128
	batchFolders = 64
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

// A branch is a folder that the walk has yet to visit.
type branch struct {
	place
	// prefix is its path from the start of the walk, with a final slash.
	prefix string
	// rules are those of the folder above.
	rules  ignoreRules
	listed bool
	files  []string
}

func (w walker) walk(start place) error {
	entries, err := start.entries()
	if err != nil {
		return err
	}
	w.pending = batch{start: start}
	// The branch to visit next is the last.
	stack := w.push(nil, branch{place: start, rules: rulesAbove(start)}, entries)
	for len(stack) > 0 {
		next := stack[len(stack)-1]
		if !next.listed {
			if stack, err = w.listAhead(stack); err != nil {
				return err
			}
			continue
		}
		stack = stack[:len(stack)-1]
		for _, file := range next.files {
			if !w.add(file) {
				return nil
			}
		}
	}
	if len(w.pending.paths) > 0 {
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

// listAhead lists the branches that are due soonest, all opened in one exchange.
func (w *walker) listAhead(stack []branch) ([]branch, error) {
	rest := max(0, len(stack)-batchFolders)
	due := slices.Clone(stack[rest:])
	folders := batch{start: w.pending.start}
	for _, b := range due {
		if !b.listed {
			folders.paths = append(folders.paths, b.prefix)
		}
	}
	descriptors, err := folders.open()
	if err != nil {
		return nil, err
	}
	stack = stack[:rest]
	for _, b := range due {
		if b.listed {
			stack = append(stack, b)
			continue
		}
		stack = w.push(stack, b, entriesOf(descriptors[0], b.path))
		descriptors = descriptors[1:]
	}
	return stack, nil
}

// entriesOf lists and closes a folder. One that is hidden, unreadable or gone is empty.
func entriesOf(fd int, path string) []fs.DirEntry {
	if fd < 0 {
		return nil
	}
	_ = unix.SetNonblock(fd, false) // or package os would try to poll it
	folder := os.NewFile(uintptr(fd), path)
	defer folder.Close()
	entries, _ := folder.ReadDir(-1)
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries
}

// push puts a branch with its files on the stack, on top of the folders in it.
func (w *walker) push(stack []branch, b branch, entries []fs.DirEntry) []branch {
	rules := b.rules.within(b.place, func(name string) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
	})
	first := len(stack)
	for _, entry := range entries {
		switch name, fromStart := entry.Name(), b.prefix+entry.Name(); {
		case name == ".git", name == recordsFolder:
		case entry.IsDir():
			if w.enter(fromStart) && !rules.ignores(b.place, name, true) {
				stack = append(stack, branch{place: b.join(name), prefix: fromStart + "/", rules: rules})
			}
		case w.want(fromStart) && !rules.ignores(b.place, name, false):
			b.files = append(b.files, fromStart)
		}
	}
	slices.Reverse(stack[first:])
	b.listed = true
	return append(stack, b)
}

// open returns a descriptor for each path, or -1 where the file is hidden, unreadable or of another type.
func (b batch) open() ([]int, error) {
	descriptors, err := jail.OpenAll(b.start.path, b.paths)
	if err != nil {
		return nil, b.start.failed("open the files in", err)
	}
	return descriptors, nil
}

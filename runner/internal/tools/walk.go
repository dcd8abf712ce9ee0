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
	// batchSize is how many files or folders are opened in one exchange with the supervisor.
	batchSize = 128
)

// batch is a run of the files that a walk finds.
type batch struct {
	start location
	files []listed
}

// listed is a name that a listing showed.
type listed struct {
	// path leads from the start of the walk.
	path string
	// irregular is set for a link, a FIFO and the like, which are never opened.
	irregular bool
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
	location
	// prefix is its path from the start of the walk, with a final slash.
	prefix string
	// rules are those of the folder above.
	rules  ignoreRules
	listed bool
	files  []listed
}

func (w walker) walk(start location) error {
	entries, err := start.entries()
	if err != nil {
		return err
	}
	w.pending = batch{start: start}
	// The branch to visit next is the last.
	stack := w.push(nil, branch{location: start, rules: rulesAbove(start)}, entries)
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
	if len(w.pending.files) > 0 {
		w.visit(w.pending)
	}
	return nil
}

func (w *walker) add(file listed) bool {
	if w.pending.files = append(w.pending.files, file); len(w.pending.files) < batchSize {
		return true
	}
	full := w.pending
	w.pending.files = make([]listed, 0, batchSize)
	return w.visit(full)
}

// listAhead lists the branches that are due soonest, all opened in one exchange.
func (w *walker) listAhead(stack []branch) ([]branch, error) {
	rest := max(0, len(stack)-batchSize)
	due := slices.Clone(stack[rest:])
	folders := batch{start: w.pending.start}
	for _, b := range due {
		if !b.listed {
			folders.files = append(folders.files, listed{path: b.prefix})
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
	rules := b.rules.within(b.location, func(name string) bool {
		return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == name })
	})
	first := len(stack)
	for _, entry := range entries {
		switch name, fromStart := entry.Name(), b.prefix+entry.Name(); {
		case name == ".git", name == recordsFolder:
		case entry.IsDir():
			if !w.enter(fromStart) {
				continue
			}
			if inner, ok := rules.enter(b.location, name); ok {
				stack = append(stack, branch{location: b.join(name), prefix: fromStart + "/", rules: inner})
			}
		case w.want(fromStart) && !rules.ignores(b.location, name):
			b.files = append(b.files, listed{fromStart, !entry.Type().IsRegular()})
		}
	}
	slices.Reverse(stack[first:])
	b.listed = true
	return append(stack, b)
}

// open returns a descriptor for each path, or -1 where the file is hidden, unreadable or irregular.
func (b batch) open() ([]int, error) {
	names := make([]string, len(b.files))
	for i, file := range b.files {
		if !file.irregular {
			names[i] = file.path
		}
	}
	descriptors, err := jail.OpenAll(b.start.path, names)
	if err != nil {
		return nil, b.start.failed("open the files in", err)
	}
	return descriptors, nil
}

package guard

import (
	"slices"
	"strings"

	"marex/jail/realpath"
)

// Protect keeps commands from making, changing, moving or removing the absolute path and all that is
// beneath it, whether or not it exists. The same goes for each symlink on the way to it. The folders
// on the way cannot move, and only a new, empty folder can take their place.
func (l *Layout) Protect(path string) { l.Protected = append(l.Protected, withSymlinks(path)...) }

// withSymlinks returns the symlinks that the path leads through, and then the real path.
func withSymlinks(path string) (paths []string) {
	resolved, _ := realpath.Resolve("/", path, func(symlink, _ string) bool { // a loop leads nowhere
		paths = append(paths, symlink)
		return true
	})
	return append(paths, resolved)
}

// resolve returns the real path that path leads to from the real folder dir.
func resolve(dir, path string) string {
	resolved, _ := realpath.Resolve(dir, path, nil) // a loop leads nowhere
	return resolved
}

// covered reports whether the path is one of the protected paths, or lies beneath one.
func covered(path string, protected []string) bool {
	return slices.ContainsFunc(protected, func(top string) bool { return withinFold(path, top) })
}

// leadsTo reports whether the path is a folder on the way to one of the protected paths.
func leadsTo(path string, protected []string) bool {
	return slices.ContainsFunc(protected, func(end string) bool { return withinFold(end, path) && !withinFold(path, end) })
}

// withinFold reports whether the path is dir or lies beneath it, on a file system that may ignore case.
func withinFold(path, dir string) bool {
	for name := range strings.SplitSeq(strings.TrimSuffix(dir, "/"), "/") {
		var first string
		if first, path, _ = strings.Cut(path, "/"); !strings.EqualFold(first, name) {
			return false
		}
	}
	return true
}

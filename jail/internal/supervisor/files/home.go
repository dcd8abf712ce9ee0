package files

import (
	"maps"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// These bound a homeLog, since a cache may get any number of files.
const (
	maxHomeEntries = 64
	pathsPerEntry  = 8
)

// A homeLog remembers what a command puts in the private home, where a user would not look for it. It guards nothing.
type homeLog struct {
	mutex sync.Mutex
	// written has the latest paths in each entry of the home.
	written map[string][]string
	moves   []struct{ from, to string }
}

func (l *homeLog) noteWritten(t target) {
	if t.zone.Kind != guard.KindHome || len(t.path) >= unix.PathMax {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.written == nil {
		l.written = map[string][]string{}
	}
	top := guard.TopOf(t.zone.Path, t.path)
	if paths, found := l.written[top]; (found || len(l.written) < maxHomeEntries) && !slices.Contains(paths, t.path) {
		l.written[top] = append(paths[max(0, len(paths)+1-pathsPerEntry):], t.path)
	}
}

// noteRename sees a move from the project to the home. It will get EXDEV, on which programs copy the file and remove it.
func (l *homeLog) noteRename(from, to target) {
	if from.zone.Kind != guard.KindProject || to.zone.Kind != guard.KindHome || to.path == to.zone.Path || !from.exists() {
		return
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if len(l.moves) < maxHomeEntries && len(to.path) < unix.PathMax {
		l.moves = append(l.moves, struct{ from, to string }{from.path, to.path})
	}
}

// HomeFiles returns what the command, which has ended, moved to the private home, and some of the files that it wrote there.
func (s *Server) HomeFiles() (files []guard.HomeFile) {
	var stat unix.Stat_t
	exists := func(path string) bool { return nolink.Stat(path, &stat) == nil }
	s.home.mutex.Lock()
	defer s.home.mutex.Unlock()
	for _, move := range slices.Backward(s.home.moves) { // mv tries the directory's name first, and then the file's
		if !exists(move.from) && exists(move.to) && !slices.ContainsFunc(files, func(f guard.HomeFile) bool { return nolink.Within(f.Path, move.to) }) {
			files = append(files, guard.HomeFile{Path: move.to, Moved: true})
		}
	}
	for _, top := range slices.Sorted(maps.Keys(s.home.written)) {
		for _, path := range s.home.written[top] {
			if exists(path) && stat.Mode&unix.S_IFMT == unix.S_IFREG {
				files = append(files, guard.HomeFile{Path: path})
			}
		}
	}
	return files
}

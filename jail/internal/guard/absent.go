package guard

import (
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
)

// Each change to a file asks whether any folder above it holds "objects" or ".git". That takes two
// system calls for each folder, and the answer is nearly always no, so a no is remembered.

// absenceLife bounds how long a repository that the host makes can go unnoticed.
// A command that wins that race could as well have written its files a moment earlier.
const absenceLife = 20 * time.Millisecond

// arrivals counts the changes, by all of the jail's commands, that may have put one of those names in a folder.
var arrivals atomic.Uint64

// NoteChange must follow each change that a command makes, before the next is judged. A move can bring a whole tree.
func NoteChange(moved bool, paths ...string) {
	for _, path := range paths {
		name := path[strings.LastIndexByte(path, '/')+1:]
		// A file system that ignores case may ignore some invisible letters too.
		moved = moved || hasComponent(name, "objects", ".git") || strings.ContainsFunc(name, func(c rune) bool { return c > unicode.MaxASCII })
	}
	if moved {
		arrivals.Add(1)
	}
}

type entryName struct{ dir, name string }

// absences is the names that one command has found missing.
type absences struct {
	mutex    sync.Mutex
	missing  map[entryName]bool
	arrivals uint64
	until    time.Time
}

// mayHold is [mayHold] for the names "objects" and ".git".
func (a *absences) mayHold(dir, name string) bool {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	if now := arrivals.Load(); now != a.arrivals || time.Until(a.until) <= 0 {
		a.missing, a.arrivals, a.until = map[entryName]bool{}, now, time.Now().Add(absenceLife)
	}
	entry := entryName{dir, name}
	missing, known := a.missing[entry]
	if !known { // a yes is kept too: callers then look closer
		missing = !mayHold(dir, name)
		a.missing[entry] = missing
	}
	return !missing
}

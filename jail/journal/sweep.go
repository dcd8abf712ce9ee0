package journal

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// Sweep evicts from several journals the turns that were last written before oldest, and then the
// oldest others until the rest take at most size. It spares those in use, and for size those of
// the last day. It returns how many turns with changes it evicted.
func Sweep(dirs []string, oldest time.Time, size int64) (evicted int) {
	visit := func(choose func(*evictor)) {
		for _, dir := range dirs {
			if journal, err := openFD(unix.AT_FDCWD, dir+"/.", unix.O_PATH|unix.O_DIRECTORY); err == nil {
				e := &evictor{journal: journal}
				e.run(nil, choose)
				evicted += e.evicted
				unix.Close(journal)
			}
		}
	}
	var turns []*stored
	visit(func(e *evictor) { turns = append(turns, e.turns...) })
	slices.SortFunc(turns, func(a, b *stored) int { return b.updated.Compare(a.updated) })
	for _, turn := range turns {
		if size -= turn.size; size < 0 && turn.updated.After(oldest) && time.Since(turn.updated) > 24*time.Hour {
			oldest = turn.updated
		}
	}
	if len(turns) > 0 && !turns[len(turns)-1].updated.After(oldest) {
		visit(func(e *evictor) {
			for _, turn := range e.turns {
				if !turn.alive && !turn.updated.After(oldest) {
					e.remove(turn)
				}
			}
		})
	}
	return evicted
}

// lastName is the file that tells when the last turn began, and its name.
const lastName = "last"

// SetLast notes in the journal at dir, if there is one, that a turn begins. That turn may change nothing.
func SetLast(dir, name string) {
	// Writing in place is quicker than truncating, and needs no room.
	if file, err := openAt(unix.AT_FDCWD, filepath.Join(dir, lastName), unix.O_WRONLY|unix.O_CREAT); err == nil {
		_, _ = fmt.Fprintf(file, "%d %q\n", time.Now().UnixNano(), name) // it only decides how a diff is introduced
		file.Close()
	}
}

// IsLast reports whether no other named turn has begun since this one.
func (t *Turn) IsLast() bool {
	content, _ := os.ReadFile(filepath.Join(filepath.Dir(t.Dir), lastName))
	var began int64
	var name string
	_, err := fmt.Sscanf(string(content), "%d %q", &began, &name)
	return err != nil || name == "" || name == t.Name || began < t.Started().UnixNano()
}

package notify

import (
	"path/filepath"
	"slices"

	"marex/jail/internal/guard"
)

// These bound the denials kept for one command.
const (
	maxDenials     = 1024
	maxDenialBytes = 512 << 10
)

// Denials is what was refused to one command.
type Denials struct {
	// Kept holds distinct denials in order, and Dropped counts those that had to make room.
	Kept    []guard.Denial
	Dropped int
	bytes   int
}

// add always keeps the latest denial, since a command tends to end at the one that mattered.
func (d *Denials) add(denial guard.Denial) {
	if slices.Contains(d.Kept, denial) {
		return
	}
	d.bytes += len(denial.Target) + len(denial.Detail)
	for len(d.Kept) > 0 && (len(d.Kept) == maxDenials || d.bytes > maxDenialBytes) {
		i := d.leastTelling()
		d.bytes -= len(d.Kept[i].Target) + len(d.Kept[i].Detail)
		d.Kept = slices.Delete(d.Kept, i, i+1)
		d.Dropped++
	}
	d.Kept = append(d.Kept, denial)
}

// leastTelling picks from the later half a denial that is like the one before it,
// so that a scan of one directory does not push out a single attempt elsewhere.
func (d *Denials) leastTelling() int {
	middle := len(d.Kept) / 2
	for i := max(middle, 1); i < len(d.Kept); i++ {
		a, b := d.Kept[i-1], d.Kept[i]
		if a.Rule == b.Rule && a.Write == b.Write && parent(a.Target) == parent(b.Target) {
			return i
		}
	}
	return middle
}

func parent(path string) string {
	dir, _ := filepath.Split(path)
	return dir
}

// Package mounttable reads the kernel's table of mounts.
package mounttable

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"marex/jail/internal/nolink"
)

// A Mount shows the path Root of a file system at Point.
type Mount struct{ Device, Root, Point, FileSystem string }

// Parse reads the text of /proc/self/mountinfo.
func Parse(mountinfo string) (table []Mount) {
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		if fields := strings.Fields(before); len(fields) >= 5 {
			fileSystem, _, _ := strings.Cut(after, " ")
			table = append(table, Mount{fields[2], unescape(fields[3]), unescape(fields[4]), fileSystem})
		}
	}
	return table
}

// unescape undoes the kernel's \040 for a space, and the like.
func unescape(path string) string {
	parts := strings.Split(path, `\`)
	for i, part := range parts[1:] {
		if c, err := strconv.ParseUint(part[:min(3, len(part))], 8, 8); err == nil {
			parts[i+1] = string([]byte{byte(c)}) + part[min(3, len(part)):]
		}
	}
	return strings.Join(parts, "")
}

// Aliases returns the other paths at which the mounts show a folder, given its real path.
func Aliases(table []Mount, folder string) (aliases []string) {
	self, _ := os.Lstat(folder) // one that is missing is the same as no other
	for _, own := range table {
		if !nolink.Within(folder, own.Point) {
			continue
		}
		inside := filepath.Join(own.Root, folder[len(own.Point):])
		for _, other := range table {
			if other.Device != own.Device || !nolink.Within(inside, other.Root) {
				continue
			}
			// A later mount may lie over either.
			alias := filepath.Join(other.Point, inside[len(other.Root):])
			if found, err := os.Lstat(alias); err == nil && alias != folder && os.SameFile(self, found) {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}

package notes

import (
	"fmt"
	"strconv"
	"strings"

	"marex/jail/journal"
)

// Changes returns the last line of a Bash result; "" if the command changed nothing.
func Changes(workspace string, c journal.Summary) string {
	total := c.Created + c.Modified + c.Deleted
	if total == 0 {
		return ""
	}
	var counts []string
	for i, count := range []int{c.Created, c.Modified, c.Deleted} {
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, []string{" created", " modified", " deleted"}[i]))
		}
	}
	return fmt.Sprintf("Changed %s (%s): %s", Count(total, "path"), strings.Join(counts, ", "), Paths(workspace, c.Paths, total))
}

// Paths names the first few of total paths on one line.
func Paths(workspace string, paths []string, total int) string {
	const namesShown, longName = 5, 120
	var names []string
	for _, path := range paths[:min(len(paths), namesShown)] {
		name := strings.TrimPrefix(path, workspace+"/")
		if len(name) > longName {
			name = "..." + name[len(name)-longName:]
		}
		if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name {
			name = quoted
		}
		names = append(names, name)
	}
	if total > len(names) {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), total-len(names))
	}
	return strings.Join(names, ", ")
}

// Count returns a number and its noun, as in "2 files".
func Count(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

// Size returns a rounded number of bytes.
func Size(bytes int64) string {
	switch {
	case bytes < 1e3:
		return Count(int(bytes), "byte")
	case bytes < 1e6:
		return fmt.Sprintf("%d kB", bytes/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(bytes)/1e6)
}

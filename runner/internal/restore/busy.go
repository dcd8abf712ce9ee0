package restore

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"marex/approvals"
	"marex/jail/journal"
)

// BusyFile is a file that is open for writing.
type BusyFile struct {
	Path   Path
	OpenIn string
}

// FindBusy returns the files beneath the roots that a process has open for writing, and who that is.
// A file that was replaced would take none of its later writes. The jail cannot see the user's
// processes, so this runs outside it. It reads no file.
func FindBusy(parts Parts, roots []string) (files []BusyFile, err error) {
	tree, closeTree, err := OpenTree()
	if err != nil {
		return nil, err
	}
	defer closeTree()
	busy := map[Path]string{}
	processes, _ := os.ReadDir("/proc")
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		_ = journal.EachOpenFile(pid, func(path string, _ uint64) { // another user's cannot be seen
			if slices.ContainsFunc(roots, func(root string) bool {
				return approvals.Within(path, root) || approvals.Within(databaseOf(path), root)
			}) {
				name, _ := os.ReadFile("/proc/" + process.Name() + "/comm")
				busy[Path(path)] = fmt.Sprintf("%s (pid %d)", quoted(strings.TrimSuffix(string(name), "\n")), pid)
			}
		})
	}
	// The kernel also knows of writers that /proc does not show, as in a container, or shows under another name.
	for _, part := range parts {
		for _, entry := range part.Entries {
			if _, known := busy[Path(entry.Path)]; !known && entry.After.Kind != journal.Folder {
				if now, _ := tree.Look(entry.Path); now.Kind == journal.File && tree.HasWriter(entry.Path) {
					busy[Path(entry.Path)] = "another process"
				}
			}
		}
	}
	for path, who := range busy {
		files = append(files, BusyFile{path, who})
	}
	return files, nil
}

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Process is a process as /proc shows it to any user. A zombie has no name and no memory.
type Process struct {
	PID, Parent int
	// Name is argv[0].
	Name    string
	Threads int
	// OwnKB is the resident memory that no file backs. FileKB is the rest: the program's own pages.
	OwnKB, FileKB int
}

// Family returns the process with that id, then all its descendants.
func Family(pid int) []Process {
	var family []Process
	children := map[int][]Process{}
	folders, _ := filepath.Glob("/proc/[0-9]*") // The pattern is valid.
	for _, folder := range folders {
		if p, alive := readProcess(folder); alive && p.PID == pid {
			family = append(family, p)
		} else if alive {
			children[p.Parent] = append(children[p.Parent], p)
		}
	}
	for i := 0; i < len(family); i++ {
		argv, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", family[i].PID)) // It may have ended since.
		family[i].Name, _, _ = strings.Cut(string(argv), "\x00")
		family = append(family, children[family[i].PID]...)
	}
	return family
}

func readProcess(folder string) (p Process, alive bool) {
	status, err := os.ReadFile(folder + "/status")
	for line := range strings.Lines(string(status)) {
		key, value, _ := strings.Cut(line, ":")
		number, _ := strconv.Atoi(strings.Trim(value, " \t\nkB")) // The keys below all have numbers.
		switch key {
		case "Pid":
			p.PID = number
		case "PPid":
			p.Parent = number
		case "Threads":
			p.Threads = number
		case "RssAnon", "RssShmem":
			p.OwnKB += number
		case "RssFile":
			p.FileKB = number
		}
	}
	return p, err == nil
}

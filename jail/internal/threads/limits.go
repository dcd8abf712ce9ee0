package threads

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const unlimited = math.MaxInt32

// limits bound the number of tasks, which are processes and threads alike.
type limits struct {
	// userTasks is how many of this user's tasks /proc may show.
	userTasks int
	cgroups   []cgroup
}

type cgroup struct {
	max int
	// current is its pids.current, kept open since a confined thread may be unable to open it.
	current *os.File
}

func findLimits(userTasks int) limits {
	found := limits{userTasks: max(1, userTasks)}
	for line := range strings.Lines(read("/proc/self/cgroup")) {
		top, fields := "/sys/fs/cgroup", strings.SplitN(strings.TrimSpace(line), ":", 3)
		// cgroup v2 names no controller, and is mounted at the top.
		if len(fields) < 3 || fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "pids") {
			continue
		}
		top = filepath.Join(top, fields[1])
		// In a container the top may be the container's own cgroup, with nothing at the path below it.
		for dir := filepath.Join(top, fields[2]); strings.HasPrefix(dir, top); dir = filepath.Dir(dir) {
			if limit, err := strconv.Atoi(read(dir + "/pids.max")); err != nil { // missing, or "max"
				continue
			} else if current, err := os.Open(dir + "/pids.current"); err == nil {
				found.cgroups = append(found.cgroups, cgroup{limit, current})
			}
		}
	}
	return found
}

// UserLimit returns RLIMIT_NPROC, which does not bind the host's root.
func UserLimit() int {
	var limit unix.Rlimit
	isHostRoot := os.Getuid() == 0 && slices.Equal(strings.Fields(read("/proc/self/uid_map")), []string{"0", "0", "4294967295"})
	if isHostRoot || unix.Getrlimit(unix.RLIMIT_NPROC, &limit) != nil {
		return unlimited
	}
	return int(min(limit.Cur, unlimited))
}

// room returns how many more tasks can be made.
func (l limits) room() int {
	room := l.userTasks - countTasks(l.userTasks)
	for _, group := range l.cgroups {
		var text [32]byte
		n, _ := group.current.ReadAt(text[:], 0) // it ends in io.EOF
		current, _ := strconv.Atoi(strings.TrimSpace(string(text[:n])))
		room = min(room, group.max-current)
	}
	return room
}

// UserRoom returns how much of [UserLimit] is left for a new PID namespace, whose /proc shows no other task.
func UserRoom() int { return limits{userTasks: UserLimit()}.room() }

// countTasks returns how many tasks this user has. Far from the limit it may return more.
func countTasks(limit int) (count int) {
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) == nil && limit-2*int(machine.Procs) > plenty { // which spares the search
		return int(machine.Procs)
	}
	entries, _ := os.ReadDir("/proc") // what cannot be seen is not counted
	for _, entry := range entries {
		var tasks unix.Stat_t // a directory's links are its subdirectories and two more
		if entry.Name()[0] <= '9' && unix.Stat("/proc/"+entry.Name()+"/task", &tasks) == nil && int(tasks.Uid) == os.Getuid() {
			count += int(tasks.Nlink) - 2
		}
	}
	return count
}

func read(path string) string {
	text, _ := os.ReadFile(path) // a missing setting is an empty one
	return strings.TrimSpace(string(text))
}

package journal

import (
	"bytes"
	"os"
	"strconv"
)

// buildFinder tells whether a thread works for make or ninja, which decide by file times what to
// build. What they write is output, and must get its old time back when it is restored.
type buildFinder struct {
	// thread is the last one that was asked about, and found the answer.
	thread int
	found  bool
}

func (b *buildFinder) startedByBuild(thread int) bool {
	if thread == b.thread {
		return b.found
	}
	b.thread, b.found = thread, false
	const maxDepth = 64
	for pid, depth := thread, 0; pid > 1 && pid != os.Getpid() && depth < maxDepth; depth++ {
		// The line starts with "PID (NAME) STATE PARENT", and the name may hold anything.
		stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
		start, end := bytes.IndexByte(stat, '('), bytes.LastIndexByte(stat, ')')
		fields := bytes.Fields(stat[end+1:])
		if start < 0 || end < start || len(fields) < 2 {
			break
		}
		switch string(stat[start+1 : end]) {
		case "make", "gmake", "bmake", "ninja", "ninja-build", "samu":
			b.found = true
			return true
		}
		pid, _ = strconv.Atoi(string(fields[1]))
	}
	return false
}

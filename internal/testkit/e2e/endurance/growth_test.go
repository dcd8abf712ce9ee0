package endurance_test

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// readingCount readings are spread evenly over the calls.
const readingCount = 15

// gauge is one kind of resource, in one kind of process.
type gauge struct{ process, resource string }

// reading has, for each gauge, the most that any process of its kind holds.
type reading map[gauge]int

// allowance is how far each resource may lie above its early peak. Go's runtime keeps the threads
// and some of the heap of its busiest moment, and a later moment may be a little busier.
var allowance = map[string]int{"descriptors": 0, "mounts": 0, "threads": 6, "kB": 3000}

// settling replaces the allowance for a warm worker, which makes so little garbage that Go can take thousands of
// calls to collect it first. That happens at 4 MB, and the runtime then opens its epoll and its eventfd, once.
var settling = map[gauge]int{{workerName, "kB"}: 4096, {workerName, "descriptors"}: 2}

// readAtRest waits until no process is left but marex, its warden and its warm workers, and reads their gauges.
func readAtRest(t *testing.T, pid int) reading {
	const warmWorkers = 4
	var family []e2e.Process
	atRest := eventually(func() bool {
		family = e2e.Family(os.Getpid())[1:] // Orphans come to the test.
		count := map[string]int{}
		for _, p := range family {
			count[p.Name]++
		}
		return count[wardenName] == 1 && count[workerName] <= warmWorkers && len(family) == 2+count[workerName]
	})
	if !atRest {
		t.Fatalf("with no call under way there are these processes: %+v", family)
	}
	r := reading{}
	for _, p := range family {
		if p.PID == pid {
			p.Name = "marex"
		}
		mounts, _ := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", p.PID)) // A cancelled worker may end only now.
		for resource, amount := range map[string]int{
			"descriptors": descriptors(t, p.PID), "mounts": bytes.Count(mounts, []byte("\n")), "threads": p.Threads, "kB": p.OwnKB,
		} {
			g := gauge{p.Name, resource}
			r[g] = max(r[g], amount)
		}
	}
	// The number of these helpers goes up and down, and each has its share of the others' descriptors.
	for _, p := range family {
		if pipes, ok := map[string]int{workerName: 3, "bash": 2}[p.Name]; ok {
			r[gauge{"marex", "descriptors"}] -= pipes
			r[gauge{wardenName, "descriptors"}] -= 3 // its listener, and two folders in /proc
		}
	}
	return r
}

func descriptors(t *testing.T, pid int) int {
	folder := fmt.Sprintf("/proc/%d/fd", pid)
	// From Linux 6.2 the size is the count, and needs no right to look into the process.
	if info, err := os.Stat(folder); err == nil && info.Size() > 0 {
		return int(info.Size())
	}
	entries, err := os.ReadDir(folder)
	if os.IsPermission(err) && os.Getuid() != 0 {
		testhost.Lacks(t, "root or Linux 6.2, to count the warden's descriptors")
	}
	return len(entries)
}

// wantNoGrowth compares the low of the last third of the readings with the high of the first.
// What comes and goes passes, and what only accumulates does not.
func wantNoGrowth(t *testing.T, readings []reading) {
	series := map[gauge][]int{}
	for _, r := range readings {
		for g, amount := range r {
			series[g] = append(series[g], amount)
		}
	}
	for g, amounts := range series {
		third := (len(amounts) + 2) / 3
		allowed := cmp.Or(settling[g], allowance[g.resource])
		if slices.Min(amounts[len(amounts)-third:]) > slices.Max(amounts[:third])+allowed {
			t.Errorf("the %s of %s grew: %v", g.resource, g.process, amounts)
		} else {
			t.Logf("%s of %s: %v", g.resource, g.process, amounts)
		}
	}
}

// Package threads keeps a Go program alive when a command uses up the tasks that
// RLIMIT_NPROC or a cgroup's pids.max allows them both.
//
// Go aborts if it cannot make a thread, but it never ends an idle one and uses those
// first. So this package has it make spare threads while there is room, and refuses
// work that would need more than are left.
package threads

import (
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// forRuntime spare threads are never handed out: Go needs them for its own scheduling.
	forRuntime = 3
	// forWork more are kept, beside one for each processor.
	forWork = 9
	// With room for plenty more tasks, making the spare threads can wait, which a short run never pays for.
	plenty = 1024
	// perTask is less time than the kernel takes to make a task.
	perTask  = 5 * time.Microsecond
	maxDelay = 100 * time.Millisecond
)

// The threads of a process are one resource, so this state is too.
var state struct {
	sync.Mutex
	limits limits
	// spare is how many idle threads are known to exist. due is set while a refill is scheduled.
	spare int
	due   bool
}

// Keep has the process keep spare threads. userTasks is how many of the user's tasks its /proc may show: see [UserLimit].
func Keep(userTasks int) {
	state.Lock()
	defer state.Unlock()
	if state.limits.userTasks == 0 {
		state.limits = findLimits(userTasks)
	}
	refillSoon(0)
}

// Take must come before work that ends n threads, or holds them for long. It returns EAGAIN if they cannot be had.
func Take(n int) error {
	state.Lock()
	defer state.Unlock()
	if state.limits.userTasks == 0 { // Keep has not been called
		return nil
	}
	if !refillSoon(n) && state.spare-n < forRuntime {
		return unix.EAGAIN
	}
	state.spare = max(0, state.spare-n)
	return nil
}

func wanted() int { return runtime.GOMAXPROCS(0) + forWork }

// refillSoon makes up for the threads that are missing once n are taken, before
// any command can reach the limit. It reports whether that limit is far off.
func refillSoon(n int) (far bool) {
	if state.spare-n > wanted()-forWork/3 { // a few may go first, so that not every call pays
		return false
	}
	room := state.limits.room()
	if room < plenty {
		refill(room)
		return false
	}
	if !state.due && room < unlimited/2 {
		state.due = true
		time.AfterFunc(min(time.Duration(room)*perTask, maxDelay), func() {
			state.Lock()
			defer state.Unlock()
			state.due = false
			refill(state.limits.room())
		})
	}
	return true
}

// refill uses at most half of the room, since a command may be forking meanwhile.
func refill(room int) {
	count := min(wanted(), state.spare+room/2)
	if count <= state.spare {
		return
	}
	// Each goroutine holds a thread until all have one, and then leaves it idle.
	var holding, done sync.WaitGroup
	holding.Add(count)
	for range count {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			holding.Wait()
		})
	}
	done.Wait()
	state.spare = count
}

package runner

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"marex/jail"
	"marex/risk"
)

const (
	// MaxJobs is the most background jobs that run at once.
	MaxJobs = 32
	// maxEndedJobs is how many ended jobs wait to be read before the oldest is forgotten.
	maxEndedJobs = 32
	maxJobWait   = 10 * time.Minute
	jobLabel     = 120 // bytes of a command in the list of jobs
)

// job is a Bash command that outlives its call.
type job struct {
	*shell
	done chan struct{}
	end  shellEnd // set when done is closed
}

func (j *job) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// jobTable holds the jobs that are running, or whose end has not been read.
type jobTable struct {
	mu     sync.Mutex
	jobs   map[int]*job
	lastID int
	slots  int // jobs that are starting or running
}

func (t *jobTable) running() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.slots
}

func (t *jobTable) reserve() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.slots == MaxJobs {
		return fmt.Errorf("%d background jobs are running already; stop one with %s", MaxJobs, toolJob)
	}
	t.slots++
	return nil
}

func (t *jobTable) free() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slots--
}

func (t *jobTable) add(j *job) (id int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.jobs == nil {
		t.jobs = map[int]*job{}
	}
	ended := slices.DeleteFunc(slices.Sorted(maps.Keys(t.jobs)), func(id int) bool { return !t.jobs[id].ended() })
	for _, id := range ended[:max(0, len(ended)-maxEndedJobs)] {
		delete(t.jobs, id)
	}
	t.lastID++
	t.jobs[t.lastID] = j
	return t.lastID
}

// start starts a job, which takes the flight over and lands it when it ends.
func (t *jobTable) start(f *flight, script string, timeout time.Duration) Result {
	if err := t.reserve(); err != nil {
		return f.fail(err)
	}
	sh, err := f.startShell(script, timeout, &output{})
	if err != nil {
		t.free()
		return f.fail(err)
	}
	j := &job{shell: sh, done: make(chan struct{})}
	id := t.add(j)
	f.unlink()
	f.detached, f.state = true, Done
	if warning := f.undoWarning(); warning != "" {
		f.note("%s", warning)
	}
	result := f.result(fmt.Sprintf("Started job %d. Use %s with this id to read its output or stop it.", id, toolJob))
	go func() {
		defer f.dispose()
		j.end = sh.wait()
		t.free()
		close(j.done)
	}()
	return result
}

type jobArgs struct {
	ID   int     `json:"id"`
	Wait float64 `json:"wait"`
	Stop bool    `json:"stop"`
}

func (r *Runner) decodeJob(args jobArgs) (*action, error) {
	if args.Wait < 0 || args.Wait > maxJobWait.Seconds() {
		return nil, fmt.Errorf("wait is in seconds, from 0 to %.0f", maxJobWait.Seconds())
	}
	// This starts nothing and changes no file, so even review may stop a job that was started before it.
	reason := risk.Reason{Level: risk.Low, Text: "reads or stops a background job"}
	return &action{
		assessment: risk.Assessment{Level: risk.Low, Reasons: []risk.Reason{reason}},
		run:        func(f *flight) Result { return r.jobs.visit(f, args) },
	}, nil
}

func (t *jobTable) visit(f *flight, args jobArgs) Result {
	t.mu.Lock()
	j := t.jobs[args.ID]
	t.mu.Unlock()
	switch {
	case args.ID == 0 && args.Stop:
		return f.fail(errors.New("stop needs an id\n" + t.list()))
	case args.ID == 0:
		f.land(Outcome{State: Done})
		return f.result(t.list())
	case j == nil:
		return f.fail(fmt.Errorf("there is no job %d, or its end has been read already\n%s", args.ID, t.list()))
	case args.Stop:
		j.flight.cancel(nil)
		<-j.done
	case args.Wait > 0:
		select {
		case <-j.done:
		case <-f.ctx.Done():
		case <-time.After(time.Duration(args.Wait * float64(time.Second))):
		}
	}
	f.land(f.commandOutcome(jail.Result{}, nil))
	if !j.ended() {
		printed := j.printed.take()
		notes := append(j.flight.takeNotes(), fmt.Sprintf("Job %d is still running.", args.ID))
		result := f.result("", notes...)
		result.Content = compose(printed.text, []string{result.Content})
		return result
	}
	t.mu.Lock()
	delete(t.jobs, args.ID)
	t.mu.Unlock()
	f.note("Job %d has ended.", args.ID)
	result := j.report(f, j.end)
	result.State = Done // the job may have failed, but reading it did not
	return result
}

func (t *jobTable) list() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.jobs) == 0 {
		return "There are no background jobs."
	}
	var text strings.Builder
	for _, id := range slices.Sorted(maps.Keys(t.jobs)) {
		j, state := t.jobs[id], "running"
		if j.ended() {
			state = "ended"
		}
		label, _, _ := strings.Cut(j.flight.subject, "\n")
		fmt.Fprintf(&text, "job %d, %s: %s\n", id, state, label[:fit(label, jobLabel, false)])
	}
	return text.String()
}

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"marex/jail"
	"marex/risk"
	"marex/runner/internal/tools"
)

const (
	// MaxJobs is the most background jobs that run at once.
	MaxJobs = 32
	// maxEndedJobs is how many ended jobs wait to be read before the oldest is forgotten.
	maxEndedJobs = 32
	maxJobWait   = 10 * time.Minute
	jobLabel     = 120 // bytes of a command in the list of jobs
)

// backgroundJob is a Bash command that outlives its call.
type backgroundJob struct {
	*invocation
	printed commandOutput
	wait    func() Output
	done    chan struct{}
	report  report // set when done is closed

	jail      *jail.Jail
	process   *jail.Process
	published sync.Map // of ports
}

func (j *backgroundJob) ended() bool {
	select {
	case <-j.done:
		return true
	default:
		return false
	}
}

// jobTable holds the jobs that are running, or whose end has not been read.
type jobTable struct {
	running atomic.Int32 // with those that are starting

	mu     sync.Mutex
	jobs   map[int]*backgroundJob
	lastID int
}

func (t *jobTable) start(x *Execution, script string, timeout time.Duration) Output {
	job := &backgroundJob{invocation: x.invocation, printed: commandOutput{whole: new(clip)}, done: make(chan struct{})}
	err := fmt.Errorf("%d background jobs are running already; stop one with %s", MaxJobs, toolJob)
	if t.running.Add(1) <= MaxJobs {
		job.process, job.wait, err = startBash(x, script, timeout, &job.printed)
		job.jail = x.jail
	}
	if err != nil {
		t.running.Add(-1)
		return Output{Err: err}
	}
	return Output{
		Text:    fmt.Sprintf("Started job %d. Use %s with this id to read its output or stop it.", t.add(job), toolJob),
		started: job,
		explain: func(State) []string { return x.verdict.undoWarnings() },
	}
}

func (t *jobTable) add(job *backgroundJob) (id int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.jobs == nil {
		t.jobs = map[int]*backgroundJob{}
	}
	ended := slices.DeleteFunc(slices.Sorted(maps.Keys(t.jobs)), func(id int) bool { return !t.jobs[id].ended() })
	for _, id := range ended[:max(0, len(ended)-maxEndedJobs)] {
		delete(t.jobs, id)
	}
	t.lastID++
	t.jobs[t.lastID] = job
	return t.lastID
}

func (t *jobTable) find(id int) *backgroundJob {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.jobs[id]
}

func (t *jobTable) end(job *backgroundJob, final report) {
	job.report = final
	t.running.Add(-1)
	close(job.done)
}

type jobArgs struct {
	ID   int     `json:"id"`
	Wait float64 `json:"wait"`
	Stop bool    `json:"stop"`
}

func jobTool() Tool {
	return Tool{
		Spec: Spec{
			Name:        toolJob,
			Description: "Get a background job's new output and state, or stop it. With no id, list the jobs.",
			Schema: tools.Schema("", `"id":{"type":"integer"},`+
				`"wait":{"type":"number","description":"Seconds to wait for it to end"},`+
				`"stop":{"type":"boolean"}`),
		},
		Prepare: func(r *Runner, encoded json.RawMessage) (Action, error) {
			var args jobArgs
			err := json.Unmarshal(encoded, &args)
			if err == nil && (args.Wait < 0 || args.Wait > maxJobWait.Seconds()) {
				err = fmt.Errorf("wait is in seconds, from 0 to %.0f", maxJobWait.Seconds())
			}
			// This starts nothing and changes no file, so even review may stop a job that was started before it.
			rating := rated(risk.Low, "reads or stops a background job")
			return Action{Rating: rating, Run: func(x *Execution) Output { return r.jobs.read(x.ctx, args) }}, err
		},
	}
}

// read is the body of the Job tool.
func (t *jobTable) read(ctx context.Context, args jobArgs) Output {
	job := t.find(args.ID)
	switch {
	case args.ID == 0 && args.Stop:
		return Output{Err: errors.New("stop needs an id\n" + t.list())}
	case args.ID == 0:
		return Output{Text: t.list()}
	case job == nil:
		return Output{Err: fmt.Errorf("there is no job %d, or its end has been read already\n%s", args.ID, t.list())}
	case args.Stop:
		job.cancel(nil)
		<-job.done
	case args.Wait > 0:
		select {
		case <-job.done:
		case <-ctx.Done():
		case <-time.After(time.Duration(args.Wait * float64(time.Second))):
		}
	}
	if !job.ended() {
		return Output{printed: new(job.printed.take()), explain: func(State) []string {
			return append(job.notes.take(), fmt.Sprintf("Job %d is still running.", args.ID))
		}}
	}
	t.mu.Lock()
	delete(t.jobs, args.ID)
	t.mu.Unlock()
	// The job may have failed, but reading it has not.
	return Output{printed: job.report.printed, collected: &job.report.ended, explain: func(State) []string {
		return append(slices.Clip(job.report.notes), fmt.Sprintf("Job %d has ended.", args.ID))
	}}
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
		label, _, _ := strings.Cut(j.action.Subject, "\n")
		fmt.Fprintf(&text, "job %d, %s: %s\n", id, state, label[:fit(label, jobLabel, false)])
	}
	return text.String()
}

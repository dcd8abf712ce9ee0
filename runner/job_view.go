package runner

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"marex/jail"
)

// Job describes a background job to the user. Keys are redacted from it.
type Job struct {
	ID      int
	Command string
	// Output is the start and the end of all that it has printed, whether or not the model has read that.
	Output string
	// State is empty while it runs. Exit is then its exit status.
	State State
	Exit  int
	// Ports lists the TCP ports on which it listens.
	Ports []JobPort
}

// JobPort is a port on which a [Job] listens.
type JobPort struct {
	Number uint16
	// OnHost says that the host's loopback has it: because it was published, or because the jail has no network of its own.
	OnHost bool
}

// Jobs lists the background jobs that are running, or whose end the model has not read, oldest first.
func (r *Runner) Jobs() (jobs []Job) {
	r.jobs.mu.Lock()
	table := maps.Clone(r.jobs.jobs)
	r.jobs.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(table)) {
		j := table[id]
		job := Job{ID: id, Command: j.action.Subject}
		if j.ended() {
			job.State, job.Exit = j.report.state, j.report.ended.Status
		} else {
			for _, port := range j.process.Ports() {
				_, published := j.published.Load(port)
				job.Ports = append(job.Ports, JobPort{port, published || j.jail.Status().Mode != ModeNamespaces})
			}
		}
		job.Output = j.printed.peek()
		jobs = append(jobs, job)
	}
	return redactValue(r.keyring(), jobs)
}

func (t *jobTable) findRunning(id int) (*backgroundJob, error) {
	if job := t.find(id); job != nil && !job.ended() {
		return job, nil
	}
	return nil, fmt.Errorf("job %d is not running", id)
}

// StopJob kills a job for the user, and returns once it has ended. The model can still read its output, and is then told who stopped it.
func (r *Runner) StopJob(id int) error {
	job, err := r.jobs.findRunning(id)
	if err != nil {
		return err
	}
	job.note("The user stopped this job.")
	job.cancel(nil)
	<-job.done
	return nil
}

type publishArgs struct {
	Job  int    `json:"job"`
	Port uint16 `json:"port"`
}

// PublishJob shows a port of the jail on the host's loopback until a job ends, and audits that as the user's call.
// It refuses the port of a credential or of a git remote, and [Options.OwnerPorts].
func (r *Runner) PublishJob(ctx context.Context, id int, port uint16) error {
	job, err := r.jobs.findRunning(id)
	if err != nil {
		return err
	}
	return r.invokeOwn(ctx, Call{Name: "Publish", Origin: FromUser}, publishArgs{id, port}, Policy{}, func(*Execution) (jail.Result, error) {
		err := job.jail.PublishFor(job.process, port)
		if err == nil {
			job.published.Store(port, true)
		}
		return jail.Result{}, err
	})
}

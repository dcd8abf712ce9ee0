// Package tools holds the bodies of the file and web tools, and the client
// that runs them. A body runs only in a worker: this same executable, started
// in the jail and taken over during package initialisation. The client trusts
// nothing that a worker sends.
package tools

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"marex/jail"
	"marex/runner/internal/proxy"
)

const (
	workerName = "marex-tool"
	// warmWorkers is how many reads of the workspace run at once.
	warmWorkers = 4
	// idleTime is how long they stay after the last read. A new one takes milliseconds, and each holds megabytes.
	idleTime    = time.Second
	readTimeout = 60 * time.Second
)

// Version identifies a file's content, or its absence. The empty version matches any.
type Version string

// Job is a tool call that has been approved.
type Job struct {
	Args Args
	// Path is the absolute, link-free file or folder to act on; the web tools have none.
	Path string
	// Dir is the folder from which paths are shown; empty means the workspace.
	Dir string
	// Policy is what the body may reach. Reads under a policy that opens no
	// path share warm workers; every other job gets a process of its own.
	Policy jail.Policy
	// Preview makes Write and Edit return their diff and change nothing.
	Preview bool
	// Version makes Write and Edit fail if the file has another.
	Version Version
	// Irreversible is [jail.Command.Irreversible], for Write and Edit.
	Irreversible func(path, cause string) bool
	// Proxy carries the connections of the web tools. The caller closes it, and limits their time.
	Proxy *proxy.Proxy
	// SearchURL is the SearXNG endpoint for WebSearch.
	SearchURL string
}

// Output is what a job gave. Its text is valid UTF-8.
type Output struct {
	// Text is for the model. Only that of WebFetch may need clipping to fit a result.
	Text string
	// Image is the picture that Read found, if any.
	Image Image
	// Diff is the unified diff of a Write or an Edit.
	Diff string
	// Version is the file's, after a Read, Write or Edit. After a preview it is
	// the version that the diff was made from.
	Version Version
	// Result is set, even with an error, if the job had a process of its own.
	Result jail.Result
}

// Client runs jobs in one jail. It is safe for concurrent use.
type Client struct {
	jail      *jail.Jail
	workspace string
	// A job takes a slot, which holds an idle worker or nil. Slots with workers are taken first.
	idle, empty chan *worker
	writing     chan struct{}
	retiring    *time.Timer
}

// NewClient returns a client for the jail of the workspace, given by its real path.
func NewClient(j *jail.Jail, workspace string) *Client {
	c := &Client{
		jail: j, workspace: workspace,
		idle: make(chan *worker, warmWorkers), empty: make(chan *worker, warmWorkers),
		writing: make(chan struct{}, 1),
	}
	for range warmWorkers {
		c.empty <- nil
	}
	c.retiring = time.AfterFunc(idleTime, c.retire)
	return c
}

// Close ends the idle workers. Call it once no job is running.
func (c *Client) Close() {
	c.retiring.Stop()
	c.retire()
}

func (c *Client) retire() {
	for {
		select {
		case w := <-c.idle:
			_, _ = w.stop()
			c.empty <- nil
		default:
			return
		}
	}
}

// Run runs a job. The error is in words for the model. It is an [*Error] if
// the body failed, ctx's cause if that ended, and wraps [jail.ErrDied] if the jail has.
func (c *Client) Run(ctx context.Context, job Job) (Output, error) {
	if err := job.Args.Validate(); err != nil {
		return Output{}, err
	}
	args, err := json.Marshal(job.Args)
	if err != nil {
		return Output{}, err
	}
	tool := job.Args.Tool()
	req := request{
		Tool: tool.Name, Args: args,
		Workspace: []byte(c.workspace), Dir: []byte(job.Dir), Path: []byte(job.Path),
		Preview: job.Preview, Version: job.Version, SearchURL: job.SearchURL,
	}
	command := jail.Command{Self: true, Args: []string{workerName}, Policy: job.Policy}
	switch {
	case tool.Needs.Network():
		return c.runWeb(ctx, command, req, job.Proxy)
	case tool.Needs == ChangeFile && !job.Preview:
		command.Irreversible = job.Irreversible
		return c.runWrite(ctx, command, req)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, readTimeout, TimeoutError(readTimeout))
	defer cancel()
	if info, err := os.Lstat(job.Path); err == nil && info.IsDir() && tool.Needs == SearchWorkspace && !job.Policy.OpensPaths() {
		direct := command
		direct.Direct = true
		// Even the words of an error must not get out.
		if output, err := runOnce(ctx, c.jail, direct, req); err == nil {
			return output, nil
		}
	}
	// Without a supervisor, only what was there when a process started is hidden from it.
	if job.Policy.OpensPaths() || c.jail.Status().Unsupervised != "" {
		return runOnce(ctx, c.jail, command, req)
	}
	return c.runWarm(ctx, req)
}

// TimeoutError is the error of a job that ran out of time.
type TimeoutError time.Duration

func (t TimeoutError) Error() string {
	return fmt.Sprintf("the tool was stopped after %.0f seconds", time.Duration(t).Seconds())
}

func (TimeoutError) Unwrap() error { return context.DeadlineExceeded }

func (c *Client) runWeb(ctx context.Context, command jail.Command, req request, egress *proxy.Proxy) (Output, error) {
	if egress == nil {
		return Output{}, errors.New("this call has no network")
	}
	command.Proxy = egress.Serve
	for _, name := range []string{"SSL_CERT_FILE", "SSL_CERT_DIR"} {
		if value := os.Getenv(name); value != "" {
			command.Env = append(command.Env, name+"="+value)
		}
	}
	return runOnce(ctx, c.jail, command, req)
}

// runWrite runs one change at a time, so that two edits of a file cannot lose each other.
func (c *Client) runWrite(ctx context.Context, command jail.Command, req request) (Output, error) {
	select {
	case c.writing <- struct{}{}:
		defer func() { <-c.writing }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return Output{}, context.Cause(ctx)
	}
	// A change that is under way gets a moment to finish, rather than being cut in half.
	patient, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { cancel(context.Cause(ctx)) }) })()
	return runOnce(patient, c.jail, command, req)
}

func (c *Client) runWarm(ctx context.Context, req request) (Output, error) {
	var w *worker
	select {
	case w = <-c.idle:
	default:
		select {
		case w = <-c.idle:
		case <-c.empty:
		case <-ctx.Done():
			return Output{}, context.Cause(ctx)
		}
	}
	for {
		fresh := w == nil
		if fresh {
			var err error
			if w, err = startWorker(c.jail, jail.Command{Self: true, Args: []string{workerName}}); err != nil {
				c.empty <- nil
				return Output{}, err
			}
		}
		answer, err := w.exchange(ctx, req)
		if err == nil {
			c.idle <- w
			c.retiring.Reset(idleTime)
			return answer.output()
		}
		// A worker that had been idle may have died before this job, which is safe to repeat.
		if _, err = w.abandon(ctx, err); fresh || ctx.Err() != nil {
			c.empty <- nil
			return Output{}, err
		}
		w = nil
	}
}

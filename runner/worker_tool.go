package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"marex/approvals"
	"marex/jail"
	"marex/runner/internal/tools"
)

const webTimeout = 30 * time.Second

// workerTool returns the registry's entry for a tool of package tools, whose body runs in a jailed worker.
func workerTool(zero tools.Args) Tool {
	tool := zero.Tool()
	changes := tool.Needs == tools.ChangeFile
	return Tool{
		Spec: Spec{
			Name: tool.Name, Description: tool.Description, Schema: tool.Schema,
			ReadOnly: !changes, Destructive: changes, OpenWorld: tool.Needs.Network(),
		},
		Prepare: func(r *Runner, encoded json.RawMessage) (action Action, err error) {
			args, err := tools.Decode(zero, encoded)
			if normalizer, ok := args.(tools.Normalizer); ok {
				args = normalizer.Normalize(r.resolve)
			}
			switch err = cmp.Or(err, args.Validate()); {
			case err != nil:
			case tool.Needs.Network():
				action, err = r.webAction(args, tool.Needs)
			default:
				action, err = r.fileAction(args, tool.Needs)
			}
			action.Rating = rated(tool.Level, tool.Reason)
			return action, err
		},
		subject: func(encoded json.RawMessage) string {
			args, _ := tools.Decode(zero, encoded) // broken arguments have no subject
			subject, _ := args.Operands()
			return subject
		},
	}
}

func (r *Runner) webAction(args tools.Args, need tools.Needs) (Action, error) {
	action := Action{needs: needs{network: true}, Run: func(x *Execution) Output {
		ctx, cancel := context.WithCancelCause(x.ctx)
		defer cancel(nil)
		x.asker.timeout.start(webTimeout, func() { cancel(tools.TimeoutError(webTimeout)) })
		reply, err := runWorker(ctx, x, tools.Job{Args: args, SearchURL: r.options.SearchURL})
		if err != nil && x.ctx.Err() == nil && x.egress.refusedAny() {
			err = refuse(ByRule, "%w", err) // for a web tool, the connection is the whole call
		}
		return workerOutput(x, reply, err)
	}}
	action.Subject, _ = args.Operands()
	if need != tools.SearchEngine {
		return action, nil
	}
	// The search engine is approved for this call alone: the user has named it in the configuration.
	endpoint, err := url.Parse(r.options.SearchURL)
	if err != nil {
		return action, fmt.Errorf("searchUrl: %w", err)
	}
	port := "443"
	if endpoint.Scheme == "http" {
		port = "80"
	}
	host, err := approvals.ParseHost(net.JoinHostPort(endpoint.Hostname(), cmp.Or(endpoint.Port(), port)))
	if err != nil {
		return action, fmt.Errorf("searchUrl: %w", err)
	}
	action.needs.hosts = []approvals.Host{host}
	return action, nil
}

func (r *Runner) fileAction(args tools.Args, need tools.Needs) (Action, error) {
	_, given := args.Operands()
	target, err := r.resolve(given)
	job := tools.Job{Args: args, Path: target}
	action := Action{needs: needs{
		paths:         []access{{given: given, target: target, write: need == tools.ChangeFile}},
		workspaceOnly: need == tools.SearchWorkspace,
	}}
	if need == tools.ChangeFile {
		change := &fileChange{job: job, given: given}
		change.before, change.after = args.(tools.Change).Texts()
		action.diff, action.Run = change.diff, change.run
		return action, err
	}
	action.Run = func(x *Execution) Output {
		var reply tools.Output
		err := x.retry(func() (err error) {
			reply, err = runWorker(x.ctx, x, job)
			return err
		})
		// A read that failed, such as of a deleted file, forgets the old version, which would block a Write.
		if _, unreadable := errors.AsType[*tools.Error](err); need == tools.ReadFile && (err == nil || unreadable) {
			r.workers.setVersion(x.call, target, reply.Version)
		}
		return workerOutput(x, reply, err)
	}
	return action, err
}

// fileChange is a call of Write or Edit.
type fileChange struct {
	job   tools.Job
	given string
	// before and after are the texts as far as the arguments tell.
	before, after string
}

func (c *fileChange) diff(inv *invocation, policy Policy, mayRead bool) (string, error) {
	if !mayRead {
		return udiff.Unified(c.job.Path, c.job.Path, c.before, c.after), nil
	}
	previewed, err := c.preview(inv, policy)
	c.job.Version = previewed.Version // the change then applies only to the content that was shown
	return previewed.Diff, err
}

// preview makes the diff, in a recorded call of its own that can only read.
func (c *fileChange) preview(inv *invocation, policy Policy) (reply tools.Output, err error) {
	job := c.job
	job.Preview, job.Version = true, inv.runner.workers.version(inv.call, job.Path)
	call := Call{Name: toolPreview, Origin: FromMarex, Conversation: inv.call.Conversation, Turn: inv.call.Turn}
	readOnly := Policy{Read: policy.Write, RevealRead: policy.RevealWrite}
	err = inv.runner.invokeOwn(inv.ctx, call, tools.ReadArgs{FilePath: job.Path}, readOnly, func(x *Execution) (jail.Result, error) {
		reply, err = runWorker(x.ctx, x, job)
		return reply.Result, err
	})
	return reply, err
}

func (c *fileChange) run(x *Execution) Output {
	if strings.Contains(c.after, redacted) {
		previewed, _ := c.preview(x.invocation, x.verdict.policy) // the change itself meets the same error
		for line := range strings.Lines(previewed.Diff) {
			if strings.HasPrefix(line, "-") && x.runner.keyring().redactCut(line) != line {
				return Output{Err: fmt.Errorf("%s holds an API key or another secret, which you were shown as %s. This would replace it with that word, "+
					"so nothing was changed: use Edit on the other lines", c.given, redacted)}
			}
		}
	}
	workers := &x.runner.workers
	workers.changing.Lock()
	defer workers.changing.Unlock()
	c.job.Version = cmp.Or(c.job.Version, workers.version(x.call, c.job.Path))
	reply, err := runWorker(x.ctx, x, c.job)
	if err == nil {
		workers.setVersion(x.call, c.job.Path, reply.Version)
	}
	return workerOutput(x, reply, err)
}

func runWorker(ctx context.Context, x *Execution, job tools.Job) (tools.Output, error) {
	job.Dir = x.runner.dir
	job.Policy, job.Irreversible, job.Proxy = x.verdict.policy.forJail(), x.allowIrreversible, x.proxy
	return x.runner.workers.clientFor(x.jail, x.runner.workspace).Run(ctx, job)
}

func workerOutput(x *Execution, reply tools.Output, err error) Output {
	for _, denial := range reply.Result.Denials {
		// Every other rule was checked before the body ran.
		if err != nil && (denial.Rule == jail.RuleIrreversible || denial.Rule == jail.RuleGit || denial.Rule == jail.RuleProtected) {
			x.note("%s", x.explainer().Denial(denial))
		}
	}
	reply.Result.Status = 0 // a worker's exit status means nothing to the caller
	output := Output{Text: reply.Text, Err: err, ended: reply.Result, diff: reply.Diff}
	if reply.Image != "" {
		output.Images = []Image{{MediaType: reply.Image.MediaType(), Data: []byte(reply.Image)}}
	}
	return output
}

// workerPool holds what the worker tools keep between calls.
type workerPool struct {
	// changing is held from looking a version up until the next is stored.
	changing sync.Mutex

	mu       sync.Mutex
	jail     *jail.Jail
	client   *tools.Client
	versions map[seenFile]tools.Version // when the conversation last read or wrote the file
}

type seenFile struct{ conversation, path string }

func (p *workerPool) clientFor(open *jail.Jail, workspace string) *tools.Client {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.jail != open {
		if p.client != nil {
			p.client.Close()
		}
		p.jail, p.client = open, tools.NewClient(open, workspace)
	}
	return p.client
}

func (p *workerPool) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.client != nil {
		p.client.Close()
	}
}

func (p *workerPool) version(call Call, path string) tools.Version {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.versions[seenFile{call.Conversation, path}]
}

func (p *workerPool) setVersion(call Call, path string, version tools.Version) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.versions == nil {
		p.versions = map[seenFile]tools.Version{}
	}
	file := seenFile{call.Conversation, path}
	if p.versions[file] = version; version == "" {
		delete(p.versions, file)
	}
}

package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff"
	"github.com/bmatcuk/doublestar/v4"

	"marex/jail"
	"marex/risk"
	"marex/runner/internal/tools"
)

// previewTool is the tool name in the record of reading a file to make a diff.
const previewTool = "preview"

// fileTools holds what the file tools keep between calls.
type fileTools struct {
	// changing is held from looking a version up until the next is stored.
	changing sync.Mutex

	mu       sync.Mutex
	jail     *jail.Jail
	client   *tools.Client
	versions map[string]tools.Version // of each file, when a call last read or wrote it
}

func (t *fileTools) clientFor(open *jail.Jail, workspace string) *tools.Client {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.jail != open {
		if t.client != nil {
			t.client.Close()
		}
		t.jail, t.client = open, tools.NewClient(open, workspace)
	}
	return t.client
}

func (t *fileTools) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.client != nil {
		t.client.Close()
	}
}

func (t *fileTools) version(path string) tools.Version {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.versions[path]
}

func (t *fileTools) remember(path string, version tools.Version) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.versions == nil {
		t.versions = map[string]tools.Version{}
	}
	if t.versions[path] = version; version == "" {
		delete(t.versions, path)
	}
}

// fileAction returns the action of a tool that works on one path.
func (r *Runner) fileAction(tool string, args tools.Args, path string) (*action, error) {
	if err := args.Validate(); err != nil {
		return nil, err
	}
	target, err := r.locate(path)
	if err != nil {
		return nil, err
	}
	act := &action{
		assessment: risk.Tool(tool),
		paths:      []access{{given: path, target: target}},
		inside:     tool == toolGlob || tool == toolGrep,
	}
	act.run = func(f *flight) Result {
		job := tools.Job{Args: args, Path: target}
		var output tools.Output
		err := f.retry(func() (err error) {
			output, err = f.runJob(job)
			return err
		})
		// After a read that failed, such as of a deleted file, no earlier one stands in the way of a Write.
		if _, unreadable := errors.AsType[*tools.Error](err); tool == toolRead && (err == nil || unreadable) {
			r.files.remember(target, output.Version)
		}
		return f.landJob(output, err)
	}
	return act, nil
}

func (r *Runner) decodeGlob(args tools.GlobArgs) (*action, error) {
	// A pattern can name its own folder, which is then checked as path is.
	folder, pattern := doublestar.SplitPattern(args.Pattern)
	if filepath.IsAbs(folder) || strings.HasPrefix(folder+"/", "~/") {
		args.Path, args.Pattern = folder, pattern
	} else if r.strays(args.Path, folder) {
		args.Path, args.Pattern = strings.TrimPrefix(cmp.Or(args.Path, ".")+"/"+folder, "./"), pattern
	}
	return r.fileAction(toolGlob, args, args.Path)
}

// strays reports whether the way from base to folder goes up or through a link, which a walk does not.
func (r *Runner) strays(base, folder string) bool {
	start, _ := r.locate(base) // an error comes again when the path is checked
	end, _ := r.locate(start + "/" + folder)
	return slices.Contains(strings.Split(folder, "/"), "..") || end != filepath.Join(start, folder)
}

// changeAction returns the action of Write or Edit. sketch returns the text before and after, as far as the arguments tell.
func (r *Runner) changeAction(tool string, args tools.Args, path string, sketch func() (before, after string)) (*action, error) {
	act, err := r.fileAction(tool, args, path)
	if err != nil {
		return nil, err
	}
	act.paths[0].write = true
	job := tools.Job{Args: args, Path: act.paths[0].target}
	act.preview = func(f *flight, mayRead bool) (string, error) {
		if !mayRead {
			before, after := sketch()
			return udiff.Unified(job.Path, job.Path, before, after), nil
		}
		// What is applied must be what was shown.
		previewed, err := f.preview(job)
		job.Version = previewed.Version
		return previewed.Diff, err
	}
	act.run = func(f *flight) Result {
		if _, after := sketch(); strings.Contains(after, redacted) && f.losesKey(job) {
			return f.fail(fmt.Errorf("%s holds an API key, which you were shown as %s. This would replace the key with that word, "+
				"so nothing was changed: use Edit on the other lines", path, redacted))
		}
		r.files.changing.Lock()
		if job.Version == "" {
			job.Version = r.files.version(job.Path)
		}
		output, err := f.runJob(job)
		if err == nil {
			r.files.remember(job.Path, output.Version)
		}
		r.files.changing.Unlock()
		return f.landJob(output, err)
	}
	return act, nil
}

// losesKey reports whether a change removes a line that holds a key.
func (f *flight) losesKey(job tools.Job) bool {
	previewed, _ := f.preview(job) // the change itself meets the same error
	for line := range strings.Lines(previewed.Diff) {
		if strings.HasPrefix(line, "-") && f.keys.holds(line) {
			return true
		}
	}
	return false
}

// preview makes a change's diff, in a recorded call of its own that can only read.
func (f *flight) preview(job tools.Job) (output tools.Output, err error) {
	job.Preview, job.Version = true, f.runner.files.version(job.Path)
	job.Policy = jail.Policy{Read: f.policy.Write, RevealRead: f.policy.RevealWrite}
	err = f.runner.errand(f.ctx, errand{
		origin: FromMarex, tool: previewTool, args: tools.ReadArgs{FilePath: job.Path}, policy: job.Policy,
		run: func(ctx context.Context, open *jail.Jail) (jail.Result, error) {
			output, err = f.runner.files.clientFor(open, f.runner.workspace).Run(ctx, job)
			return output.Result, err
		},
	})
	return output, err
}

func (f *flight) runJob(job tools.Job) (tools.Output, error) {
	job.Policy, job.Irreversible, job.Proxy = f.policy, f.askIrreversible, f.egress.proxy
	return f.runner.files.clientFor(f.jail, f.runner.workspace).Run(f.ctx, job)
}

// landJob lands the flight of a file or web tool.
func (f *flight) landJob(output tools.Output, err error) Result {
	for _, denial := range output.Result.Denials {
		// Whatever else could be in the way was settled before the body ran.
		if err != nil && (denial.Rule == jail.RuleIrreversible || denial.Rule == jail.RuleGit) {
			f.note("%s", f.denialNote(denial))
		}
	}
	outcome := f.commandOutcome(output.Result, err)
	outcome.State, outcome.Exit = f.stateOf(err), 0
	if outcome.State == Failed && f.egress.refusedAny() {
		outcome.State = Refused // for a web tool, the connection is the whole call
	}
	f.land(outcome)
	if err != nil {
		output.Text = err.Error()
	}
	result := f.result(f.keys.redactCut(output.Text))
	result.Diff, result.Changes = f.keys.redact(output.Diff), outcome.Changes
	return result
}

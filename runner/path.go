package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"marex/approvals"
	"marex/risk"
)

// action is a decoded call, with its paths resolved.
type action struct {
	assessment risk.Assessment
	// subject is the command, URL or query.
	subject string
	paths   []access
	// hosts are approved for this call by the user's own flags or settings.
	hosts []approvals.Host
	// shell is set for a command, and web for a web tool. The rest are file tools.
	shell, web bool
	// inside refuses outside paths without asking.
	inside bool
	// heldKey reports that a key was taken out of the arguments.
	heldKey bool
	// preview returns the change to show in a prompt. Unless it may read the
	// file, it goes by the arguments alone.
	preview func(f *flight, mayRead bool) (string, error)
	run     func(f *flight) Result
}

// Call runs a tool call to its end. Whatever goes wrong is in the result, in
// words for the model. A command's output is also given to live, if that is
// not nil, as it appears: in order, as valid UTF-8 with keys redacted, and
// never after Call has returned.
func (r *Runner) Call(ctx context.Context, call Call, live func(chunk string)) Result {
	// No tool gets a key. So, too, a prompt and a record leave out nothing of what runs.
	given := call.Args
	if len(given) <= MaxArgsBytes {
		call.Args = []byte(r.Redact(string(given)))
	}
	act, err := r.decode(call)
	if err == nil {
		act.heldKey = !bytes.Equal(call.Args, given)
	}
	return r.perform(ctx, call, act, err, live)
}

// perform takes a call the rest of the way. Even one that did not decode is recorded.
func (r *Runner) perform(ctx context.Context, call Call, act *action, undecoded error, live func(string)) Result {
	f, err := r.takeOff(ctx, call)
	if err != nil {
		return Result{State: Failed, Content: err.Error()}
	}
	defer f.release()
	f.live = live
	if err = undecoded; err == nil {
		err = f.admit(act)
	}
	if err = f.clear(err); err != nil {
		return f.result(err.Error())
	}
	return act.run(f)
}

// refusal is the error of a call that was understood, and not allowed.
type refusal struct {
	by Decider
	error
}

func (r *refusal) Unwrap() error { return r.error }

func refuse(by Decider, format string, args ...any) error {
	return &refusal{by, fmt.Errorf(format, args...)}
}

// deciderOf names what stopped a call.
func deciderOf(err error) Decider {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.by
	}
	return ByError
}

// preToolUse is the guard that goes by the tool's name alone, so that review
// holds whatever the risk engine or the user says.
func preToolUse(level risk.PermissionLevel, tool string) error {
	if level == risk.Review && slices.Contains([]string{toolBash, toolWrite, toolEdit, toolWebFetch, toolWebSearch}, tool) {
		return refuse(ByHook, "Refused: %s is blocked at the permission level review. "+
			"Work with Read, ListDir, Glob and Grep, and describe any change instead of making it", tool)
	}
	return nil
}

// admit decides whether the call runs, and under which policy.
func (f *flight) admit(act *action) error {
	f.rate(act)
	if act.heldKey {
		f.note("The arguments held an API key. No tool is given one, so the call has %s in its place.", redacted)
	}
	level, dangerous := f.intent.Permission, f.runner.options.DangerousCommands
	if err := preToolUse(level, f.intent.Tool); err != nil {
		return err
	}
	decision := risk.Decide(act.assessment, level, dangerous)
	if decision == risk.Block {
		return blocked(act.assessment, level)
	}
	changes := act.assessment.Level > risk.Low
	f.reach = reach{write: changes, folders: act.shell, network: changes && (act.shell || act.web)}
	if act.assessment.Level == risk.Dangerous && decision == risk.Allow {
		f.reach = reach{write: true, tightest: true}
		act.paths = nil
	}
	if err := f.openJail(); err != nil {
		return err
	}
	// All that is refused outright is found before the first question.
	requests, err := f.survey(act)
	if err != nil {
		return err
	}
	if decision == risk.Prompt {
		requests = append(requests, approvals.Request{
			Kind:  approvals.KindTool,
			Grant: approvals.OfferTool(f.intent.Tool, act.assessment.Level),
		})
	}
	f.setPolicy(act)
	if len(requests) == 0 {
		return nil
	}
	for _, request := range requests {
		if err := f.approve(act, request); err != nil {
			return err
		}
	}
	// A person takes time: the paths, the level, the grants and the jail may all have changed.
	for _, path := range act.paths {
		// The jail would open nothing through the new link; this says why.
		if now, _ := f.runner.locate(path.target); now != path.target {
			return fmt.Errorf("%s was replaced by a link while the prompt was up, so nothing was done; send the call again", path.given)
		}
	}
	if err := preToolUse(f.runner.Level(), f.intent.Tool); err != nil {
		return err
	}
	f.loaded = nil
	f.setPolicy(act)
	return f.openJail()
}

func (f *flight) rate(act *action) {
	f.assessment = act.assessment
	f.intent.Level, f.subject = act.assessment.Level, f.keys.redact(act.subject)
	for _, reason := range act.assessment.Reasons {
		reason.Part, reason.Text = f.keys.redact(reason.Part), f.keys.redact(reason.Text)
		reason.Targets = f.keys.redactAll(reason.Targets)
		f.intent.Reasons = append(f.intent.Reasons, reason)
	}
}

func blocked(assessment risk.Assessment, level risk.PermissionLevel) error {
	if assessment.Refused {
		return refuse(ByRule, "Refused: %s. Split it into smaller commands", assessment.Reasons[0].Text)
	}
	return refuse(ByLevel, "Refused: the permission level %q does not allow a %s call", level, assessment.Level)
}

package runner

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"marex/jail"
	"marex/risk"
)

// Call runs a tool call to its end. Whatever goes wrong is in the result, in
// words for the model. A command's output is also given to live, if that is
// not nil, as it appears: in order, as valid UTF-8 with keys redacted, and
// never after Call has returned.
func (r *Runner) Call(ctx context.Context, call Call, live func(chunk string)) Result {
	// Keys come out before decoding, so no tool gets one, and prompts and records show exactly what runs.
	given := call.Args
	if len(given) <= MaxArgsBytes {
		call.Args = []byte(r.Redact(string(given)))
	}
	action := r.decode(call)
	action.heldKey = !bytes.Equal(call.Args, given)
	r.addAllowed(&action.needs)
	return r.result(call, r.invoke(ctx, call, action, live))
}

// invokeOwn runs work that marex has built itself, such as a diff for a prompt or an undo, under a policy of its choice.
func (r *Runner) invokeOwn(ctx context.Context, call Call, args any, policy Policy, run func(*Execution) (jail.Result, error)) (err error) {
	if call.Args, err = json.Marshal(args); err != nil {
		return err
	}
	action := Action{Rating: risk.Assessment{Level: risk.Low}, needs: needs{exactly: &policy}, Run: func(x *Execution) (output Output) {
		output.ended, output.Err = run(x)
		return output
	}}
	if policy.writes() {
		action.Rating.Level, action.byUser = risk.Medium, call.Origin == FromUser
	}
	return r.invoke(ctx, call, action, nil).Err
}

// invoke is the one path: decide, execute, report. Even a call that is invalid or refused is recorded.
func (r *Runner) invoke(ctx context.Context, call Call, action Action, live func(string)) report {
	inv, err := r.newInvocation(ctx, call, action)
	if err != nil {
		return report{Output: Output{Err: err}, state: Failed}
	}
	// The caller can cancel only until invoke returns, since a background job outlives its call.
	defer context.AfterFunc(ctx, func() { inv.cancel(nil) })()

	verdict := decide(inv)
	x := newExecution(inv, verdict, live)
	if err := recordIntent(inv, verdict); err != nil {
		defer inv.close()
		err = fmt.Errorf("the call did not run, because its audit record cannot be written: %w", err)
		return newReport(x, Output{Err: errors.Join(verdict.refusal, err)}, Failed)
	}

	output := Output{Err: verdict.refusal}
	if verdict.refusal == nil {
		output = action.Run(x)
	}

	if job := output.started; job != nil {
		started := newReport(x, output, Done)
		go func() {
			defer inv.close()
			r.jobs.end(job, conclude(x, job.wait()))
		}()
		return started
	}
	defer inv.close()
	return conclude(x, output)
}

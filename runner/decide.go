package runner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"marex/approvals"
	"marex/jail"
	"marex/risk"
)

// verdict is what decide returns. Nothing changes it afterwards.
type verdict struct {
	// refusal is why the call does not run. If it is set, only by is too.
	refusal error
	by      Decider
	policy  Policy
	// tightest marks a dangerous command that runs unasked, with the workspace and nothing else.
	tightest bool
	jail     *jail.Jail
}

// refusedError is the error of a call that was understood, and not allowed.
type refusedError struct {
	by Decider
	error
}

func (r *refusedError) Unwrap() error { return r.error }

func refuse(by Decider, format string, args ...any) error {
	return &refusedError{by, fmt.Errorf(format, args...)}
}

// deciderOf names what stopped a call.
func deciderOf(err error) Decider {
	if refused, ok := errors.AsType[*refusedError](err); ok {
		return refused.by
	}
	return ByError
}

// preToolUse is the hook that makes review and plan mode hold whatever the risk engine, a grant or an answer says.
// It sees every call, and lets through only what is rated low or is the user's own command.
func preToolUse(level risk.PermissionLevel, call Call, action Action) error {
	switch tool := call.Name; {
	case call.LowOnly && action.Rating.Level != risk.Low:
		return refuse(ByHook, "Refused: this %s call is rated %s, and in plan mode or a read-only task only calls that read can run. "+
			"Describe the change instead of making it", tool, action.Rating.Level)
	case level != risk.Review, action.byUser:
	case slices.Contains([]string{toolBash, toolWrite, toolEdit, toolWebFetch, toolWebSearch}, tool):
		return refuse(ByHook, "Refused: %s is blocked at the permission level review. "+
			"Work with Read, ListDir, Glob and Grep, and describe any change instead of making it", tool)
	case action.Rating.Level != risk.Low:
		return refuse(ByHook, "Refused: the permission level %q does not allow a %s call", level, action.Rating.Level)
	}
	return nil
}

// decide is the first step: whether the call runs, in which jail, and under which policy.
func decide(inv *invocation) verdict {
	v, err := authorize(inv)
	if err == nil && inv.ctx.Err() != nil {
		err = refuse(ByCancel, "Cancelled before it ran")
	}
	if err == nil {
		v.jail, err = inv.runner.warm.ready(inv.call.Turn, v.policy.writes())
	}
	if err != nil {
		return verdict{refusal: err, by: deciderOf(err)}
	}
	return v
}

// authorize consults the hook, the risk engine and the user, in that order. Any of them can refuse.
func authorize(inv *invocation) (v verdict, err error) {
	r, action, tool := inv.runner, inv.action, inv.call.Name
	if action.invalid != nil {
		return v, action.invalid
	}
	if action.heldKey {
		inv.note("The arguments held an API key. No tool is given one, so the call has %s in its place.", redacted)
	}
	if err := preToolUse(inv.level, inv.call, action); err != nil {
		return v, err
	}

	v.by = ByLevel
	decision := risk.Decide(action.Rating, inv.level, r.options.DangerousCommands)
	// The user is not asked whether to run what they have just typed.
	typed := tool == toolBash && inv.call.Origin == FromUser && decision == risk.Prompt && action.Rating.Level < risk.Dangerous
	if action.byUser || typed {
		v.by, decision = ByUser, risk.Allow
	}
	toolRequest, err := checkCommand(inv)
	if err != nil {
		return v, err
	}
	if toolRequest.EachTime {
		decision = min(decision, risk.Prompt)
	}
	paths := slices.Clone(action.needs.paths)
	switch {
	case action.needs.exactly != nil && (action.byUser || action.Rating.Level == risk.Low):
		v.policy = *action.needs.exactly
		return v, nil
	case decision == risk.Block && action.Rating.Refused:
		return v, refuse(ByRule, "Refused: %s. Split it into smaller commands", action.Rating.Reasons[0].Text)
	case decision == risk.Block:
		return v, refuse(ByLevel, "Refused: the permission level %q does not allow a %s call", inv.level, action.Rating.Level)
	case decision == risk.Allow && action.Rating.Level == risk.Dangerous && !action.byUser:
		v.tightest, paths = true, nil
	}

	// Everything that is refused outright is found before the first question.
	if v.jail, err = r.warm.get(); err != nil {
		return v, err
	}
	requests, err := checkPaths(inv, v.jail, paths)
	if err != nil {
		return v, err
	}
	if decision == risk.Prompt && !pushAsksInstead(inv, toolRequest) {
		requests = append(requests, toolRequest)
	}
	v.policy = buildPolicy(inv, paths, v.tightest)
	if len(requests) == 0 || action.byUser {
		return v, nil
	}
	if v.by, err = (&asker{invocation: inv, verdict: v}).approveAll(requests); err != nil {
		return v, err
	}

	// The paths, the level and the grants may all have changed while the prompts were up.
	for _, path := range paths {
		// The jail would refuse to follow the new symlink anyway; this tells the model why.
		if now, _ := r.resolve(path.target); now != path.target {
			err = cmp.Or(err, fmt.Errorf("%s was replaced by a link while the prompt was up, so nothing was done; send the call again", path.given))
		}
	}
	v.policy = buildPolicy(inv, paths, v.tightest)
	return v, cmp.Or(err, preToolUse(r.Level(), inv.call, action))
}

// checkCommand holds a shell command against commandDeny, and returns the request to raise if the call must prompt.
func checkCommand(inv *invocation) (approvals.Request, error) {
	request := approvals.Request{Kind: approvals.KindTool, Grant: approvals.OfferTool(inv.call.Name, inv.action.Rating.Level)}
	if !inv.action.needs.shell {
		return request, nil
	}
	switch decision, entry := inv.grants().Standing().Denies(inv.action.Subject); {
	case decision == risk.Block:
		return request, refuse(ByRule, "Refused: commandDeny blocks `%s`, and no approval changes that. Do not try to reach the same end another way", entry)
	case decision == risk.Prompt && inv.call.Origin != FromUser:
		request.Grant, request.EachTime = nil, true
		request.Warnings = []string{fmt.Sprintf("marex cannot tell from the text whether this runs something that commandDeny blocks, such as `%s`.", entry)}
	}
	return request, nil
}

package acp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	sdk "github.com/coder/acp-go-sdk"

	"marex/approvals"
	"marex/internal/agent"
	"marex/internal/front/question"
)

// option is an answer as the editor offers it.
type option struct {
	sdk.PermissionOption
	choice approvals.Choice
}

func optionsFor(request approvals.Request) (options []option) {
	add := func(id sdk.PermissionOptionId, kind sdk.PermissionOptionKind, name string, choice approvals.Choice) {
		options = append(options, option{sdk.PermissionOption{OptionId: id, Kind: kind, Name: title(name)}, choice})
	}
	add("allow", sdk.PermissionOptionKindAllowOnce, "Allow once", approvals.Once)
	if request.Grant != nil {
		add("always", sdk.PermissionOptionKindAllowAlways, "Always: "+request.Grant.String(), approvals.Always)
	}
	if request.CommandGrant != nil {
		add("this-command", sdk.PermissionOptionKindAllowAlways, "This command: "+request.CommandGrant.String(), approvals.AlwaysCommand)
	}
	add("refuse", sdk.PermissionOptionKindRejectOnce, "Refuse", approvals.Refuse)
	return options
}

// ask is the queue's front end.
func (v *view) ask(ctx context.Context, request approvals.Request) (answer approvals.Answer, err error) {
	c, done := v.placeQuestion(request)
	defer func() { done(answer.Choice != approvals.Refuse) }()

	options := optionsFor(request)
	asked := sdk.RequestPermissionRequest{SessionId: v.session, ToolCall: sdk.ToolCallUpdate{
		ToolCallId: c.id,
		Title:      sdk.PatchSet(heading(request)),
		Kind:       sdk.PatchSet(c.kind),
		Status:     sdk.PatchSet(sdk.ToolCallStatusPending),
		Locations:  sdk.PatchSet(c.locations()),
		Content:    sdk.PatchSet(append([]sdk.ToolCallContent{verbatim(question.Describe(request))}, hunks(cmp.Or(request.Target, c.path), request.Diff)...)),
	}}
	for _, offered := range options {
		asked.Options = append(asked.Options, offered.PermissionOption)
	}
	response, err := v.editor.RequestPermission(ctx, asked)
	if err != nil {
		return answer, err
	}
	selected := response.Outcome.Selected
	if selected == nil {
		return answer, errors.New("the editor cancelled it without an answer")
	}
	i := slices.IndexFunc(options, func(o option) bool { return o.OptionId == selected.OptionId })
	if i < 0 {
		return answer, errors.New("the editor gave an answer that was not offered")
	}
	return approvals.Answer{Choice: options[i].choice}, nil
}

// heading holds the most telling facts, for an editor that shows the content only on request.
func heading(request approvals.Request) string {
	facts := slices.Concat([]string{request.Title(), request.Remote}, request.Details, []string{cmp.Or(request.Target, request.Path), request.Command})
	return title(strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), " · "))
}

// placeQuestion returns the call that a request is shown on. A background job or a server
// that is starting has none under way, so its request gets a call of its own.
func (v *view) placeQuestion(request approvals.Request) (c *call, done func(allowed bool)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	c, running := v.running[request.CallID]
	if !running {
		c = v.startCall(agent.CallEvent{Name: request.Title()}, "")
	}
	c.asking = true
	return c, func(allowed bool) {
		v.mu.Lock()
		defer v.mu.Unlock()
		switch c.asking = false; {
		case v.running[request.CallID] == c:
			v.showRunning(c)
		case running: // It has ended meanwhile.
		case allowed:
			v.endCall(c, agent.Result{Output: "Allowed."})
		default:
			v.endCall(c, agent.Result{Output: "Not allowed.", Failed: true})
		}
	}
}

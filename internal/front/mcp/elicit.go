package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/approvals"
	"marex/internal/front/question"
)

// elicitor puts a form to the person behind one call.
type elicitor func(context.Context, *sdk.ElicitParams) (*sdk.ElicitResult, error)

type elicitorKey struct{}

// quickestReader is less time than a person takes to read a form and answer it.
const quickestReader = time.Second

// withElicitor turns a reply that is no person's decision into an error, so that it is not recorded as the user's refusal.
func withElicitor(ctx context.Context, client *sdk.Implementation, elicit elicitor) context.Context {
	return context.WithValue(ctx, elicitorKey{}, elicitor(func(ctx context.Context, form *sdk.ElicitParams) (*sdk.ElicitResult, error) {
		sent := time.Now()
		result, err := elicit(ctx, form)
		switch {
		case err != nil:
			return nil, err
		case result.Action == "cancel":
			return nil, errors.New("the client cancelled the form without an answer, as `claude -p` and `codex exec` always do")
		case result.Action == "decline" && client != nil && client.Name == "codex-mcp-client" && time.Since(sent) < quickestReader:
			// Only its speed tells this reply from a person's.
			return nil, errors.New(`Codex declined the form at once, as it does when its approval_policy is "never"`) //nolint:staticcheck // It starts with a name.
		}
		return result, nil
	}))
}

// offersForms counts a client that names neither mode, as those did before there were two.
func offersForms(client *sdk.ClientCapabilities) bool {
	return client != nil && client.Elicitation != nil && (client.Elicitation.Form != nil || client.Elicitation.URL == nil)
}

// prompt is the queue's front end.
func prompt(ctx context.Context, request approvals.Request) (approvals.Answer, error) {
	elicit, ok := ctx.Value(elicitorKey{}).(elicitor)
	if !ok {
		return approvals.Answer{}, approvals.ErrNobody
	}
	result, err := elicit(ctx, &sdk.ElicitParams{Mode: "form", Message: question.Describe(request), RequestedSchema: form(request)})
	if err != nil {
		return approvals.Answer{}, err
	}
	return answerOf(result), nil
}

func form(request approvals.Request) json.RawMessage {
	choices := `"allow", `
	if request.Grant != nil {
		choices += `"always", `
	}
	if request.CommandGrant != nil {
		choices += `"this-command", `
	}
	choices += `"refuse"`
	return json.RawMessage(`{"type": "object", "properties": {
		"decision": {"type": "string", "title": "Decision", "enum": [` + choices + `]},
		"feedback": {"type": "string", "title": "If you refuse, tell the agent what to do differently"}}}`)
}

// answerOf takes an empty form that was accepted as a yes, since some clients show only accept and decline.
func answerOf(result *sdk.ElicitResult) approvals.Answer {
	feedback, _ := result.Content["feedback"].(string)
	feedback = strings.TrimSpace(feedback)
	switch decision := result.Content["decision"]; {
	case result.Action != "accept":
	case decision == "allow", decision == nil && feedback == "":
		return approvals.Answer{Choice: approvals.Once}
	case decision == "always":
		return approvals.Answer{Choice: approvals.Always}
	case decision == "this-command":
		return approvals.Answer{Choice: approvals.AlwaysCommand}
	}
	return approvals.Answer{Choice: approvals.Refuse, Feedback: feedback}
}

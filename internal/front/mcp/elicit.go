package mcp

import (
	"context"
	"encoding/json"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/approvals"
	"marex/internal/front/question"
)

// elicitor puts a form to the person behind one call.
type elicitor func(context.Context, *sdk.ElicitParams) (*sdk.ElicitResult, error)

type elicitorKey struct{}

func withElicitor(ctx context.Context, elicit elicitor) context.Context {
	return context.WithValue(ctx, elicitorKey{}, elicit)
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

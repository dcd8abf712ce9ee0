package mcp

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/approvals"
	"marex/internal/plain"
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
	result, err := elicit(ctx, &sdk.ElicitParams{Mode: "form", Message: describe(request), RequestedSchema: form(request)})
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

// describe says all that the terminal's panel does. Each line starts with words of marex's
// own or a bar, so that text in a command cannot pass for another line.
func describe(request approvals.Request) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s: %s\n", label, plain.Exact(value))
		}
	}
	block := func(label, value string) {
		if value == "" {
			return
		}
		lines := strings.Split(strings.TrimSuffix(value, "\n"), "\n")
		if len(lines) > 1 {
			label = fmt.Sprintf("%s (%d lines)", label, len(lines))
		}
		text.WriteString(label + ":\n")
		for _, line := range lines {
			text.WriteString("│ " + plain.Exact(line) + "\n")
		}
	}
	line("marex", request.Title())
	line("Tool", fmt.Sprintf("%s, %s risk", request.Tool, request.Level))
	block("Call", request.Command)
	line("Path", request.Path)
	if request.Target != request.Path {
		line("Real target", request.Target)
	}
	line("Host", request.Host)
	line("Remote", request.Remote)
	block("Details", strings.Join(request.Details, "\n"))
	for _, reason := range request.Reasons {
		line("Reason", reason.String())
	}
	for _, warning := range request.Warnings {
		line("Warning", warning)
	}
	line("The kernel will open", strings.Join(request.Opens, "; "))
	if request.Grant != nil {
		line(`"always" remembers`, request.Grant.String())
	}
	if request.CommandGrant != nil {
		line(`"this-command" remembers`, request.CommandGrant.String())
	}
	block("Change", request.Diff)
	return strings.TrimSuffix(text.String(), "\n")
}

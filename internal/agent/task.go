package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"marex/internal/model"
	"marex/risk"
	"marex/runner"
)

const (
	subagentNote = "\n\nYou are a subagent. Another agent gave you this task and sees only your last reply, so put in it all that was asked for."
	readOnlyNote = " Your task is read-only: only calls that read will run."

	overheardHeading = "The user has just sent this to the agent that started you. Heed it where it bears on your task, and stop if it says so:"

	maxTaskName = 24
)

type taskArgs struct {
	Prompt   string `json:"prompt"`
	Name     string `json:"name"`
	ReadOnly bool   `json:"read_only"`
}

// task is what makes an agent a subagent.
type task struct {
	// callID is that of the Task call.
	callID, name string
	readOnly     bool
}

func taskTool(ctx context.Context, t *turn) runner.Tool {
	return ownTool(runner.Spec{
		Name: ToolTask,
		Description: "Give a job, such as a wide search, to a subagent with a fresh context, and get back only its answer. " +
			"It sees nothing of this conversation. Read-only tasks in one reply run side by side.",
		Schema: json.RawMessage(`{"type":"object","properties":{"prompt":{"type":"string"},` +
			`"name":{"type":"string","description":"A word or two, shown to the user"},"read_only":{"type":"boolean"}},"required":["prompt"]}`),
	}, "each of the subagent's calls is rated by itself", parseTask, func(x *runner.Execution, args taskArgs) (string, error) {
		// The call's own context ends a moment after the turn's, in which the subagent could make one more request.
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(x.Context(), cancel)()
		answer, err := t.delegate(ctx, x.Call().ID, args)
		if ctx.Err() != nil {
			<-x.Context().Done() // so that the call is recorded as cancelled
		}
		return answer, err
	})
}

func parseTask(encoded json.RawMessage) (args taskArgs, err error) {
	if err = json.Unmarshal(encoded, &args); err == nil && isBlank(args.Prompt) {
		err = errors.New("prompt is required")
	}
	return args, err
}

// label is the name as a prompt's title shows it: letters and digits only, so that a model cannot word that title.
func (a taskArgs) label() string {
	words := strings.FieldsFunc(a.Name, func(r rune) bool { return !unicode.In(r, unicode.L, unicode.M, unicode.N) })
	name := []rune(strings.Join(words, "-"))
	return string(name[:min(len(name), maxTaskName)])
}

// heldToReading reports whether no call can change anything at present.
func (a *Agent) heldToReading() bool { return a.controls.Planning() || a.runner.Level() == risk.Review }

// delegate runs a subagent to its end, as part of this turn.
func (t *turn) delegate(ctx context.Context, callID string, args taskArgs) (string, error) {
	sub := &turn{account: t.account, parent: t, Agent: &Agent{setup: t.setup, task: &task{
		callID: callID, name: cmp.Or(args.label(), "task-"+callID[max(0, len(callID)-4):]), readOnly: args.ReadOnly || t.heldToReading(),
	}}}
	sub.tell(sourced(model.FromMarex, t.environment), model.TextPart(args.Prompt))
	if err := sub.converse(ctx); err != nil {
		return "", fmt.Errorf("the subagent did not finish, and any changes that it made remain: %w", err)
	}
	return sub.answer, nil
}

// qualify makes one of the subagent's names unique in the whole conversation.
func (k *task) qualify(name string) string { return k.callID + "/" + name }

// forward returns a subagent's event as the front end and the log get it. Its own messages stay private.
func (k *task) forward(event Event) (Event, bool) {
	switch event.Kind {
	case ToolStart, ToolOutput, ToolEnd:
		call := *event.Call
		call.ID = k.qualify(call.ID)
		event.Call = &call
	case Retry, Compacted: // Neither is about the parent's reply or history.
		event.Kind, event.History = Notice, nil
	case Notice, Spent:
	default:
		return Event{}, false
	}
	event.Agent = k.name
	return event, true
}

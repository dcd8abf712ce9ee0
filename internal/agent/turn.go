package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"marex/internal/model"
	"marex/runner"
)

// turn is the work on one thing that the user typed.
type turn struct {
	*Agent
	id      string
	sink    func(Event)
	summary Summary
	// meterErr is set once [Options.Meter] has ended the turn.
	meterErr error
}

func (t *turn) emit(event Event) {
	event.Time, event.Turn = time.Now(), t.id
	if !event.Kind.Live() {
		err := t.record(event)
		if err != nil && !t.unsaved {
			warning := Event{Kind: Notice, Time: event.Time, Turn: t.id, Text: "This session is not being saved: " + err.Error()}
			if event.Kind == TurnEnd {
				t.sink(warning)
			} else {
				defer t.sink(warning)
			}
		}
		t.unsaved = err != nil
	}
	t.sink(event)
}

func (t *turn) notice(format string, args ...any) {
	t.emit(Event{Kind: Notice, Text: t.runner.Redact(fmt.Sprintf(format, args...))})
}

// tell adds a message from the user to the conversation.
func (t *turn) tell(parts ...model.Part) {
	t.emit(Event{Kind: UserMessage, Message: &model.Message{Role: model.RoleUser, Parts: parts}})
}

// sourced returns a text for a user message that the user did not write.
func sourced(source model.Source, text string) model.Part {
	return model.Part{Kind: model.PartText, Text: text, Source: source}
}

// answer runs one of the model's calls. Whatever the model can put right is in the result; an error ends the turn.
func (t *turn) answer(ctx context.Context, call model.Call) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	args, _ := call.Object()
	if t.use(ctx, Call{ID: call.ID, Name: call.Name, Args: json.RawMessage(args)}).Failed && ctx.Err() == nil {
		if _, err := t.runner.Status(); errors.Is(err, runner.ErrUnavailable) {
			return err
		}
	}
	return ctx.Err()
}

// use takes a call down the runner's path, broken or not, so that it is audited.
func (t *turn) use(ctx context.Context, call Call) Result {
	request := runner.Call{ID: call.ID, Name: call.Name, Args: call.Args, Origin: runner.FromModel}
	if call.ByUser {
		request.Origin = runner.FromUser
	}
	named := t.announce(call)
	ended := t.runner.Call(ctx, request, func(chunk string) { t.emit(Event{Kind: ToolOutput, Call: named, Text: chunk}) })
	result := Result{
		Output:  ended.Content,
		Failed:  ended.IsError(),
		Refused: ended.State == runner.Refused,
		Diff:    ended.Diff,
		Millis:  ended.Duration.Milliseconds(),
	}
	t.summary.Calls++
	if result.Refused {
		t.summary.Refused++
	}
	t.emit(Event{Kind: ToolEnd, Call: named, Result: &result})
	return result
}

// announce emits a call's start. It returns the call as later events name it, without what may be a whole file.
func (t *turn) announce(call Call) *Call {
	if !json.Valid(call.Args) {
		call.Args = quote(string(call.Args))
	}
	t.emit(Event{Kind: ToolStart, Call: &call})
	return &Call{ID: call.ID, Name: call.Name, ByUser: call.ByUser}
}

// ownCall returns a call with one argument that the model did not ask for.
func ownCall(tool, name, value string) Call {
	return Call{ID: newID(), Name: tool, Args: fmt.Appendf(nil, "{%s:%s}", quote(name), quote(value)), ByUser: true}
}

func quote(text string) json.RawMessage {
	data, _ := json.Marshal(text) // A string always encodes.
	return data
}

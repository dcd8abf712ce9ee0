package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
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
func (t *turn) tell(text string) {
	t.emit(Event{Kind: UserMessage, Message: &model.Message{Role: model.RoleUser, Text: text}})
}

// converse is the loop.
func (t *turn) converse(ctx context.Context) error {
	for range t.maxSteps {
		reply, err := t.nextReply(ctx)
		if err != nil {
			return err
		}
		t.remarkOn(reply)
		if len(reply.Message.Calls) == 0 {
			t.summary.Answer = reply.Message.Text
			return nil
		}
		for _, call := range reply.Message.Calls {
			if err := t.answer(ctx, call); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("stopped at the turn limit of %d replies: ask the agent to go on, or raise maxSteps", t.maxSteps)
}

// remarkOn tells the user of a reply that is less than it seems.
func (t *turn) remarkOn(reply model.Reply) {
	switch {
	case reply.Truncated():
		t.notice("The reply stopped at the model's limit on output.")
	case reply.Finish == "content_filter" || reply.Finish == "refusal":
		t.notice("The endpoint's content filter stopped the reply.")
	case strings.TrimSpace(reply.Message.Text) == "" && len(reply.Message.Calls) == 0:
		t.notice("The model's reply was empty.")
	}
}

// ask sends the conversation, streams the reply and adds it.
func (t *turn) ask(ctx context.Context) (model.Reply, error) {
	var said strings.Builder
	text := t.runner.RedactStream(writerFunc(func(piece string) {
		said.WriteString(piece)
		t.emit(Event{Kind: TextDelta, Text: piece})
	}))
	reasoning := t.runner.RedactStream(writerFunc(func(piece string) { t.emit(Event{Kind: ReasoningDelta, Text: piece}) }))
	reply, err := t.request(ctx, t.nextRequest(), model.Observer{Text: feed(text), Reasoning: feed(reasoning)})
	_, _ = reasoning.Close(), text.Close() // A writerFunc does not fail.
	if err != nil {
		if said.Len() > 0 { // The user has seen these words, and may refer to them.
			t.emit(Event{Kind: Reply, Message: &model.Message{Role: model.RoleAssistant, Text: said.String()}})
		}
		return reply, err
	}
	t.conversation.label(reply.Message.Calls)
	t.emit(Event{Kind: Reply, Message: &reply.Message, Usage: &reply.Usage})
	return reply, nil
}

// request makes one request of the model and accounts for it. The reply holds no key.
func (t *turn) request(ctx context.Context, request model.Request, observer model.Observer) (model.Reply, error) {
	observer.Retry = func(cause error, wait time.Duration) {
		t.emit(Event{Kind: Retry, Text: t.runner.Redact(fmt.Sprintf("%v; trying again in %v", cause, wait.Round(100*time.Millisecond)))})
	}
	began := time.Now()
	reply, err := t.model.Complete(ctx, request, observer)
	t.summary.Model = t.model.Name()
	t.summary.ModelMillis += time.Since(began).Milliseconds()
	if err != nil {
		return reply, err
	}
	t.summary.Requests++
	t.summary.Usage = t.summary.Usage.Plus(reply.Usage)
	for _, call := range reply.Message.Calls {
		if t.runner.Redact(call.Args) != call.Args {
			t.notice("The model put a key in a call of %s. The call gets [redacted] in its place.", call.Name)
		}
	}
	reply.Message = reply.Message.Rewrite(t.runner.Redact)
	return reply, nil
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
	if !json.Valid(call.Args) {
		call.Args = quote(string(call.Args))
	}
	t.emit(Event{Kind: ToolStart, Call: &call})
	// Later events name the call without repeating what may be a whole file.
	named := &Call{ID: call.ID, Name: call.Name, ByUser: call.ByUser}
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

// ownCall returns a call with one argument that the model did not ask for.
func ownCall(tool, name, value string) Call {
	return Call{ID: newID(), Name: tool, Args: fmt.Appendf(nil, "{%s:%s}", quote(name), quote(value)), ByUser: true}
}

func quote(text string) json.RawMessage {
	data, _ := json.Marshal(text) // A string always encodes.
	return data
}

// writerFunc is an io.WriteCloser that passes on whatever is not empty.
type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) {
	if len(p) > 0 {
		f(string(p))
	}
	return len(p), nil
}

func (writerFunc) Close() error { return nil }

func feed(w io.Writer) func(string) {
	return func(piece string) { _, _ = io.WriteString(w, piece) }
}

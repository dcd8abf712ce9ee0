package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"marex/internal/model"
	"marex/runner"
)

// maxSideBySide is the most calls that run at once.
const maxSideBySide = 8

const resultSteered = "This call was not run: the user sent a message first. Read it, and make the call again if it is still wanted."

// errUnanswered interrupts a turn in which a prompt has timed out.
var errUnanswered = errors.New("a prompt timed out")

// runCalls runs a reply's calls in order, with neighbours that only read side by side.
// Whatever the model can put right is in the results; an error ends the turn.
func (t *turn) runCalls(ctx context.Context, asked []model.ToolCall) error {
	for calls := callsOf(asked); len(calls) > 0; {
		if err := cmp.Or(ctx.Err(), t.overspent()); err != nil {
			return err
		}
		if len(t.controls.Waiting()) > t.heard {
			t.skip(calls, resultSteered)
			break
		}
		n := 1
		if len(calls) > 1 && t.onlyReads(calls[0]) {
			for n < min(len(calls), maxSideBySide) && t.onlyReads(calls[n]) {
				n++
			}
		}
		if slices.ContainsFunc(t.use(ctx, calls[:n]...), func(r Result) bool { return r.Failed }) && ctx.Err() == nil {
			if _, err := t.runner.Status(); errors.Is(err, runner.ErrUnavailable) {
				return err
			}
		}
		calls = calls[n:]
	}
	return ctx.Err()
}

func callsOf(asked []model.ToolCall) (calls []CallEvent) {
	for _, call := range asked {
		args, _ := call.Object()
		calls = append(calls, CallEvent{ID: call.ID, Name: call.Name, Args: json.RawMessage(args)})
	}
	return calls
}

func (t *turn) onlyReads(call CallEvent) bool {
	if call.Name == ToolTask {
		args, _ := parseTask(call.Args) // A broken call changes nothing either way.
		return args.ReadOnly || t.heldToReading()
	}
	return t.runner.OnlyReads(runner.Call{Name: call.Name, Args: call.Args})
}

// skip answers calls without running them.
func (t *turn) skip(calls []CallEvent, why string) {
	for _, call := range calls {
		t.emit(Event{Kind: ToolEnd, Call: t.announce(call), Result: &Result{Output: why, Failed: true}})
	}
}

// use takes calls down the runner's path side by side, broken or not, so that each is audited. Their ends are reported in order.
func (t *turn) use(ctx context.Context, calls ...CallEvent) []Result {
	named, ends := make([]*CallEvent, len(calls)), make([]chan runner.Result, len(calls))
	for i, call := range calls {
		named[i], ends[i] = t.announce(call), make(chan runner.Result, 1)
	}
	for i, call := range calls {
		run := func() {
			ended := t.runner.Call(ctx, t.runnerCall(ctx, call), func(chunk string) { t.emit(Event{Kind: ToolOutput, Call: named[i], Text: chunk}) })
			if ended.Unanswered {
				t.stop(errUnanswered)
			}
			ends[i] <- ended
		}
		if len(calls) == 1 {
			run() // On the caller's goroutine, a front end can recover from a panic.
		} else {
			go run()
		}
	}
	results := make([]Result, len(calls))
	for i, call := range calls {
		ended := <-ends[i]
		result := newResult(ended)
		if !result.Refused && !call.ByUser {
			result.Guidance = t.folderGuidance(ctx, call)
		}
		t.update(func(s *Summary) {
			if s.Calls++; result.Refused {
				s.Refused++
			}
		})
		results[i] = result
		t.emit(Event{Kind: ToolEnd, Call: named[i], Result: &result})
		for _, notice := range ended.Notices {
			t.notice("%s", notice)
		}
	}
	return results
}

func (t *turn) runnerCall(ctx context.Context, call CallEvent) runner.Call {
	request := runner.Call{ID: call.ID, Name: call.Name, Args: call.Args, Origin: runner.FromModel, LowOnly: t.controls.Planning(), Tools: t.ownTools(ctx, t)}
	if call.ByUser {
		request.Origin = runner.FromUser
	}
	if task := t.task; task != nil {
		request.ID, request.Agent, request.Conversation = task.qualify(call.ID), task.name, task.qualify(task.name)
		request.LowOnly = request.LowOnly || task.readOnly
	}
	return request
}

func newResult(ended runner.Result) Result {
	result := Result{
		Output:  ended.Content,
		Failed:  ended.IsError(),
		Refused: ended.State == runner.Refused,
		Diff:    ended.Diff,
		Millis:  ended.Duration.Milliseconds(),
	}
	for _, image := range ended.Images {
		result.Images = append(result.Images, model.Image(image))
	}
	return result
}

// announce emits a call's start. It returns the call as later events name it, without what may be a whole file.
func (t *turn) announce(call CallEvent) *CallEvent {
	if !json.Valid(call.Args) {
		call.Args = quote(string(call.Args))
	}
	t.emit(Event{Kind: ToolStart, Call: &call})
	return &CallEvent{ID: call.ID, Name: call.Name, ByUser: call.ByUser}
}

// ownCall returns a call with one argument that the model did not ask for.
func ownCall(tool, name, value string) CallEvent {
	return CallEvent{ID: newID(), Name: tool, Args: fmt.Appendf(nil, "{%s:%s}", quote(name), quote(value)), ByUser: true}
}

func quote(text string) json.RawMessage {
	data, _ := json.Marshal(text) // A string always encodes.
	return data
}

package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"marex/internal/model"
)

// maxTruncated is how many replies in a row may stop at the limit on output.
const maxTruncated = 3

// What the model is told after a reply that stopped at the limit on output.
const (
	resultTruncated = "This call was not run: your reply was cut off at the limit on output tokens (its maximum length). " +
		"Send less at a time. For a large file, Write a first part and add the rest with Edit."
	promptGoOn = "Your reply was cut off at the limit on output tokens. Continue it from exactly where it stopped."
)

// converse is the loop. Only a reply that is known to be complete has its calls run; any other is resumed, or fails the turn.
func (t *turn) converse(ctx context.Context) error {
	// unfinished is the text of the replies that the next one continues.
	unfinished, truncated := "", 0
	for range t.maxSteps {
		if err := ctx.Err(); err != nil {
			return err
		}
		t.catchUp(ctx)
		reply, err := t.nextReply(ctx)
		if err != nil {
			return err
		}
		text, calls := unfinished+reply.Message.Text(), reply.Message.Calls
		if unfinished = ""; len(calls) == 0 {
			unfinished = text
		}
		switch reply.Ending() {
		case model.Stopped:
			return fmt.Errorf("the endpoint did not complete the reply, so none of its calls ran. Its reason: %s", clip(reply.Reason(), 2*minClip))
		case model.Paused:
			continue
		case model.Truncated:
			if reply.FilledContext() { // The next request is compacted.
				t.window = min(t.window, t.contextTokens())
			}
			if truncated++; truncated > maxTruncated || isEmpty(reply.Message) && !reply.FilledContext() {
				t.answer = unfinished
				return fmt.Errorf("the reply stopped at the model's limit on output (%s): raise maxOutputTokens, lower effort, or ask for less at a time", reply.Finish)
			}
			t.resumeTruncated(calls)
			continue
		}
		if truncated = 0; len(calls) == 0 {
			return t.conclude(text)
		}
		if err := t.runCalls(ctx, calls); err != nil {
			return err
		}
	}
	return fmt.Errorf("stopped at the turn limit of %d replies: ask the agent to go on, or raise maxSteps", t.maxSteps)
}

// resumeTruncated tells the model that its reply was cut off. Even a call that looks whole is not run: the rest may have qualified it.
func (t *turn) resumeTruncated(calls []model.ToolCall) {
	t.notice("The reply stopped at the model's limit on output, so the model is asked to go on.")
	t.skip(callsOf(calls), resultTruncated)
	if len(calls) == 0 {
		t.tell(sourced(model.FromMarex, promptGoOn))
	}
}

// conclude ends the turn with the model's answer.
func (t *turn) conclude(answer string) error {
	if isBlank(answer) {
		return errors.New("the model's reply was empty: send the prompt again, or try another model")
	}
	if t.holdsCall(answer) {
		t.notice("The model wrote a tool call as text, so nothing ran. Turn tool calls on in the server " +
			"(--jinja for llama.cpp, --enable-auto-tool-choice for vLLM), or use a model that supports them.")
	}
	t.answer = answer
	return t.overspent()
}

// holdsCall recognises the forms in which models are trained to write calls, and which their servers should have parsed.
func (t *turn) holdsCall(text string) bool {
	text = strings.Join(strings.Fields(text), "")
	has := func(mark string) bool { return strings.Contains(text, mark) }
	return slices.ContainsFunc(t.offeredTools(), func(tool model.Tool) bool {
		asJSON := (has(`"name":"`+tool.Name+`"`) || has(`"tool":"`+tool.Name+`"`)) && slices.ContainsFunc([]string{`"arguments":`, `"parameters":`, `"input":`, `"args":`}, has)
		return asJSON || slices.ContainsFunc([]string{"<tool_call>", "<function=", `<invokename="`, "[TOOL_CALLS]", "to=functions.", "<｜tool▁sep｜>", "<|tool_call_begin|>functions."},
			func(lead string) bool { return has(lead + tool.Name) })
	})
}

// ask sends the conversation, streams the reply and adds it.
func (t *turn) ask(ctx context.Context) (model.Reply, error) {
	request, shown := t.nextRequest(), &preview{turn: t}
	reply, err := t.request(ctx, request, model.Observer{
		Text:      func(piece string) { _, _ = io.WriteString(shown.open().text, piece) },
		Reasoning: func(piece string) { _, _ = io.WriteString(shown.open().reasoning, piece) },
		Retry:     func(error, time.Duration) { shown = &preview{turn: t} },
		Spent:     func(model.Usage) { shown.flush() },
	})
	if err != nil {
		if shown.said.Len() > 0 { // The user has seen these words, and may refer to them.
			t.emit(Event{Kind: Reply, Message: new(model.NewMessage(model.RoleAssistant, shown.said.String()))})
		}
		return reply, err
	}
	// kept is what joins the conversation. Endpoints refuse a call without a result, and a stopped reply's thinking.
	kept := reply.Message
	switch reply.Ending() {
	case model.Stopped:
		kept = model.NewMessage(model.RoleAssistant, kept.Text())
	case model.Paused:
		kept = kept.Without(model.PartCall)
		kept.Calls, kept.Paused = nil, true
		reply.Message = kept
	}
	t.conversation.label(kept.Calls)
	t.emit(Event{Kind: Reply, Message: &kept, Usage: &reply.Usage})
	t.checkCount(request, reply.Usage)
	return reply, nil
}

// preview turns the pieces of a reply into events, less any key.
type preview struct {
	turn            *turn
	text, reasoning io.WriteCloser
	said            strings.Builder
}

// open comes with the first piece, since the request may have fetched a new key.
func (p *preview) open() *preview {
	if p.text != nil {
		return p
	}
	t := p.turn
	p.text = t.runner.RedactStream(writerFunc(func(piece string) {
		p.said.WriteString(piece)
		t.emit(Event{Kind: TextDelta, Text: piece})
	}))
	p.reasoning = t.runner.RedactStream(writerFunc(func(piece string) { t.emit(Event{Kind: ReasoningDelta, Text: piece}) }))
	return p
}

// flush gives out what was held back in case it began a key.
func (p *preview) flush() { _, _ = p.open().reasoning.Close(), p.text.Close() } // A writerFunc does not fail.

// writerFunc is an io.WriteCloser that passes on whatever is not empty.
type writerFunc func(string)

func (f writerFunc) Write(p []byte) (int, error) {
	if len(p) > 0 {
		f(string(p))
	}
	return len(p), nil
}

func (writerFunc) Close() error { return nil }

// request makes one request of the model and accounts for it. The reply holds no key.
func (t *turn) request(ctx context.Context, request model.Request, observer model.Observer) (model.Reply, error) {
	if err := t.overspent(); err != nil {
		return model.Reply{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	began := time.Now()
	sent, caller := began, observer
	observer.Notice = func(text string) { t.notice("%s", text) }
	observer.Spent = func(usage model.Usage) {
		if caller.Spent != nil {
			caller.Spent(usage)
		}
		t.spend(usage, time.Since(sent))
	}
	observer.Retry = func(cause error, wait time.Duration) {
		if t.overspent() != nil {
			stop()
			return
		}
		if sent = time.Now().Add(wait); caller.Retry != nil {
			caller.Retry(cause, wait)
		}
		t.emit(Event{Kind: Retry, Text: t.runner.Redact(fmt.Sprintf("%v; trying again in %v", cause, wait.Round(100*time.Millisecond)))})
	}
	reply, err := t.model.Complete(ctx, request, observer)
	t.update(func(s *Summary) {
		s.Model, s.ModelMillis = t.model.Name(), s.ModelMillis+time.Since(began).Milliseconds()
		if err == nil {
			s.Requests++
		}
	})
	if err != nil {
		return reply, cmp.Or(t.overspent(), err)
	}
	for _, call := range reply.Message.Calls {
		if t.runner.Redact(call.Args) != call.Args {
			t.notice("The model put a key in a call of %s. The call gets [redacted] in its place.", call.Name)
		}
	}
	reply.Message, reply.Explanation = reply.Message.Rewrite(t.runner.Redact), t.runner.Redact(reply.Explanation)
	return reply, nil
}

// spend accounts for a reply that has ended, whole or not.
func (t *turn) spend(usage model.Usage, wait time.Duration) {
	spend := Spend{Turn: t.id, Model: t.model.Name(), Usage: usage, Reported: usage != model.Usage{}, Wait: wait}
	t.emit(Event{Kind: Spent, Spend: &spend})
	t.update(func(s *Summary) {
		if s.Usage = s.Usage.Plus(usage); t.meter != nil {
			t.meterErr = cmp.Or(t.meterErr, t.meter(spend))
		}
	})
}

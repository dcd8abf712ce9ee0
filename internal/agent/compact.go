package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"marex/internal/model"
)

const (
	// The conversation is compacted at fullPercent of the context. The latest messages are
	// then kept as they are, up to one keptShare-th of it.
	fullPercent = 85
	keptShare   = 4
	// What the user has said stays word for word, up to one saidShare-th of the context.
	saidShare = 3
	// maxSqueezes is how often one request is made smaller after the endpoint has refused it as too long.
	maxSqueezes = 6
	// minClip is the size in bytes below which no text is shortened.
	minClip = 400
)

// The texts around a summary.
const (
	summaryHeading = "The earlier conversation was compacted. This is what remains of it:\n\n"
	saidHeading    = "What I said in it, word for word, with my latest request last:"
	summaryEnd     = "That is the end of the earlier conversation."
)

// nextReply asks the model, compacting first if the context is nearly full, and again whenever the endpoint says that it is.
func (t *turn) nextReply(ctx context.Context) (model.Reply, error) {
	t.askWindow(ctx)
	// Compaction cannot help when the preamble is what fills the context.
	if t.contextTokens() > t.window*fullPercent/100 && tokens(t.conversation.messages...) > t.window/keptShare {
		if err := t.squeeze(ctx); err != nil {
			return model.Reply{}, err
		}
	}
	for squeezes := 0; ; squeezes++ {
		reply, err := t.ask(ctx)
		refusal, ok := errors.AsType[*model.Error](err)
		if !ok || !refusal.ContextFull {
			return reply, err
		}
		before := tokens(t.conversation.messages...)
		t.learnWindow(refusal)
		if squeezes < maxSqueezes {
			if err := t.squeeze(ctx); err != nil {
				return reply, err
			}
		}
		if squeezes > 0 && tokens(t.conversation.messages...) >= before {
			return reply, fmt.Errorf("the conversation cannot be made to fit the model's context: "+
				"shorten the prompt or %s, or give the model a larger context: %w", guidanceFile, err)
		}
	}
}

// squeeze makes the conversation a good deal smaller in the middle of a turn. It keeps
// the latest messages, and always the last prompt or reply with what follows it.
func (t *turn) squeeze(ctx context.Context) error {
	messages := t.conversation.messages
	budget := min(t.window, tokens(messages...)) / keptShare
	cut, size := len(messages), 0
	for i, message := range slices.Backward(messages) {
		if size += tokens(message); size > budget && cut < len(messages) {
			break
		}
		if message.Role != model.RoleTool {
			cut = i
		}
	}
	return t.compact(ctx, cut, budget)
}

// compact replaces the messages before cut with a summary, and shortens the rest. Each part gets about budget tokens.
func (t *turn) compact(ctx context.Context, cut, budget int) error {
	messages := t.conversation.messages
	old, recent := messages[:cut], shorten(messages[cut:], budget)
	how := "by shortening its longest results"
	if len(recent) == 0 || tokens(old...) > max(budget, minClip) {
		limit := max(budget*bytesPerToken/2, minClip)
		summary, err := t.summarise(ctx, old)
		if stop := cmp.Or(ctx.Err(), t.overspent()); err != nil && stop != nil {
			return stop
		}
		how = "with a summary by the model"
		if err != nil {
			summary, how = outline(old, limit), fmt.Sprintf("to an outline, since the model gave no summary (%v)", err)
		}
		parts := append([]model.Part{sourced(model.FromMarex, summaryHeading+clip(summary, limit))}, t.conversation.standingNotes()...)
		said, whole := userWords(old, t.window/saidShare*bytesPerToken)
		if len(said) > 0 {
			parts = append(append(parts, sourced(model.FromMarex, saidHeading)), said...)
		}
		if len(recent) == 0 || recent[0].Role == model.RoleUser {
			parts = append(parts, sourced(model.FromMarex, summaryEnd))
		}
		if !whole {
			how += ". Your prompts no longer fit whole, so the longest are shortened; the session's file has them all"
		}
		old = []model.Message{{Role: model.RoleUser, Parts: parts}}
	}
	history := slices.Concat(old, recent)
	before, after := tokens(messages...), tokens(history...)
	if after < before || len(recent) == 0 {
		text := fmt.Sprintf("Compacted the conversation from about %d to %d tokens, %s.", before, after, how)
		t.emit(Event{Kind: Compacted, History: history, Text: t.runner.Redact(text)})
	}
	return nil
}

// outline stands in for a summary. It leaves the user's words to [userWords].
func outline(messages []model.Message, room int) string {
	rest := newTranscript(messages).only(func(p priority) bool { return p != userText })
	return strings.Join(rest.shortened(room).pages(room), "")
}

// userWords returns what the user has said, and whether all of it fits room bytes. If not, the
// longest texts are clipped, so that no short instruction is lost to a pasted log; last, the oldest go.
func userWords(messages []model.Message, room int) (said []model.Part, whole bool) {
	all := newTranscript(messages).only(func(p priority) bool { return p == userText })
	kept := slices.Clone(all)
	for i, e := range kept {
		if len(e.text) > room { // It cannot be whole, and more of its ends would only crowd the context.
			kept[i].text = clip(e.text, max(room/8, minClip))
		}
	}
	kept = kept.fit(userText, room, minClip, room)
	for _, e := range slices.Backward(kept) {
		if room -= len(e.text); room < 0 && len(said) > 0 {
			break
		}
		said = append(said, model.TextPart(e.text))
	}
	slices.Reverse(said)
	return said, len(said) == len(all) && slices.Equal(kept, all)
}

// shorten clips results and arguments until the messages take about budget tokens. It leaves the user's words alone.
func shorten(messages []model.Message, budget int) []model.Message {
	if tokens(messages...) <= budget {
		return messages
	}
	limit := max(budget*bytesPerToken/len(messages), minClip)
	short := slices.Clone(messages)
	for i := range short {
		message := &short[i]
		message.Parts, message.Calls = slices.Clone(message.Parts), slices.Clone(message.Calls)
		for j, part := range message.Parts {
			switch {
			case part.Kind == model.PartImage && i < len(short)-1:
				message.Parts[j] = sourced(model.FromTool, "[image left out]")
			case part.Kind == model.PartText && (message.Role != model.RoleUser || part.Source == model.FromTool):
				message.Parts[j].Text = clip(part.Text, limit)
			}
		}
		for j, call := range message.Calls {
			if len(call.Args) > 2*limit {
				message.Calls[j].Args = `{"shortened":` + string(quote(clip(call.Args, limit))) + "}"
			}
		}
	}
	return short
}

package agent

import (
	"context"

	"marex/internal/model"
)

const (
	bytesPerToken = 4
	// imageTokens is about what an image takes once an endpoint has scaled it.
	imageTokens = 1600
	// defaultWindow stands for the size of the context until the user or the endpoint gives it.
	defaultWindow = 200_000
	// minWindow is the least that a refusal can teach about the context's size, unless it names one.
	minWindow = 8192
	// askAbove is the size of a conversation, in tokens, below which it fits any context.
	askAbove = 1000
)

// askWindow takes the size of the context from the endpoint, once it could matter. A short turn is spared the request.
func (t *turn) askWindow(ctx context.Context) {
	if t.windowAsked || t.configured > 0 || tokens(t.conversation.messages...) < askAbove {
		return
	}
	if size := t.model.ContextTokens(ctx); size > 0 && (t.window == defaultWindow || size < t.window) {
		t.window = size
	}
	t.windowAsked = ctx.Err() == nil
}

// learnWindow takes note of a request that was refused as too long.
func (a *Agent) learnWindow(refusal *model.Error) {
	a.window = min(a.window, max(minWindow, a.contextTokens(), tokens(a.conversation.messages...)))
	if refusal.ContextTokens > 0 {
		a.window = min(a.window, refusal.ContextTokens)
	}
}

// checkCount tells the user, once for each model, of a server that drops what does not fit its context.
func (t *turn) checkCount(request model.Request, usage model.Usage) {
	if sent := visibleBytes(request); !t.cutNoticed && isCut(usage.Input, sent) {
		t.cutNoticed = true
		t.notice("The server is cutting the prompt: marex sent %d kB, and it counted only %d tokens, so the model has not seen the rest. "+
			"Raise the server's context length (OLLAMA_CONTEXT_LENGTH or num_ctx for Ollama, --ctx-size for llama.cpp, Context Length in LM Studio), "+
			"and set contextTokens to the same.", sent/1000, usage.Input)
	}
}

// isCut reports whether a count of tokens is far too low for that many bytes.
func isCut(counted, bytes int) bool {
	// No server has a smaller context, and no tokenizer packs ordinary text more tightly.
	const leastContext, mostBytesPerToken = 500, 10
	return counted >= leastContext && bytes > counted*mostBytesPerToken
}

// visibleBytes is the size of what every server counts. Some leave earlier reasoning out.
func visibleBytes(request model.Request) int {
	size := len(request.System)
	for _, tool := range request.Tools {
		size += len(tool.Name) + len(tool.Description) + len(tool.Schema)
	}
	for _, message := range request.Messages {
		for _, part := range message.Parts {
			if part.Kind == model.PartText {
				size += len(part.Text)
			}
		}
		for _, call := range message.Calls {
			size += len(call.Name) + len(call.Args)
		}
	}
	return size
}

// tokens estimates the size of messages.
func tokens(messages ...model.Message) int {
	const framing = 16
	size := visibleBytes(model.Request{Messages: messages})
	for _, message := range messages {
		size += framing*(1+len(message.Calls)) + len(message.Reasoning())
		for _, part := range message.Parts {
			if part.Kind == model.PartImage {
				size += imageTokens * bytesPerToken
			}
		}
	}
	return size / bytesPerToken
}

// contextTokens estimates the size of the next request, from the endpoint's last count where that can be believed.
func (a *Agent) contextTokens() int {
	c := &a.conversation
	request := a.preamble()
	preamble := visibleBytes(request)
	if request.Messages = c.messages[:c.countedUpTo]; c.counted > 0 && !isCut(c.counted, visibleBytes(request)) {
		return c.counted + tokens(c.messages[c.countedUpTo:]...)
	}
	return preamble/bytesPerToken + tokens(c.messages...)
}

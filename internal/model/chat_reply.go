package model

import (
	"cmp"
	"encoding/json"
	"strings"
)

type chatChunk struct {
	Object  loose
	Error   json.RawMessage
	Choices []struct {
		Delta, Message chatDelta
		FinishReason   loose `json:"finish_reason"`
		// NativeFinish is the word that OpenRouter got, and may have turned into "stop".
		NativeFinish loose `json:"native_finish_reason"`
		Error, Usage json.RawMessage
	}
	Usage json.RawMessage
	Groq  struct{ Error, Usage json.RawMessage } `json:"x_groq"`
}

type chatDelta struct {
	Content          chatParts
	Refusal          loose
	Reasoning        loose
	ReasoningContent *loose          `json:"reasoning_content"`
	ReasoningDetails []object        `json:"reasoning_details"`
	ThinkingBlocks   []object        `json:"thinking_blocks"`
	ExtraContent     json.RawMessage `json:"extra_content"`
	ToolCalls        []callDelta     `json:"tool_calls"`
	FunctionCall     functionDelta   `json:"function_call"`
}

// chatDecoder puts a chat completion together.
type chatDecoder struct {
	*partialReply
	calls   callList
	details []*detail
	field   string
	extra   json.RawMessage
	finish  string
	refused bool
	// begun is set by the first choice. Since some servers send no finish reason and
	// others no end mark, either of the two sets complete.
	begun, complete bool
}

func (chatAPI) decoder(d *partialReply) decoder { return &chatDecoder{partialReply: d} }

func (c *chatDecoder) event(data []byte) (bool, error) {
	if string(data) == doneMark {
		c.complete = true
		return true, nil
	}
	return false, c.chunk(data, true)
}

func (c *chatDecoder) whole(data []byte) error {
	c.complete = true
	if err := c.chunk(data, false); err != nil || c.begun {
		return err
	}
	return reported(data)
}

func (c *chatDecoder) chunk(data []byte, streamed bool) error {
	var chunk chatChunk
	if err := decode(data, &chunk); err != nil {
		return err
	}
	if present(chunk.Error) || chunk.Object == "error" {
		return reported(data)
	}
	if present(chunk.Groq.Error) {
		return reported(chunk.Groq.Error)
	}
	for _, choice := range chunk.Choices {
		if present(choice.Error) {
			return reported(choice.Error)
		}
		if choice.FinishReason == "error" {
			return reported([]byte("the model stopped with an error"))
		}
		c.begun = true
		if streamed {
			c.delta(choice.Delta)
		} else {
			c.delta(choice.Message)
		}
		if mentions(string(choice.NativeFinish), "malformed", finishRefusal) {
			choice.FinishReason = choice.NativeFinish
		}
		if choice.FinishReason != "" {
			c.end(string(choice.FinishReason))
		}
		c.count(choice.Usage)
	}
	c.count(chunk.Groq.Usage)
	c.count(chunk.Usage)
	if len(c.calls) > maxParts || len(c.details) > maxParts {
		return errTooLong
	}
	return nil
}

// end takes a finish reason. A gateway may add a "stop" of its own, which must not hide an earlier one such as "length".
func (c *chatDecoder) end(finish string) {
	if c.complete = true; c.finish == "" || finish != "stop" {
		c.finish = finish
	}
}

func (c *chatDecoder) delta(delta chatDelta) {
	// A server that fills both fields puts the same text in each. DeepSeek wants even an empty one back.
	switch content := delta.ReasoningContent; {
	case content != nil && *content != "":
		c.field = fieldReasoningContent
		c.think(string(*content))
	case delta.Reasoning != "":
		c.field = fieldReasoning
		c.think(string(delta.Reasoning))
	case content != nil:
		c.field = cmp.Or(c.field, fieldReasoningContent)
	}
	for _, fragment := range delta.ReasoningDetails {
		c.detail(fieldDetails, fragment)
	}
	for _, fragment := range delta.ThinkingBlocks {
		c.detail(fieldBlocks, fragment)
	}
	for _, part := range delta.Content {
		for _, thought := range part.Thinking {
			c.field = fieldContent
			c.think(thought.Text)
		}
		c.say(part.Text)
	}
	c.say(string(delta.Refusal))
	c.refused = c.refused || delta.Refusal != ""
	if present(delta.ExtraContent) {
		c.extra = delta.ExtraContent
	}
	for _, call := range append(delta.ToolCalls, callDelta{Function: delta.FunctionCall}) {
		c.size += len(call.ID) + len(call.Function.Name) + len(call.Function.Arguments) + len(call.ExtraContent)
		c.calls.add(call)
	}
}

// detail is one of reasoning_details or thinking_blocks. Its text comes in fragments, and its signature after them.
type detail struct {
	field   string
	members object
	text    strings.Builder
}

// textMember names the member that is streamed in a detail of this type, if any is.
func textMember(kind string) string {
	switch kind {
	case "reasoning.text":
		return "text"
	case "reasoning.summary":
		return "summary"
	case "thinking":
		return "thinking"
	}
	return ""
}

func (d *detail) continuedBy(fragment object) bool {
	kind := fragment.text("type")
	return textMember(kind) != "" && kind == d.members.text("type") &&
		string(fragment["index"]) == string(d.members["index"]) && !present(d.members["signature"])
}

func (c *chatDecoder) detail(field string, fragment object) {
	if len(c.details) == 0 || !c.details[len(c.details)-1].continuedBy(fragment) {
		c.details = append(c.details, &detail{field: field, members: object{}})
	}
	last := c.details[len(c.details)-1]
	streamed := textMember(fragment.text("type"))
	if piece := fragment.text(streamed); !present(fragment["signature"]) || piece != last.text.String() { // The whole text may come again with its signature.
		last.text.WriteString(piece)
	}
	for name, value := range fragment {
		old, known := last.members[name]
		if name == streamed || !known || present(value) && string(value) != string(old) {
			last.members[name] = value
			c.size += len(name) + len(value)
		}
	}
}

// count takes a report of usage. Each is a running total, so the last that says anything holds.
func (c *chatDecoder) count(data json.RawMessage) {
	var usage struct {
		Prompt     float64 `json:"prompt_tokens"`
		Completion float64 `json:"completion_tokens"`
		Total      float64 `json:"total_tokens"`
		Cached     float64 `json:"cached_tokens"`
		CacheHits  float64 `json:"prompt_cache_hit_tokens"`
		Details    struct {
			Cached  float64 `json:"cached_tokens"`
			Written float64 `json:"cache_write_tokens"`
		} `json:"prompt_tokens_details"`
	}
	if !present(data) {
		return
	}
	_ = json.Unmarshal(data, &usage) // An odd count is no reason to lose the reply.
	if usage.Prompt+usage.Completion == 0 {
		return
	}
	c.usage = Usage{
		Input: tokens(usage.Prompt),
		// xAI and Gemini count reasoning in the total only.
		Output:     tokens(max(usage.Completion, usage.Total-usage.Prompt)),
		Cached:     tokens(max(usage.Details.Cached, usage.Cached, usage.CacheHits)),
		CacheWrite: tokens(usage.Details.Written),
	}
}

func (c *chatDecoder) reply() (Reply, error) {
	switch {
	case !c.complete:
		return Reply{}, errCutShort
	case !c.begun:
		return Reply{}, errEmpty
	case c.refused:
		c.finish = finishRefusal
	}
	message := Message{Role: RoleAssistant}
	if c.field != "" {
		message.Parts = append(message.Parts, Part{Kind: PartReasoning, Field: c.field, Text: c.reasoning.String()})
	}
	for _, d := range c.details {
		if d.text.Len() > 0 {
			d.members.setText(textMember(d.members.text("type")), d.text.String())
		}
		message.Parts = append(message.Parts, Part{Kind: PartReasoning, Field: d.field, Opaque: d.members.raw()})
	}
	if c.extra != nil {
		message.Parts = append(message.Parts, Part{Kind: PartReasoning, Field: fieldExtra, Opaque: c.extra})
	}
	if c.text.Len() > 0 {
		message.Parts = append(message.Parts, TextPart(c.text.String()))
	}
	for _, call := range c.calls {
		message.Calls = append(message.Calls, ToolCall{ID: call.id, Name: call.name, Args: call.args.String(), Extra: call.extra})
	}
	return Reply{Message: message, Finish: c.finish}, nil
}

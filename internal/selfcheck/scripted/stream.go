package scripted

import (
	"cmp"
	"io"
	"net/http"
	"strings"
)

// stream writes a step as server-sent events, in small pieces as a model would.
type stream struct{ w http.ResponseWriter }

func (s stream) send(text string) {
	// A client that has gone is no fault of the script.
	_, _ = io.WriteString(s.w, text)
	_ = http.NewResponseController(s.w).Flush()
}

func (s stream) data(value Args) { s.send("data: " + string(encode(value)) + "\n\n") }

func (s stream) event(name string, value Args) {
	value["type"] = name
	s.send("event: " + name + "\n")
	s.data(value)
}

func (s stream) openAI(step Step) {
	delta := func(delta Args) { s.data(Args{"choices": []Args{{"index": 0, "delta": delta}}}) }
	delta(Args{"role": "assistant"})
	if step.Thought != "" {
		delta(Args{"reasoning": step.Thought, "reasoning_details": []Args{{"type": "reasoning.text", "text": step.Thought, "signature": step.signature}}})
	}
	for word := range strings.SplitAfterSeq(step.Text, " ") {
		delta(Args{"content": word})
	}
	finish := "stop"
	for i, call := range step.Calls {
		finish = "tool_calls"
		delta(Args{"tool_calls": []Args{{"index": i, "id": call.ID, "type": "function", "function": Args{"name": call.Name}}}})
		for _, piece := range halves(call.Args) {
			delta(Args{"tool_calls": []Args{{"index": i, "function": Args{"arguments": piece}}}})
		}
	}
	if step.Hang || step.Cut {
		return
	}
	s.data(Args{"choices": []Args{{"index": 0, "delta": Args{}, "finish_reason": cmp.Or(step.Finish, finish)}}})
	s.data(Args{"choices": []Args{}, "usage": Args{
		"prompt_tokens": step.Input, "completion_tokens": step.Output,
		"prompt_tokens_details": Args{"cached_tokens": step.Cached},
	}})
	s.send("data: [DONE]\n\n")
}

func (s stream) anthropic(step Step) {
	s.event("message_start", Args{"message": Args{"role": "assistant", "usage": Args{
		"input_tokens": step.Input - step.Cached, "cache_read_input_tokens": step.Cached, "output_tokens": 1,
	}}})
	index := 0
	block := func(start Args, kind, field string, pieces []string) {
		s.event("content_block_start", Args{"index": index, "content_block": start})
		for _, piece := range pieces {
			s.event("content_block_delta", Args{"index": index, "delta": Args{"type": kind, field: piece}})
		}
		s.event("content_block_stop", Args{"index": index})
		index++
	}
	if step.Thought != "" {
		block(Args{"type": "thinking", "signature": step.signature}, "thinking_delta", "thinking", halves(step.Thought))
	}
	if step.Text != "" {
		block(Args{"type": "text", "text": ""}, "text_delta", "text", strings.SplitAfter(step.Text, " "))
	}
	finish := "end_turn"
	for _, call := range step.Calls {
		finish = "tool_use"
		start := Args{"type": "tool_use", "id": call.ID, "name": call.Name, "input": Args{}}
		block(start, "input_json_delta", "partial_json", halves(call.Args))
	}
	if step.Hang || step.Cut {
		return
	}
	s.event("message_delta", Args{"delta": Args{"stop_reason": cmp.Or(step.Finish, finish)}, "usage": Args{"output_tokens": step.Output}})
	s.event("message_stop", Args{})
}

func (s stream) responses(step Step) {
	s.event("response.created", Args{"response": Args{"status": "in_progress"}})
	item := func(item Args, delta string, pieces []string) {
		s.event("response.output_item.added", Args{"item": Args{"type": item["type"]}})
		for _, piece := range pieces {
			s.event("response."+delta+".delta", Args{"delta": piece})
		}
		s.event("response.output_item.done", Args{"item": item})
	}
	if step.Thought != "" {
		summary := []Args{{"type": "summary_text", "text": step.Thought}}
		item(Args{"type": "reasoning", "summary": summary, "encrypted_content": step.signature}, "reasoning_summary_text", halves(step.Thought))
	}
	if step.Text != "" {
		item(Args{"type": "message", "role": "assistant", "content": []Args{{"type": "output_text", "text": step.Text}}}, "output_text", strings.SplitAfter(step.Text, " "))
	}
	for _, call := range step.Calls {
		item(Args{"type": "function_call", "call_id": call.ID, "name": call.Name, "arguments": call.Args}, "function_call_arguments", halves(call.Args))
	}
	if step.Hang || step.Cut {
		return
	}
	status := "completed"
	if step.Finish != "" {
		status = "incomplete"
	}
	s.event("response."+status, Args{"response": Args{"id": "scripted", "status": status, "incomplete_details": Args{"reason": step.Finish}, "usage": Args{
		"input_tokens": step.Input, "output_tokens": step.Output, "total_tokens": step.Input + step.Output,
		"input_tokens_details": Args{"cached_tokens": step.Cached},
	}}})
}

func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

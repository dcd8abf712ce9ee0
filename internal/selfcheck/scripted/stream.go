package scripted

import (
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
	s.data(Args{"choices": []Args{{"index": 0, "delta": Args{}, "finish_reason": finish}}})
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
	s.event("message_delta", Args{"delta": Args{"stop_reason": finish}, "usage": Args{"output_tokens": step.Output}})
	s.event("message_stop", Args{})
}

func halves(text string) []string {
	runes := []rune(text)
	return []string{string(runes[:len(runes)/2]), string(runes[len(runes)/2:])}
}

package model

import (
	"cmp"
	"strings"
)

// Reply is an answer that arrived whole. Its calls may be run only if its [Reply.Ending] is [Complete].
type Reply struct {
	Message Message
	// Usage is zero if the endpoint reported none.
	Usage Usage
	// Finish is the endpoint's own word for why it stopped, and may be empty.
	Finish string
	// Explanation is what else it said about that.
	Explanation string
}

// Ending says how far a reply can be relied on.
type Ending int

// The endings of a reply.
const (
	// Stopped is a reply that was refused, filtered or malformed, or that ended for a reason unknown to marex.
	Stopped Ending = iota
	Complete
	// Truncated is a reply that reached the limit on output, or the end of the context.
	Truncated
	// Paused is a reply that the endpoint will continue when it is sent back.
	Paused
)

const finishRefusal = "refusal"

// Ending sorts the endpoint's word. Some servers give none, and mark the end of the stream alone.
func (r Reply) Ending() Ending {
	switch strings.ToLower(r.Finish) {
	case "", "stop", "end_turn", "stop_sequence", "eos", "eos_token", "end", "complete", "completed":
		return Complete
	case "tool_calls", "tool_call", "tool_use", "function_call":
		if len(r.Message.Calls) > 0 {
			return Complete
		}
	case "length", "model_length", "max_tokens", "max_output_tokens", "model_context_window_exceeded":
		return Truncated
	case "pause_turn":
		return Paused
	}
	return Stopped
}

// FilledContext reports whether a [Truncated] reply stopped at the end of the context, and not at the cap on output.
func (r Reply) FilledContext() bool {
	return r.Finish == "model_context_window_exceeded" || r.Finish == "model_length"
}

// Reason says why a reply was [Stopped], in the endpoint's words.
func (r Reply) Reason() string {
	if strings.HasPrefix(r.Finish, "tool_") {
		return r.Finish + ", but it holds no call"
	}
	return strings.TrimSuffix(r.Finish+": "+cmp.Or(r.Explanation, strings.TrimSpace(r.Message.Text())), ": ")
}

// Usage counts tokens, in the same way for every endpoint.
type Usage struct {
	// Input is the whole prompt, Cached and CacheWrite included.
	Input int `json:"inputTokens"`
	// Output is all that the model wrote, reasoning included.
	Output int `json:"outputTokens"`
	// Cached is the part of Input that was read from the endpoint's cache.
	Cached int `json:"cachedTokens"`
	// CacheWrite is the part of Input that was written to it.
	CacheWrite int `json:"cacheWriteTokens"`
}

// Plus returns the sum of two counts.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Output + v.Output, u.Cached + v.Cached, u.CacheWrite + v.CacheWrite}
}

// tokens keeps a reported count within what sums can hold.
func tokens(count float64) int { return int(min(max(count, 0), 1e9)) }

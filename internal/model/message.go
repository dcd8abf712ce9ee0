// Package model talks to language models over the OpenAI chat completions and Anthropic messages APIs.
package model

import (
	"encoding/json"
	"errors"
	"strings"
)

// Role says who a message is from.
type Role string

// The roles of a conversation. The system prompt is [Request.System].
const (
	RoleUser      Role = "user"
	RoleAssistant Role = "assistant"
	RoleTool      Role = "tool"
)

// Message is one entry of a conversation, in a form that can be sent to either API.
type Message struct {
	Role Role   `json:"role"`
	Text string `json:"text,omitempty"`
	// Calls are the tools that an assistant message asks for.
	Calls []Call `json:"calls,omitempty"`
	// Reasoning is what an assistant message thought first.
	Reasoning Reasoning `json:"reasoning,omitzero"`
	// CallID names the call that a tool message answers, and Failed marks the answer as an error.
	CallID string `json:"callId,omitempty"`
	Failed bool   `json:"failed,omitempty"`
}

// Call is a model's request for a tool.
type Call struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is the text that the model wrote. It should be a JSON object, but need not be.
	Args string `json:"args"`
	// Extra is the call's extra_content, where Gemini keeps a thought signature.
	Extra json.RawMessage `json:"extra,omitempty"`
}

// Check returns why the arguments are not a JSON object. No arguments at all stand for an empty one.
func (c Call) Check() error {
	args := strings.TrimSpace(c.Args)
	if args == "" || args == "null" {
		return nil
	}
	if err := json.Unmarshal([]byte(args), new(json.RawMessage)); err != nil {
		return err
	}
	if args[0] != '{' {
		return errors.New("they are another kind of value")
	}
	return nil
}

// Object returns the arguments if they are a JSON object, and otherwise an empty one:
// endpoints refuse a conversation that holds broken arguments, even their own.
func (c Call) Object() string {
	if args := strings.TrimSpace(c.Args); strings.HasPrefix(args, "{") && json.Valid([]byte(args)) {
		return args
	}
	return "{}"
}

// Reasoning is a reply's thinking, kept in the form that the endpoint wants it back.
type Reasoning struct {
	Text string `json:"text,omitempty"`
	// Field names the member of a chat completion that carried Text.
	Field string `json:"field,omitempty"`
	// Details are a chat completion's reasoning_details.
	Details []json.RawMessage `json:"details,omitempty"`
	// Extra is a chat completion's own extra_content.
	Extra json.RawMessage `json:"extra,omitempty"`
	// Blocks is the whole content of an Anthropic reply that holds more than text and calls.
	// The API checks the order of such blocks as well as their signatures.
	Blocks []json.RawMessage `json:"blocks,omitempty"`
	// Origin names the API and the model that wrote it, since no other accepts its signatures.
	Origin string `json:"origin,omitempty"`
}

// Tool describes a tool to the model.
type Tool struct {
	Name        string
	Description string
	// Schema is the JSON Schema of its arguments.
	Schema json.RawMessage
}

// Request asks for the next message of a conversation.
type Request struct {
	System   string
	Messages []Message
	Tools    []Tool
}

// Reply is a complete answer.
type Reply struct {
	Message Message
	Usage   Usage
	// Finish is the endpoint's own word for why it stopped, and may be empty.
	Finish string
}

// Truncated reports whether the model was stopped by its limit on output.
func (r Reply) Truncated() bool {
	switch r.Finish {
	case "length", "model_length", "max_tokens", "model_context_window_exceeded":
		return true
	}
	return false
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

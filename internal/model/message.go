// Package model talks to language models over the OpenAI chat completions and Anthropic messages APIs.
package model

import (
	"encoding/json"
	"slices"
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

// Rewrite returns a copy of the message with edit applied to each of its texts.
func (m Message) Rewrite(edit func(string) string) Message {
	editAll := func(values []json.RawMessage) []json.RawMessage {
		values = slices.Clone(values)
		for i, value := range values {
			values[i] = json.RawMessage(edit(string(value)))
		}
		return values
	}
	m.CallID, m.Text, m.Reasoning.Text = edit(m.CallID), edit(m.Text), edit(m.Reasoning.Text)
	m.Reasoning.Details, m.Reasoning.Blocks = editAll(m.Reasoning.Details), editAll(m.Reasoning.Blocks)
	m.Calls = slices.Clone(m.Calls)
	for i, call := range m.Calls {
		m.Calls[i].ID, m.Calls[i].Name, m.Calls[i].Args = edit(call.ID), edit(call.Name), edit(call.Args)
	}
	return m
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

// Object returns the arguments, and whether they are a JSON object. No arguments at all stand for an empty one.
func (c Call) Object() (string, bool) {
	args := strings.TrimSpace(c.Args)
	if args == "" || args == "null" {
		return "{}", true
	}
	return args, args[0] == '{' && json.Valid([]byte(args))
}

// sendableArgs leaves broken arguments out: endpoints refuse a conversation that holds them, even their own.
func (c Call) sendableArgs() string {
	if args, ok := c.Object(); ok {
		return args
	}
	return "{}"
}

// Identifier fits a tool's name or a call's id to the alphabet that the APIs allow.
func Identifier(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' {
			return r
		}
		return '_'
	}, name)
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

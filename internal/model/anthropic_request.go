package model

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
)

// anthropic is the messages API.
type anthropic struct {
	model     string
	maxOutput int
}

func (anthropic) path() string { return "/messages" }

func (anthropic) authorize(header http.Header, key string) {
	header.Set("Anthropic-Version", "2023-06-01")
	if key != "" {
		header.Set("X-Api-Key", key)
	}
}

func (a anthropic) origin() string { return "anthropic:" + a.model }

func (anthropic) adapt(*Error) bool { return false }

type messagesRequest struct {
	Model     string         `json:"model"`
	MaxTokens int            `json:"max_tokens"`
	Stream    bool           `json:"stream"`
	System    []block        `json:"system,omitempty"`
	Tools     []messagesTool `json:"tools,omitempty"`
	Messages  []blockMessage `json:"messages"`
}

type messagesTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	InputSchema json.RawMessage `json:"input_schema"`
}

type blockMessage struct {
	Role    Role    `json:"role"`
	Content []block `json:"content"`
}

// block is a piece of content: text, a call, a result, or a block that goes back as it came.
type block struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      string          `json:"content,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`

	verbatim json.RawMessage
}

func (b block) MarshalJSON() ([]byte, error) {
	if b.verbatim != nil {
		return b.verbatim, nil
	}
	type members block
	return marshal(members(b))
}

// cacheControl marks the end of a prefix that the endpoint should cache.
func cacheControl(mark bool) json.RawMessage {
	if !mark {
		return nil
	}
	return json.RawMessage(`{"type":"ephemeral"}`)
}

func (a anthropic) encode(request Request) ([]byte, error) {
	body := messagesRequest{Model: a.model, MaxTokens: a.maxOutput, Stream: true}
	if request.System != "" {
		body.System = []block{{Type: "text", Text: request.System, CacheControl: cacheControl(true)}}
	}
	for _, tool := range request.Tools {
		body.Tools = append(body.Tools, messagesTool{tool.Name, tool.Description, tool.Schema})
	}
	for _, m := range request.Messages {
		next := a.message(m)
		if n := len(body.Messages); n > 0 && body.Messages[n-1].Role == next.Role {
			body.Messages[n-1].Content = append(body.Messages[n-1].Content, next.Content...)
		} else {
			body.Messages = append(body.Messages, next)
		}
	}
	// The last mark writes the cache. The one before is where the previous request wrote
	// it, which may be further back than the endpoint looks by itself.
	marks := 0
	for _, m := range slices.Backward(body.Messages) {
		if m.Role == RoleUser && marks < 2 {
			m.Content[len(m.Content)-1].CacheControl = cacheControl(true)
			marks++
		}
	}
	return marshal(body)
}

func (a anthropic) message(m Message) blockMessage {
	switch m.Role {
	case RoleTool:
		return blockMessage{RoleUser, []block{{Type: "tool_result", ToolUseID: Identifier(m.CallID), Content: m.Text, IsError: m.Failed}}}
	case RoleUser:
		return blockMessage{RoleUser, []block{{Type: "text", Text: m.Text}}}
	}
	var calls, content []block
	for _, call := range m.Calls {
		calls = append(calls, block{Type: "tool_use", ID: Identifier(call.ID), Name: call.Name, Input: json.RawMessage(call.sendableArgs())})
	}
	if m.Reasoning.Origin == a.origin() {
		for _, kept := range m.Reasoning.Blocks {
			switch {
			case string(kept) != callPlace:
				content = append(content, block{verbatim: kept})
			case len(calls) > 0:
				content, calls = append(content, calls[0]), calls[1:]
			}
		}
	} else if strings.TrimSpace(m.Text) != "" {
		content = []block{{Type: "text", Text: m.Text}}
	}
	return blockMessage{RoleAssistant, append(content, calls...)}
}

package model

import (
	"encoding/json"
	"slices"
	"strings"
)

// minThinkingBudget is the least that the API takes.
const minThinkingBudget = 1024

// messagesAPI is Anthropic's messages API.
type messagesAPI struct{}

func (messagesAPI) path() string { return "/messages" }

type messagesRequest struct {
	Model        string          `json:"model"`
	MaxTokens    int             `json:"max_tokens"`
	Stream       bool            `json:"stream"`
	Thinking     thinkingSetting `json:"thinking,omitzero"`
	OutputConfig struct {
		Effort string `json:"effort"`
	} `json:"output_config,omitzero"`
	System   []block        `json:"system,omitempty"`
	Tools    []messagesTool `json:"tools,omitempty"`
	Messages []blockMessage `json:"messages"`
}

type thinkingSetting struct {
	Type    string `json:"type"`
	Display string `json:"display,omitempty"`
	Budget  int    `json:"budget_tokens,omitempty"`
}

func (o options) thinkingSetting() thinkingSetting {
	// Models from before adaptive thinking take a budget, which has to leave room for the answer.
	budget := o.maxOutput / 2
	switch o.effort {
	case "low":
		budget = min(budget, 2048)
	case "", "medium":
		budget = min(budget, 8192)
	case "high":
		budget = min(budget, 16384)
	}
	switch {
	case o.thinking == thinkingAdaptive:
		return thinkingSetting{Type: "adaptive", Display: "summarized"}
	case o.thinking == thinkingBudget && budget >= minThinkingBudget:
		return thinkingSetting{Type: "enabled", Budget: budget}
	case o.thinking == thinkingDisabled:
		return thinkingSetting{Type: "disabled"}
	}
	return thinkingSetting{}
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

// block is a piece of content: text, an image, a call, a result, or a block that goes back as it came.
type block struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      json.RawMessage `json:"content,omitempty"`
	Source       *imageSource    `json:"source,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`

	verbatim json.RawMessage
}

type imageSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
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

func (messagesAPI) encode(request Request, o options) ([]byte, error) {
	body := messagesRequest{Model: o.model, MaxTokens: o.maxOutput, Stream: true, Thinking: o.thinkingSetting()}
	body.OutputConfig.Effort = o.effort
	if request.System != "" {
		body.System = []block{{Type: "text", Text: request.System, CacheControl: cacheControl(!o.noCacheMarks)}}
	}
	for _, tool := range request.Tools {
		body.Tools = append(body.Tools, messagesTool{tool.Name, tool.Description, tool.Schema})
	}
	for _, m := range request.Messages {
		next := blocksOf(m)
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
		if m.Role == RoleUser && len(m.Content) > 0 && marks < 2 {
			m.Content[len(m.Content)-1].CacheControl = cacheControl(!o.noCacheMarks)
			marks++
		}
	}
	return marshal(body)
}

func blocksOf(m Message) blockMessage {
	switch m.Role {
	case RoleTool:
		content, _ := marshal(m.Text()) // Neither a string nor these blocks can fail to encode.
		if m.Has(PartImage) {
			content, _ = marshal(contentBlocks(m))
		}
		return blockMessage{RoleUser, []block{{Type: "tool_result", ToolUseID: Identifier(m.CallID), Content: content, IsError: m.Failed}}}
	case RoleUser:
		return blockMessage{RoleUser, contentBlocks(m)}
	}
	var content []block
	m.inOrder(func(part Part, call ToolCall) {
		switch {
		case part.Kind == PartCall:
			content = append(content, block{Type: "tool_use", ID: Identifier(call.ID), Name: call.Name, Input: json.RawMessage(call.sendableArgs())})
		case part.Kind == PartReasoning && part.Opaque != nil:
			content = append(content, block{verbatim: part.Opaque})
		case part.Kind == PartText && strings.TrimSpace(part.Text) != "": // The API sends blank text, but does not take it back.
			content = append(content, block{Type: "text", Text: part.Text})
		}
	})
	return blockMessage{RoleAssistant, content}
}

func contentBlocks(m Message) []block {
	var blocks []block
	for _, part := range m.content() {
		if part.Kind == PartImage {
			blocks = append(blocks, block{Type: "image", Source: &imageSource{"base64", part.Image.MediaType, part.Image.Data}})
		} else {
			blocks = append(blocks, block{Type: "text", Text: part.Text})
		}
	}
	return blocks
}

package model

import (
	"encoding/json"
	"net/http"
	"strings"
)

// The values of [Reasoning.Field].
const (
	fieldReasoningContent = "reasoning_content"
	fieldReasoning        = "reasoning"
	fieldContent          = "content" // Mistral's thinking parts
)

// openAI is the chat completions API.
type openAI struct {
	model     string
	maxOutput int
	// markCache is set for Claude behind OpenRouter, which caches only what is marked. The rest cache unasked.
	markCache bool
	// These are set once the endpoint has refused stream_options, max_tokens, or "" as the
	// content of a reply with calls. Other endpoints refuse null there, so neither suits all.
	noStreamOptions, newTokenField, nullContent bool
}

func newOpenAI(config Config, host string) *openAI {
	return &openAI{
		model:     config.Model,
		maxOutput: config.MaxOutput,
		markCache: host == "openrouter.ai" && strings.HasPrefix(config.Model, "anthropic/"),
	}
}

func (*openAI) path() string { return "/chat/completions" }

func (*openAI) authorize(header http.Header, key string) {
	if key != "" {
		header.Set("Authorization", "Bearer "+key)
	}
}

func (o *openAI) origin() string { return "openai:" + o.model }

func (o *openAI) adapt(refusal *Error) bool {
	if refusal.Status != http.StatusBadRequest && refusal.Status != http.StatusUnprocessableEntity || refusal.ContextFull {
		return false
	}
	switch {
	case !o.noStreamOptions && strings.Contains(refusal.Message, "stream_options"):
		o.noStreamOptions = true
	case !o.newTokenField && o.maxOutput > 0 && strings.Contains(refusal.Message, "max_completion_tokens"):
		o.newTokenField = true
	case !o.nullContent && strings.Contains(refusal.Message, "content") && mentions([]byte(refusal.Message), "empty", "at least 1 character"):
		o.nullContent = true
	default:
		return false
	}
	return true
}

type chatRequest struct {
	Model               string          `json:"model"`
	Messages            []chatMessage   `json:"messages"`
	Tools               []chatTool      `json:"tools,omitempty"`
	Stream              bool            `json:"stream"`
	StreamOptions       json.RawMessage `json:"stream_options,omitempty"`
	MaxTokens           int             `json:"max_tokens,omitempty"`
	MaxCompletionTokens int             `json:"max_completion_tokens,omitempty"`
}

type chatMessage struct {
	Role             Role              `json:"role"`
	Content          chatContent       `json:"content"`
	ToolCalls        []chatTool        `json:"tool_calls,omitempty"`
	ToolCallID       string            `json:"tool_call_id,omitempty"`
	ReasoningContent *string           `json:"reasoning_content,omitempty"`
	Reasoning        string            `json:"reasoning,omitempty"`
	ReasoningDetails []json.RawMessage `json:"reasoning_details,omitempty"`
	ExtraContent     json.RawMessage   `json:"extra_content,omitempty"`
}

// chatTool is a tool on offer, or a call of one.
type chatTool struct {
	ID           string          `json:"id,omitempty"`
	Type         string          `json:"type"`
	Function     chatFunction    `json:"function"`
	ExtraContent json.RawMessage `json:"extra_content,omitempty"`
}

type chatFunction struct {
	Name        string          `json:"name"`
	Description string          `json:"description,omitempty"`
	Parameters  json.RawMessage `json:"parameters,omitempty"`
	Arguments   string          `json:"arguments,omitempty"`
}

type chatPart struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	Thinking     chatParts       `json:"thinking,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`
}

// chatParts is read from a string or from a list of parts.
type chatParts []chatPart

func (p *chatParts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*p = chatParts{{Type: "text"}}
		return json.Unmarshal(data, &(*p)[0].Text)
	}
	return json.Unmarshal(data, (*[]chatPart)(p))
}

// chatContent is written as a string, which every server takes, unless it needs parts.
type chatContent struct {
	text, thinking string
	cached, null   bool
}

func (c chatContent) MarshalJSON() ([]byte, error) {
	if c.thinking == "" && c.null {
		return []byte("null"), nil
	}
	if c.thinking == "" && !c.cached {
		return marshal(c.text)
	}
	var parts chatParts
	if c.thinking != "" {
		parts = append(parts, chatPart{Type: "thinking", Thinking: chatParts{{Type: "text", Text: c.thinking}}})
	}
	if c.text != "" {
		parts = append(parts, chatPart{Type: "text", Text: c.text, CacheControl: cacheControl(c.cached)})
	}
	return marshal(parts)
}

func (o *openAI) encode(request Request) ([]byte, error) {
	body := chatRequest{Model: o.model, Stream: true, MaxTokens: o.maxOutput}
	if o.newTokenField {
		body.MaxTokens, body.MaxCompletionTokens = 0, o.maxOutput
	}
	if !o.noStreamOptions {
		body.StreamOptions = json.RawMessage(`{"include_usage":true}`)
	}
	for _, tool := range request.Tools {
		function := chatFunction{Name: tool.Name, Description: tool.Description, Parameters: tool.Schema}
		body.Tools = append(body.Tools, chatTool{Type: "function", Function: function})
	}
	body.Messages = []chatMessage{{Role: "system", Content: chatContent{text: request.System, cached: o.markCache}}}
	for _, message := range request.Messages {
		body.Messages = append(body.Messages, o.message(message))
	}
	body.Messages[len(body.Messages)-1].Content.cached = o.markCache
	return marshal(body)
}

func (o *openAI) message(m Message) chatMessage {
	out := chatMessage{Role: m.Role, Content: chatContent{text: m.Text, null: o.nullContent && m.Text == ""}, ToolCallID: m.CallID}
	own := m.Reasoning.Origin == o.origin()
	for _, call := range m.Calls {
		wire := chatTool{ID: call.ID, Type: "function", Function: chatFunction{Name: call.Name, Arguments: call.sendableArgs()}}
		if own {
			wire.ExtraContent = call.Extra
		}
		out.ToolCalls = append(out.ToolCalls, wire)
	}
	if !own {
		return out
	}
	out.ReasoningDetails, out.ExtraContent = m.Reasoning.Details, m.Reasoning.Extra
	switch m.Reasoning.Field {
	case fieldReasoningContent:
		out.ReasoningContent = &m.Reasoning.Text
	case fieldReasoning:
		out.Reasoning = m.Reasoning.Text
	case fieldContent:
		out.Content.thinking = m.Reasoning.Text
	}
	return out
}

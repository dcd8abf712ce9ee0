package model

import (
	"encoding/json"
	"slices"
)

// The values of [Part.Field].
const (
	fieldReasoningContent = "reasoning_content"
	fieldReasoning        = "reasoning"
	fieldContent          = "content"           // Mistral's thinking parts
	fieldDetails          = "reasoning_details" // OpenRouter
	fieldBlocks           = "thinking_blocks"   // LiteLLM
	fieldExtra            = "extra_content"     // Gemini
)

// chatAPI is OpenAI's chat completions API, which most other servers speak too.
type chatAPI struct{}

func (chatAPI) path() string { return "/chat/completions" }

type chatRequest struct {
	Model               string          `json:"model"`
	Messages            []chatMessage   `json:"messages"`
	Tools               []chatTool      `json:"tools,omitempty"`
	Stream              bool            `json:"stream"`
	StreamOptions       json.RawMessage `json:"stream_options,omitempty"`
	ReasoningEffort     string          `json:"reasoning_effort,omitempty"`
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
	ThinkingBlocks   []json.RawMessage `json:"thinking_blocks,omitempty"`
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
	ImageURL     *chatImage      `json:"image_url,omitempty"`
	Thinking     chatParts       `json:"thinking,omitempty"`
	CacheControl json.RawMessage `json:"cache_control,omitempty"`
}

type chatImage struct {
	URL string `json:"url"`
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
	parts        chatParts
	cached, null bool
}

func (c chatContent) MarshalJSON() ([]byte, error) {
	switch n := len(c.parts); {
	case n == 0 && c.null:
		return []byte("null"), nil
	case n == 0:
		return marshal("")
	case n == 1 && c.parts[0].Type == "text" && !c.cached:
		return marshal(c.parts[0].Text)
	default:
		c.parts[n-1].CacheControl = cacheControl(c.cached)
		return marshal(c.parts)
	}
}

func contentOf(m Message) chatContent {
	var content chatContent
	for _, part := range m.content() {
		if part.Kind == PartImage {
			content.parts = append(content.parts, chatPart{Type: "image_url", ImageURL: &chatImage{part.Image.dataURL()}})
		} else {
			content.parts = append(content.parts, chatPart{Type: "text", Text: part.Text})
		}
	}
	return content
}

func (chatAPI) encode(request Request, o options) ([]byte, error) {
	body := chatRequest{Model: o.model, Stream: true, MaxTokens: o.maxOutput, ReasoningEffort: o.effort}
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
	body.Messages = chatMessages(request, o)
	if o.claude && !o.noCacheMarks {
		body.Messages[0].Content.cached, body.Messages[len(body.Messages)-1].Content.cached = true, true
	}
	return marshal(body)
}

func chatMessages(request Request, o options) []chatMessage {
	// DeepSeek, once it has sent reasoning_content, wants it in every assistant message.
	o.alwaysReasoning = o.alwaysReasoning || slices.ContainsFunc(request.Messages, func(m Message) bool {
		return slices.ContainsFunc(m.Parts, func(part Part) bool { return part.Field == fieldReasoningContent })
	})
	messages := []chatMessage{{Role: "system", Content: contentOf(NewMessage(RoleUser, request.System))}}
	// A tool message cannot hold an image, so those of a reply's results follow the last of them.
	var images []Part
	for i, m := range request.Messages {
		switch m.Role {
		case RoleAssistant:
			messages = append(messages, chatReply(m, o))
		case RoleTool:
			messages = append(messages, chatMessage{Role: RoleTool, Content: contentOf(m.Without(PartImage)), ToolCallID: m.CallID})
			if own := m.Without(PartText).content(); own != nil {
				images = append(append(images, TextPart("From the result of call "+m.CallID+":")), own...)
			}
			if last := i+1 == len(request.Messages) || request.Messages[i+1].Role == RoleAssistant; last && images != nil {
				messages, images = append(messages, chatMessage{Role: RoleUser, Content: contentOf(Message{Parts: images})}), nil
			}
		default:
			messages, images = append(messages, chatMessage{Role: RoleUser, Content: contentOf(Message{Parts: slices.Concat(images, m.Parts)})}), nil
		}
	}
	return messages
}

func chatReply(m Message, o options) chatMessage {
	out := chatMessage{Role: RoleAssistant, Content: chatContent{null: o.nullContent}}
	if o.alwaysReasoning {
		out.ReasoningContent = new("")
	}
	for _, part := range m.Parts {
		switch part.Field {
		case fieldReasoningContent:
			out.ReasoningContent = &part.Text
		case fieldReasoning:
			out.Reasoning = part.Text
		case fieldContent:
			out.Content.parts = chatParts{{Type: "thinking", Thinking: chatParts{{Type: "text", Text: part.Text}}}}
		case fieldDetails:
			out.ReasoningDetails = append(out.ReasoningDetails, part.Opaque)
		case fieldBlocks:
			out.ThinkingBlocks = append(out.ThinkingBlocks, part.Opaque)
		case fieldExtra:
			out.ExtraContent = part.Opaque
		}
	}
	if text := m.Text(); text != "" {
		out.Content.parts = append(out.Content.parts, chatPart{Type: "text", Text: text})
	}
	for _, call := range m.Calls {
		function := chatFunction{Name: call.Name, Arguments: call.sendableArgs()}
		out.ToolCalls = append(out.ToolCalls, chatTool{ID: call.ID, Type: "function", Function: function, ExtraContent: call.Extra})
	}
	return out
}

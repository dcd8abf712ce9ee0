// Package model talks to language models over OpenAI's chat completions and Responses APIs, and Anthropic's messages API.
package model

import (
	"encoding/base64"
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

// Message is one entry of a conversation, in a form that can be sent to any of the APIs.
type Message struct {
	Role  Role   `json:"role"`
	Parts []Part `json:"parts,omitempty"`
	// Calls are the tools that an assistant message asks for.
	Calls []ToolCall `json:"calls,omitempty"`
	// CallID names the call that a tool message answers, and Failed marks the answer as an error.
	CallID string `json:"callId,omitempty"`
	Failed bool   `json:"failed,omitempty"`
	// Paused marks an assistant message that the next one continues.
	Paused bool `json:"paused,omitempty"`
	// Origin names the API, the endpoint and the model that wrote an assistant message. No other gets its reasoning.
	Origin string `json:"origin,omitempty"`
	// Prefix is a digest of the request that it answered. Claude takes its thinking back only after that same request.
	Prefix string `json:"prefix,omitempty"`
}

// PartKind says which fields of a [Part] are set.
type PartKind string

// The kinds of part.
const (
	// PartText has Text.
	PartText PartKind = "text"
	// PartImage has Image. It may be in a user or a tool message.
	PartImage PartKind = "image"
	// PartReasoning is what only the model that wrote it understands: Opaque goes back as it
	// came, and Text is as much of it as can be read.
	PartReasoning PartKind = "reasoning"
	// PartCall holds the place of the next of the message's calls, since endpoints check the order of a reply.
	PartCall PartKind = "call"
)

// Source says where a text in a user message came from, if the user did not write it.
type Source string

// The sources of a text.
const (
	FromTool  Source = "tool"
	FromMarex Source = "marex"
)

// Part is a piece of a message's content.
type Part struct {
	Kind   PartKind        `json:"type"`
	Text   string          `json:"text,omitempty"`
	Source Source          `json:"source,omitempty"`
	Image  *Image          `json:"image,omitempty"`
	Opaque json.RawMessage `json:"opaque,omitempty"`
	// Field names the member of a chat completion that carried the reasoning.
	Field string `json:"field,omitempty"`
	// ID and Phase are those of an output item of the Responses API.
	ID    string `json:"id,omitempty"`
	Phase string `json:"phase,omitempty"`
}

// Image is a PNG, JPEG, GIF or WebP file.
type Image struct {
	// MediaType is such as "image/png".
	MediaType string `json:"mediaType"`
	Data      []byte `json:"data"`
}

func (i *Image) dataURL() string {
	return "data:" + i.MediaType + ";base64," + base64.StdEncoding.EncodeToString(i.Data)
}

// TextPart returns a part that holds a text.
func TextPart(text string) Part { return Part{Kind: PartText, Text: text} }

// ImagePart returns a part that holds an image.
func ImagePart(image Image) Part { return Part{Kind: PartImage, Image: &image} }

// NewMessage returns a message of one text.
func NewMessage(role Role, text string) Message {
	return Message{Role: role, Parts: []Part{TextPart(text)}}
}

// Text joins the message's texts. A model's run on from one another; the rest are paragraphs.
func (m Message) Text() string {
	if m.Role == RoleAssistant {
		return m.join(PartText, "")
	}
	return m.join(PartText, "\n\n")
}

// Reasoning returns as much of the model's thinking as can be read.
func (m Message) Reasoning() string { return m.join(PartReasoning, "") }

func (m Message) join(kind PartKind, gap string) string {
	var texts []string
	for _, part := range m.Parts {
		if part.Kind == kind && part.Text != "" {
			texts = append(texts, part.Text)
		}
	}
	return strings.Join(texts, gap)
}

// Has reports whether the message has a part of that kind.
func (m Message) Has(kind PartKind) bool {
	return slices.ContainsFunc(m.Parts, func(part Part) bool { return part.Kind == kind })
}

// Without returns a copy of the message with no part of that kind.
func (m Message) Without(kind PartKind) Message {
	m.Parts = slices.DeleteFunc(slices.Clone(m.Parts), func(part Part) bool { return part.Kind == kind })
	return m
}

// Rewrite returns a copy of the message with edit applied to each of its texts.
func (m Message) Rewrite(edit func(string) string) Message {
	editJSON := func(value json.RawMessage) json.RawMessage {
		if value == nil {
			return nil
		}
		return json.RawMessage(edit(string(value)))
	}
	m.CallID, m.Parts, m.Calls = edit(m.CallID), slices.Clone(m.Parts), slices.Clone(m.Calls)
	for i := range m.Parts {
		part := &m.Parts[i]
		part.Text, part.Opaque, part.ID, part.Phase = edit(part.Text), editJSON(part.Opaque), edit(part.ID), edit(part.Phase)
	}
	for i, call := range m.Calls {
		m.Calls[i] = ToolCall{ID: edit(call.ID), Name: edit(call.Name), Args: edit(call.Args), Extra: editJSON(call.Extra)}
	}
	return m
}

// content returns a user or tool message's texts and images in order, with neighbouring texts joined and blank ones left out.
func (m Message) content() []Part {
	var content []Part
	start := 0
	for i, part := range append(slices.Clip(m.Parts), Part{Kind: PartImage}) {
		if part.Kind != PartImage {
			continue
		}
		if text := (Message{Parts: m.Parts[start:i]}).Text(); strings.TrimSpace(text) != "" {
			content = append(content, TextPart(text))
		}
		if start = i + 1; part.Image != nil {
			content = append(content, part)
		}
	}
	return content
}

// inOrder visits an assistant message's parts, and with each [PartCall] its call. Calls that have no place come last.
func (m Message) inOrder(visit func(Part, ToolCall)) {
	calls := m.Calls
	for _, part := range m.Parts {
		switch {
		case part.Kind != PartCall:
			visit(part, ToolCall{})
		case len(calls) > 0:
			visit(part, calls[0])
			calls = calls[1:]
		}
	}
	for _, call := range calls {
		visit(Part{Kind: PartCall}, call)
	}
}

type messageFields Message

// storedMessage is a message in a session's file and in --json. It always has its text, and has parts only when it is more than that.
type storedMessage struct {
	messageFields
	Text string `json:"text,omitempty"`
	// Reasoning is how the first sessions kept thinking. They do not say which endpoint it came from, so it is never sent.
	Reasoning struct {
		Text string `json:"text"`
	} `json:"reasoning,omitzero"`
}

// MarshalJSON implements [json.Marshaler].
func (m Message) MarshalJSON() ([]byte, error) {
	stored := storedMessage{messageFields: messageFields(m), Text: m.Text()}
	if len(m.Parts) == 1 {
		if only := m.Parts[0]; only.Kind == PartText && only.Source == "" && only.ID == "" && only.Phase == "" {
			stored.Parts = nil
		}
	}
	return marshal(stored)
}

// UnmarshalJSON implements [json.Unmarshaler].
func (m *Message) UnmarshalJSON(data []byte) error {
	var stored storedMessage
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if *m = Message(stored.messageFields); m.Parts != nil {
		return nil
	}
	if stored.Reasoning.Text != "" {
		m.Parts = append(m.Parts, Part{Kind: PartReasoning, Text: stored.Reasoning.Text})
	}
	if stored.Text != "" {
		m.Parts = append(m.Parts, TextPart(stored.Text))
	}
	return nil
}

// ToolCall is a model's request for a tool.
type ToolCall struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is the text that the model wrote. It should be a JSON object, but need not be.
	Args string `json:"args"`
	// Extra is the call's extra_content, where Gemini keeps a thought signature.
	Extra json.RawMessage `json:"extra,omitempty"`
}

// Object returns the arguments, and whether they are a JSON object. No arguments at all stand for an empty one.
func (c ToolCall) Object() (string, bool) {
	args := strings.TrimSpace(c.Args)
	if args == "" || args == "null" {
		return "{}", true
	}
	return args, args[0] == '{' && json.Valid([]byte(args))
}

// sendableArgs leaves broken arguments out: endpoints refuse a conversation that holds them, even their own.
func (c ToolCall) sendableArgs() string {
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

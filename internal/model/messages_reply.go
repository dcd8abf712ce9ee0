package model

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"
)

// messagesEvent is an event of a stream, or a whole message.
type messagesEvent struct {
	Type        string
	Index       int
	Error       json.RawMessage
	Message     *messagesEvent
	Content     []object
	StopReason  string `json:"stop_reason"`
	StopDetails object `json:"stop_details"`
	Usage       json.RawMessage
	Block       object `json:"content_block"`
	Delta       struct {
		Text, Thinking, Signature string
		PartialJSON               string `json:"partial_json"`
		StopReason                string `json:"stop_reason"`
		StopDetails               object `json:"stop_details"`
	}
}

// partialBlock is a block of content: the members it started with, and what has been streamed into it.
type partialBlock struct {
	members                          object
	text, thinking, signature, input strings.Builder
}

// messagesDecoder puts an Anthropic message together.
type messagesDecoder struct {
	*partialReply
	blocks  []*partialBlock
	byIndex map[int]*partialBlock
	// counts is decoded into again and again, since each report holds only some of the counts.
	counts struct {
		Input      float64 `json:"input_tokens"`
		Output     float64 `json:"output_tokens"`
		CacheRead  float64 `json:"cache_read_input_tokens"`
		CacheWrite float64 `json:"cache_creation_input_tokens"`
	}
	finish, explanation string
	complete            bool
}

func (messagesAPI) decoder(d *partialReply) decoder {
	return &messagesDecoder{partialReply: d, byIndex: map[int]*partialBlock{}}
}

func (m *messagesDecoder) whole(data []byte) error {
	if _, err := m.event(data); err != nil || m.complete {
		return err
	}
	return reported(data)
}

func (m *messagesDecoder) event(data []byte) (bool, error) {
	if string(data) == doneMark { // Gateways add it.
		return true, nil
	}
	var event messagesEvent
	err := decode(data, &event)
	if event.Type == "error" || present(event.Error) {
		return false, reported(data)
	}
	// The API may add events, whose members can be of any type.
	if err != nil && (event.Type == "" || strings.HasPrefix(event.Type, "message") || strings.HasPrefix(event.Type, "content_block")) {
		return false, err
	}
	switch event.Type {
	case "message":
		m.message(&event)
		m.complete = true
	case "message_start":
		m.message(cmp.Or(event.Message, &event))
	case "content_block_start":
		m.start(event.Index, event.Block)
	case "content_block_delta":
		block := m.byIndex[event.Index]
		if block == nil {
			return false, errors.New("the endpoint continued a block of content that it had not started")
		}
		m.extend(block, event.Delta.Text, event.Delta.Thinking, event.Delta.Signature, event.Delta.PartialJSON)
	case "message_delta":
		m.finish, m.explanation = cmp.Or(event.Delta.StopReason, m.finish), cmp.Or(event.Delta.StopDetails.text("explanation"), m.explanation)
		m.count(event.Usage)
	case "message_stop":
		m.complete = true
	}
	if len(m.blocks) > maxParts {
		return false, errTooLong
	}
	return m.complete, nil
}

func (m *messagesDecoder) message(message *messagesEvent) {
	for i, members := range message.Content {
		m.start(i, members)
	}
	m.finish, m.explanation = message.StopReason, message.StopDetails.text("explanation")
	m.count(message.Usage)
}

func (m *messagesDecoder) count(data json.RawMessage) {
	input := m.counts.Input
	_ = json.Unmarshal(data, &m.counts) // An odd count is no reason to lose the reply.
	m.counts.Input = cmp.Or(m.counts.Input, input)
	read, written := tokens(m.counts.CacheRead), tokens(m.counts.CacheWrite)
	m.usage = Usage{Input: tokens(m.counts.Input) + read + written, Output: tokens(m.counts.Output), Cached: read, CacheWrite: written}
}

func (m *messagesDecoder) start(index int, members object) {
	if members == nil {
		members = object{}
	}
	block := &partialBlock{members: members}
	m.blocks, m.byIndex[index] = append(m.blocks, block), block
	for name, value := range members {
		m.size += len(name) + len(value)
	}
	m.extend(block, members.text("text"), members.text("thinking"), members.text("signature"), "")
}

func (m *messagesDecoder) extend(block *partialBlock, text, thinking, signature, input string) {
	m.think(thinking)
	m.say(text)
	m.size += len(signature) + len(input)
	block.text.WriteString(text)
	block.thinking.WriteString(thinking)
	block.signature.WriteString(signature)
	block.input.WriteString(input)
}

func (m *messagesDecoder) reply() (Reply, error) {
	if !m.complete {
		return Reply{}, errCutShort
	}
	message := Message{Role: RoleAssistant}
	for _, block := range m.blocks {
		members, input := block.members, block.input.String()
		switch members.text("type") {
		case "tool_use":
			if present(members["input"]) {
				input = cmp.Or(input, string(members["input"]))
			}
			message.Calls = append(message.Calls, ToolCall{ID: members.text("id"), Name: members.text("name"), Args: input})
			message.Parts = append(message.Parts, Part{Kind: PartCall})
			continue
		case "text":
			message.Parts = append(message.Parts, TextPart(block.text.String()))
			continue
		case "thinking":
			members.setText("thinking", block.thinking.String())
			members.setText("signature", block.signature.String())
		default: // Redacted thinking, or a tool that the endpoint ran itself.
			if json.Valid([]byte(input)) {
				members["input"] = json.RawMessage(input)
			}
		}
		message.Parts = append(message.Parts, Part{Kind: PartReasoning, Text: block.thinking.String(), Opaque: members.raw()})
	}
	return Reply{Message: message, Finish: m.finish, Explanation: m.explanation}, nil
}

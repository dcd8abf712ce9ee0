package scripted

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Request is a request that the server received, in one form for both APIs.
type Request struct {
	Path   string
	Header http.Header
	Body   string

	Model  string
	System string
	// Tools names the tools on offer.
	Tools    []string
	Messages []Message
}

// Message is a message of a request. Its role is "user", "assistant" or "tool".
type Message struct {
	Role   string
	Text   string
	Calls  []Call
	CallID string
}

// Results returns the texts of all tool results in the conversation, oldest first.
func (r Request) Results() []string {
	var results []string
	for _, m := range r.Messages {
		if m.Role == "tool" {
			results = append(results, m.Text)
		}
	}
	return results
}

// LastText returns the text of the last message: the prompt, or a tool's result.
func (r Request) LastText() string {
	if len(r.Messages) == 0 {
		return ""
	}
	return r.Messages[len(r.Messages)-1].Text
}

// content is a string or a list of blocks, as both APIs allow.
type content []block

type block struct {
	Type, Text, ID, Name string
	Input                json.RawMessage
	ToolUseID            string `json:"tool_use_id"`
	Content              json.RawMessage
}

func (c *content) UnmarshalJSON(data []byte) error {
	var text string
	if json.Unmarshal(data, &text) == nil {
		*c = content{{Type: "text", Text: text}}
		return nil
	}
	return json.Unmarshal(data, (*[]block)(c))
}

func (c content) text() string {
	var text strings.Builder
	for _, b := range c {
		text.WriteString(b.Text)
	}
	return text.String()
}

type wireMessage struct {
	Role       string
	Content    content
	ToolCallID string `json:"tool_call_id"`
	ToolCalls  []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (r *Request) parse(anthropic bool) error {
	if !anthropic && !strings.HasSuffix(r.Path, "/chat/completions") {
		return fmt.Errorf("no such path: %s", r.Path)
	}
	var body struct {
		Model     string
		MaxTokens int `json:"max_tokens"`
		System    content
		Messages  []wireMessage
		Tools     []struct {
			Name     string
			Function struct{ Name string }
		}
	}
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		return err
	}
	r.Model, r.System = body.Model, body.System.text()
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, tool.Name+tool.Function.Name)
	}
	if anthropic && (body.MaxTokens <= 0 || r.Header.Get("Anthropic-Version") == "") {
		return errors.New("max_tokens and anthropic-version are required")
	}
	for i, m := range body.Messages {
		switch {
		case anthropic:
			if err := r.addBlocks(m); err != nil {
				return fmt.Errorf("message %d: %w", i, err)
			}
		case i == 0 && m.Role == "system":
			r.System = m.Content.text()
		default:
			message := Message{Role: m.Role, Text: m.Content.text(), CallID: m.ToolCallID}
			for _, call := range m.ToolCalls {
				message.Calls = append(message.Calls, Call{call.ID, call.Function.Name, call.Function.Arguments})
			}
			r.Messages = append(r.Messages, message)
		}
	}
	return Check(r.Messages)
}

// addBlocks adds an Anthropic message, with a message of its own for each tool result.
func (r *Request) addBlocks(m wireMessage) error {
	message := Message{Role: m.Role}
	results := 0
	for i, b := range m.Content {
		switch b.Type {
		case "text":
			if strings.TrimSpace(b.Text) == "" {
				return errors.New("a text block is blank")
			}
			message.Text += b.Text
		case "tool_use":
			if strings.Trim(b.ID, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") != "" {
				return fmt.Errorf("tool_use id %q has a character that is not allowed", b.ID)
			}
			message.Calls = append(message.Calls, Call{b.ID, b.Name, string(b.Input)})
		case "tool_result":
			var result content
			if i != results || json.Unmarshal(b.Content, &result) != nil {
				return errors.New("tool results must come first, and hold text")
			}
			results++
			r.Messages = append(r.Messages, Message{Role: "tool", Text: result.text(), CallID: b.ToolUseID})
		}
	}
	if results == 0 || results < len(m.Content) {
		r.Messages = append(r.Messages, message)
	}
	return nil
}

// Check returns the first reason for which a strict endpoint would refuse a conversation.
// Users and the assistant take turns, the user first and the assistant not last; no message is empty;
// each call has a name, an id of its own and an object for arguments, and is answered at once and only once.
func Check(messages []Message) error {
	var open []string
	seen := map[string]bool{}
	previous := "assistant"
	for i, m := range messages {
		fault := func(text string) error { return fmt.Errorf("message %d (%s): %s", i, m.Role, text) }
		switch {
		case strings.TrimSpace(m.Text) == "" && len(m.Calls) == 0:
			return fault("is empty")
		case m.Role == "tool" && !slices.Contains(open, m.CallID):
			return fault("answers no open call")
		case m.Role == "tool":
			open = slices.DeleteFunc(open, func(id string) bool { return id == m.CallID })
		case len(open) > 0:
			return fault("comes before the result of " + open[0])
		case m.Role != "user" && m.Role != "assistant", (m.Role == "user") != (previous == "assistant"):
			return fault("cannot follow a message from the " + previous)
		}
		for _, call := range m.Calls {
			if call.ID == "" || call.Name == "" || seen[call.ID] {
				return fault("a call lacks a name or an id of its own")
			}
			if !json.Valid([]byte(call.Args)) || !strings.HasPrefix(strings.TrimSpace(call.Args), "{") {
				return fault("a call's arguments are not a JSON object")
			}
			seen[call.ID], open = true, append(open, call.ID)
		}
		previous = m.Role
	}
	if previous == "assistant" || len(open) > 0 {
		return errors.New("the conversation must end with a prompt, or with a result for every call")
	}
	return nil
}

package scripted

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// Request is a request that the server received, in one form for all the APIs.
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
	Calls  []ToolUse
	CallID string
	// Images counts the images in it.
	Images int
	// Signatures are those of the reasoning that was sent back with it.
	Signatures []string
}

func (r Request) isAnthropic() bool { return strings.HasSuffix(r.Path, "/messages") }
func (r Request) isResponses() bool { return strings.HasSuffix(r.Path, "/responses") }

// before returns all that comes before a message.
func (r Request) before(message int) string {
	return fmt.Sprint(r.System, r.Tools, r.Messages[:message])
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

// content is a string or a list of blocks, as the APIs allow.
type content []block

type block struct {
	Type, Text, ID, Name, Signature string
	Input                           json.RawMessage
	ToolUseID                       string `json:"tool_use_id"`
	Content                         json.RawMessage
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

func (c content) images() int {
	return len(slices.DeleteFunc(slices.Clone(c), func(b block) bool { return !strings.Contains(b.Type, "image") }))
}

// wireMessage is a message, or an input item of the Responses API.
type wireMessage struct {
	Type, Name, Arguments string
	CallID                string `json:"call_id"`
	Encrypted             string `json:"encrypted_content"`
	Output                content
	Details               []block `json:"reasoning_details"`
	Role                  string
	Content               content
	ToolCallID            string `json:"tool_call_id"`
	ToolCalls             []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (r *Request) parse() error {
	anthropic := r.isAnthropic()
	if !anthropic && !r.isResponses() && !strings.HasSuffix(r.Path, "/chat/completions") {
		return fmt.Errorf("no such path: %s", r.Path)
	}
	var body struct {
		Model           string
		MaxTokens       int `json:"max_tokens"`
		System          content
		Instructions    string
		Store           *bool
		Messages, Input []wireMessage
		Tools           []struct {
			Name     string
			Function struct{ Name string }
		}
	}
	if err := json.Unmarshal([]byte(r.Body), &body); err != nil {
		return err
	}
	r.Model, r.System = body.Model, body.System.text()+body.Instructions
	for _, tool := range body.Tools {
		r.Tools = append(r.Tools, tool.Name+tool.Function.Name)
	}
	if anthropic && (body.MaxTokens <= 0 || r.Header.Get("Anthropic-Version") == "") {
		return errors.New("max_tokens and anthropic-version are required")
	}
	if r.isResponses() && (body.Store == nil || *body.Store) {
		return errors.New("store must be false")
	}
	for _, item := range body.Input {
		r.addItem(item)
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
			message := Message{Role: m.Role, Text: m.Content.text(), CallID: m.ToolCallID, Images: m.Content.images()}
			if m.Role == "tool" && message.Images > 0 {
				return fmt.Errorf("message %d: a tool message cannot hold an image", i)
			}
			for _, detail := range m.Details {
				message.Signatures = append(message.Signatures, detail.Signature)
			}
			for _, call := range m.ToolCalls {
				message.Calls = append(message.Calls, ToolUse{call.ID, call.Function.Name, call.Function.Arguments})
			}
			r.Messages = append(r.Messages, message)
		}
	}
	return nil
}

// addItem adds an input item of the Responses API. Those of one reply make one message.
func (r *Request) addItem(item wireMessage) {
	switch {
	case item.Type == "function_call_output":
		r.Messages = append(r.Messages, Message{Role: "tool", Text: item.Output.text(), CallID: item.CallID, Images: item.Output.images()})
		return
	case item.Role == "user":
		r.Messages = append(r.Messages, Message{Role: "user", Text: item.Content.text(), Images: item.Content.images()})
		return
	case len(r.Messages) == 0 || r.Messages[len(r.Messages)-1].Role != "assistant":
		r.Messages = append(r.Messages, Message{Role: "assistant"})
	}
	switch reply := &r.Messages[len(r.Messages)-1]; item.Type {
	case "reasoning":
		reply.Signatures = append(reply.Signatures, item.Encrypted)
	case "function_call":
		reply.Calls = append(reply.Calls, ToolUse{item.CallID, item.Name, item.Arguments})
	default:
		reply.Text += item.Content.text()
	}
}

// addBlocks adds an Anthropic message, with a message of its own for each tool result.
func (r *Request) addBlocks(m wireMessage) error {
	message := Message{Role: m.Role, Images: m.Content.images()}
	results := 0
	for i, b := range m.Content {
		switch b.Type {
		case "text":
			if strings.TrimSpace(b.Text) == "" {
				return errors.New("a text block is blank")
			}
			message.Text += b.Text
		case "thinking":
			message.Signatures = append(message.Signatures, b.Signature)
		case "tool_use":
			if strings.Trim(b.ID, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") != "" {
				return fmt.Errorf("tool_use id %q has a character that is not allowed", b.ID)
			}
			message.Calls = append(message.Calls, ToolUse{b.ID, b.Name, string(b.Input)})
		case "tool_result":
			var result content
			if i != results || json.Unmarshal(b.Content, &result) != nil {
				return errors.New("tool results must come first, and hold text")
			}
			results++
			r.Messages = append(r.Messages, Message{Role: "tool", Text: result.text(), CallID: b.ToolUseID, Images: result.images()})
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
		case m.Role == "user" && previous == "tool" && m.Images > 0: // This is how chat completions takes the images in results.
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

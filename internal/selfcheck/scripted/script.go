// Package scripted is a model endpoint on loopback that plays a script, for tests and the demo.
// It speaks chat completions, Responses and Anthropic's messages API, and refuses a conversation that the strictest real endpoint would.
package scripted

import (
	"encoding/json"
	"net/http"
)

// Step is the answer to one request.
type Step struct {
	Text  string
	Calls []ToolUse
	// Thought, if set, is reasoning that comes first, with a signature. The server refuses a
	// signature that it did not give, and in the messages API one that comes after anything else than it did then.
	Thought string
	// Finish replaces the usual reason for stopping.
	Finish string
	// Input, Output and Cached are the token counts to report; Input includes Cached.
	// Input and Output default to 100 and 10.
	Input, Output, Cached int

	// Body, if set, is sent as it is in place of a reply, with Status (200 by default) and Header.
	Body   string
	Status int
	Header http.Header

	// Before, if set, is called when the request has arrived. It may block.
	Before func(Request)
	// Hang sends the text and the calls, but never ends the stream.
	Hang bool
	// Cut sends the text and the calls, then closes the stream before its end.
	Cut bool

	signature string
}

// ToolUse is a tool call in a reply.
type ToolUse struct {
	// ID is made up when empty.
	ID   string
	Name string
	// Args is sent as it is, and need not be valid JSON.
	Args string
}

// Args are the arguments of a call, as JSON values.
type Args map[string]any

// Say returns a step that answers in words.
func Say(text string) Step { return Step{Text: text} }

// Use returns a step that calls one tool.
func Use(tool string, args Args) Step { return Step{Calls: []ToolUse{NewCall(tool, args)}} }

// Bash returns a step that runs a shell command.
func Bash(command string) Step { return Use("Bash", Args{"command": command}) }

// NewCall returns a call of a tool. It panics if the arguments are not JSON values.
func NewCall(tool string, args Args) ToolUse { return ToolUse{Name: tool, Args: string(encode(args))} }

func encode(value any) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}

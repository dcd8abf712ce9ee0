package runner

import (
	"encoding/json"
	"time"

	"marex/jail/shellquote"
	"marex/risk"
)

// Call is one use of a tool.
type Call struct {
	// ID is the caller's name for the call, which prompts and records repeat.
	ID   string
	Name string
	// Args is a JSON object that fits the tool's schema.
	Args json.RawMessage
	// Origin is recorded. Every call takes the same path, but the user is not asked about their own command unless it is dangerous.
	Origin Origin
	// Conversation names the agent that makes the call, where several share a runner.
	// Each has its own record of the files that it has read.
	Conversation string
	// Turn is the turn that undo files the call's changes under. When it is empty,
	// that is the turn last named, by [Runner.BeginTurn] or by a call that could write.
	Turn string
	// Agent names the subagent that makes the call, for its prompts.
	Agent string
	// LowOnly has the call refused unless it is rated low, which is plan mode.
	LowOnly bool
	// Tools are the caller's own, which Name may name as well as the runner's.
	Tools []Tool
}

// Subject returns the argument that the call acts on: its command, path, pattern, URL or query.
// It reads the arguments as the tool does, so that a stray or repeated one cannot stand in for what is used.
func (c Call) Subject() string {
	name := c.Name
	switch name {
	case toolExec:
		var args execArgs
		_ = json.Unmarshal(c.Args, &args) // broken arguments have no subject
		return shellquote.Join(args.Command...)
	case toolPreview:
		name = toolRead
	}
	if tool, ok := findTool(builtinTools(), name); ok && tool.subject != nil {
		return tool.subject(c.Args)
	}
	return ""
}

// Origin says who made a call.
type Origin string

// The origins. A call without one is recorded as the model's.
const (
	FromModel Origin = "model"
	FromUser  Origin = "user"  // !command, @file, marex run, undo
	FromMarex Origin = "marex" // marex's own needs, such as AGENTS.md or a diff preview
	FromMCP   Origin = "mcp"
)

// State says how a call ended.
type State string

// The states.
const (
	// Done is a call that did its work, or a command that exited with 0.
	Done State = "done"
	// Failed is a bad call, a tool's error or another exit status. A command
	// that the kernel stops has failed; it was not refused.
	Failed State = "failed"
	// Refused is a call that was not allowed to run.
	Refused   State = "refused"
	TimedOut  State = "timeout"
	Cancelled State = "cancelled"
)

// MaxResultBytes is the most that a result's content holds.
const MaxResultBytes = 50_000

// Result is the answer to a call. All its text is valid UTF-8 with keys
// redacted, but may hold control characters.
type Result struct {
	// Content is what the model is told, whatever the state.
	Content string
	// Images go to the model after it.
	Images []Image
	State  State
	// Unanswered reports that one of the call's prompts timed out.
	Unanswered bool
	// Notices repeats the notes in Content that the user must see too, even if the output is not shown.
	Notices []string
	// Exit is a command's exit status.
	Exit int
	// Level is the call's rating; zero if it could not be decoded.
	Level risk.Level
	// Diff is the change that Write or Edit made, for showing to a person.
	Diff    string
	Changes Changes
	// Duration is how long the call ran, not counting the prompts before it.
	Duration time.Duration
}

// Image is a picture in a result.
type Image struct {
	// MediaType is such as "image/png".
	MediaType string
	Data      []byte
}

// IsError reports whether the call ended in any state but [Done].
func (r Result) IsError() bool { return r.State != Done }

package agent

import (
	"encoding/json"
	"strings"
	"time"

	"marex/internal/model"
	"marex/runner"
)

// Kind says what an [Event] reports, and so which of its fields are set.
type Kind string

// A turn is a TurnStart, any number of other events, and a TurnEnd.
const (
	// TurnStart: Text is what the user typed, with a leading "!" for a shell command.
	TurnStart Kind = "turn_start"
	// UserMessage: Message joins the conversation. It is the prompt with its
	// attached files, or a shell command with its output. Front ends need not show it.
	UserMessage Kind = "user_message"
	// Steered: Text is a message that the user sent during the turn, which the model now gets.
	Steered Kind = "steered"
	// Checklist: Todos replaces the model's checklist.
	Checklist Kind = "checklist"
	// TextDelta: Text is the next piece of the answer.
	TextDelta Kind = "text_delta"
	// ReasoningDelta: Text is the next piece of the model's thinking.
	ReasoningDelta Kind = "reasoning_delta"
	// Retry: the request failed and will be sent again. Text says why. The deltas of the failed reply are void.
	Retry Kind = "retry"
	// Spent: a reply has ended, whole or not, or a summary has. Spend says what it cost.
	Spent Kind = "usage"
	// Reply: Message is the model's whole reply, which the deltas before it spelled out, and Usage is what it cost.
	// After an interruption or an error it is the text so far, with no Usage.
	Reply Kind = "reply"
	// ToolStart: Call is about to take the runner's path. Calls that only read may overlap, but an agent's calls end in the order in which they start.
	ToolStart Kind = "tool_start"
	// ToolOutput: Text is the next piece of Call's live output.
	ToolOutput Kind = "tool_output"
	// ToolEnd: Result is how Call ended.
	ToolEnd Kind = "tool_end"
	// Notice: Text is something that the user should know.
	Notice Kind = "notice"
	// Compacted: History replaces the conversation. Text says what was done.
	Compacted Kind = "compacted"
	// Rewound: the conversation is back where it was before Turn. It stands outside any turn.
	Rewound Kind = "rewound"
	// TurnEnd: Summary says how the turn went.
	TurnEnd Kind = "turn_end"
)

// Live reports whether events of this kind only preview what a later event holds in full.
// The session log leaves them out.
func (k Kind) Live() bool { return k == TextDelta || k == ReasoningDelta || k == ToolOutput }

// Event is one step of a conversation. The session log, the terminal UI and --json all consume the same stream.
// Text from models and tools is not yet safe for a terminal.
type Event struct {
	Kind Kind      `json:"type"`
	Time time.Time `json:"time"`
	// Turn names the turn, as the undo journal does.
	Turn string `json:"turn,omitempty"`
	// Agent names the subagent that a call, a notice or a Spent is from. Such a call's ID is that of its Task call, a slash, and its own.
	Agent   string          `json:"agent,omitempty"`
	Text    string          `json:"text,omitempty"`
	Todos   []Todo          `json:"todos,omitempty"`
	Message *model.Message  `json:"message,omitempty"`
	Usage   *model.Usage    `json:"usage,omitempty"`
	Spend   *Spend          `json:"spend,omitempty"`
	Call    *CallEvent      `json:"call,omitempty"`
	Result  *Result         `json:"result,omitempty"`
	History []model.Message `json:"history,omitempty"`
	Summary *Summary        `json:"summary,omitempty"`
	// Window is the size of the context, in tokens, as far as it is known at a Reply or a TurnEnd.
	Window int `json:"contextWindow,omitempty"`
}

// Spend is what one reply cost.
type Spend struct {
	Turn  string      `json:"-"`
	Model string      `json:"model"`
	Usage model.Usage `json:"usage"`
	// Reported is false if the endpoint gave no counts. Usage is then zero, but the reply was not free.
	Reported bool `json:"reported"`
	// Wait is the time from the request to the end of the reply.
	Wait time.Duration `json:"waitNs"`
}

// CallEvent is a tool call.
type CallEvent struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Args is a JSON object, or a JSON string of what the model wrote in place of one. Only ToolStart has it.
	Args json.RawMessage `json:"args,omitempty"`
	// ByUser marks a call made for !command or @file, not by the model.
	ByUser bool `json:"byUser,omitempty"`
}

// Subject is [runner.Call.Subject], and also knows the agent's own tools.
func (c CallEvent) Subject() string {
	switch c.Name {
	case ToolTask:
		args, _ := parseTask(c.Args) // Broken arguments have no subject.
		return strings.TrimPrefix(args.label()+": "+args.Prompt, ": ")
	case ToolSkill:
		args, _ := parseSkillCall(c.Args)
		return args.Name
	}
	return runner.Call{Name: c.Name, Args: c.Args}.Subject()
}

// Result is how a tool call ended.
type Result struct {
	// Output is what the model is told.
	Output string `json:"output"`
	// Images go to the model after it.
	Images []model.Image `json:"images,omitempty"`
	// Guidance holds that of the folders which the call was the first to touch. It goes to the model too.
	Guidance []string `json:"guidance,omitempty"`
	// Failed marks an error of any kind, a refusal included.
	Failed bool `json:"failed,omitempty"`
	// Refused marks a call that was not allowed to run.
	Refused bool `json:"refused,omitempty"`
	// Diff is the unified diff of a Write or an Edit.
	Diff   string `json:"diff,omitempty"`
	Millis int64  `json:"millis"`
}

// extras returns what follows the output in a message.
func (r *Result) extras() []model.Part {
	parts := guidanceParts(r.Guidance)
	for _, image := range r.Images {
		parts = append(parts, model.ImagePart(image))
	}
	return parts
}

// Outcome says why a turn ended.
type Outcome string

// The outcomes of a turn.
const (
	Done        Outcome = "done"
	Interrupted Outcome = "interrupted"
	Failed      Outcome = "failed"
)

// Summary sums up a turn.
type Summary struct {
	Outcome Outcome `json:"outcome"`
	// Error says what went wrong, and what to do, when the outcome is Failed.
	Error string `json:"error,omitempty"`
	// Unanswered marks a turn that was interrupted because a prompt timed out. The agent waits for the user's next message.
	Unanswered bool `json:"unanswered,omitempty"`
	// Plan marks an answer given in plan mode, which the user may take up with [Agent.AcceptPlan].
	Plan bool `json:"plan,omitempty"`
	// Answer is the text of the model's last reply.
	Answer string `json:"answer,omitempty"`
	Model  string `json:"model,omitempty"`
	// Requests counts the model's replies, and Usage their tokens, compaction and subagents included.
	Requests int         `json:"requests"`
	Usage    model.Usage `json:"usage"`
	// Context is about how many tokens the conversation now takes.
	Context int `json:"contextTokens"`
	// Calls counts tool calls, and Refused those that were not allowed to run.
	Calls   int `json:"calls"`
	Refused int `json:"refused"`
	// ModelMillis is the time spent waiting for the model, and Millis that of the whole turn.
	ModelMillis int64 `json:"modelMillis"`
	Millis      int64 `json:"millis"`
}

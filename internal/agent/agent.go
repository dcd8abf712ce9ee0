// Package agent holds a conversation with a model, and sends each tool call that it makes down the runner's path.
//
// All that happens is an [Event]. The conversation is nothing but the sum of the events so far, so a
// session that is read back from its log is in the same state as the one that wrote it.
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"marex/internal/model"
	"marex/runner"
)

const (
	// MaxPromptBytes is the size of the longest prompt.
	MaxPromptBytes = 4 << 20

	defaultMaxSteps = 200
)

// Log keeps events. An event is appended before anything that it announces is done.
type Log interface {
	Append(Event) error
}

// Options configures an [Agent]. Only Runner is required.
type Options struct {
	Runner *runner.Runner
	Model  *model.Client
	// Log is given every event that is not [Kind.Live].
	Log Log
	// Past holds the events of the session that is being resumed. None of their calls runs again.
	Past []Event
	// MaxSteps is the most replies that one prompt gets; 0 means 200.
	MaxSteps int
	// ContextTokens is the size of the model's context; 0 means what the endpoint says, or else 200,000.
	ContextTokens int
	// Meter, if set, is called with each [Spent] event's Spend. An error fails the turn: the reply is kept, but
	// none of its calls runs, and no other request is made.
	Meter func(Spend) error
	// Controls, if set, lets a front end steer a turn and switch plan mode.
	Controls *Controls
	// Library has the guidance and the skills; nil means those of the workspace alone.
	Library *Library
}

// Agent is one conversation. Its methods must not be called concurrently; to interrupt one, cancel its context.
type Agent struct {
	setup
	conversation conversation
	// task is set in a subagent, which has no log of its own.
	task *task
	log  Log
	// unsaved is set while the log is failing, so that the user is told once.
	unsaved bool
}

// setup is what a subagent takes over from the agent that starts it.
type setup struct {
	runner   *runner.Runner
	model    *model.Client
	controls *Controls
	library  *Library
	maxSteps int
	meter    func(Spend) error
	// configured is the size of the context as the user set it, and window as far as it is known.
	configured, window int
	// windowAsked and cutNoticed keep a request and a notice from being repeated for one model.
	windowAsked, cutNoticed bool
	// noticed is the set of notices about files that have been given.
	noticed *sync.Map

	// These are as they were at the latest prompt.
	guidance, environment string
	skills                []Skill
}

// New returns an agent. It makes no request and no call.
func New(options Options) *Agent {
	a := &Agent{log: options.Log, setup: setup{
		runner:     options.Runner,
		controls:   cmp.Or(options.Controls, new(Controls)),
		library:    cmp.Or(options.Library, NewLibrary(options.Runner, "")),
		noticed:    new(sync.Map),
		maxSteps:   cmp.Or(options.MaxSteps, defaultMaxSteps),
		configured: options.ContextTokens,
		meter:      options.Meter,
	}}
	a.SetModel(options.Model)
	for _, event := range options.Past {
		a.conversation.apply(event)
	}
	return a
}

// SetModel carries the conversation on with another model.
func (a *Agent) SetModel(client *model.Client) {
	a.model, a.window, a.windowAsked, a.cutNoticed = client, cmp.Or(a.configured, defaultWindow), false, false
}

// Prompt runs one turn: the model is asked, and its calls are run, until it answers without any.
// Each @path in the text that names a file or folder is attached, and /init or /NAME at its start brings its instructions.
// Further parts, such as images or piped input, follow as they are. emit gets the turn's events, one at a time.
func (a *Agent) Prompt(ctx context.Context, text string, emit func(Event), attached ...model.Part) Summary {
	if err := CheckPrompt(text); err != nil {
		return a.run(ctx, "", emit, func(context.Context, *turn) error { return err })
	}
	keyErr := model.ErrNoEndpoint
	if a.model != nil {
		keyErr = a.model.FetchKey(ctx) // The prompt, or a file that it attaches, may hold the key.
	}
	text = a.clean(text)
	return a.run(ctx, text, emit, func(ctx context.Context, t *turn) error {
		if keyErr != nil {
			return keyErr
		}
		a.runner.BeginTurn(t.id)
		t.survey(ctx)
		message := model.Message{Parts: slices.Concat(t.changedNotes(), []model.Part{model.TextPart(text)}, t.expand(text), t.attachments(ctx, text), attached)}
		t.tell(message.Rewrite(a.clean).Parts...)
		err := t.converse(ctx)
		t.summary.Plan = err == nil && a.controls.Planning()
		return err
	})
}

// AcceptPlan ends plan mode, and runs the turn in which the plan is carried out.
func (a *Agent) AcceptPlan(ctx context.Context, emit func(Event)) Summary {
	a.controls.SetPlanning(false)
	return a.Prompt(ctx, "I accept the plan. Carry it out.", emit)
}

// survey looks at what may have changed since the last prompt.
func (t *turn) survey(ctx context.Context) {
	var problems []string
	t.guidance, t.environment = t.standingGuidance(ctx), t.describeEnvironment(ctx)
	t.skills, problems = t.library.Skills(ctx)
	t.noticeOnce(problems...)
}

// CheckPrompt returns why a text cannot be a prompt.
func CheckPrompt(text string) error {
	switch {
	case len(text) > MaxPromptBytes:
		return errors.New("the prompt is larger than 4 MiB: put it in a file, and name the file")
	case isBlank(text):
		return errors.New("the prompt is empty")
	}
	return nil
}

// Shell runs the user's own command as a turn. The model is not asked, but sees the output with the next prompt.
func (a *Agent) Shell(ctx context.Context, command string, emit func(Event)) Summary {
	command = a.runner.Redact(command)
	return a.run(ctx, "!"+command, emit, func(ctx context.Context, t *turn) error {
		a.runner.BeginTurn(t.id)
		result := t.use(ctx, ownCall("Bash", "command", command))[0]
		t.tell(sourced(model.FromTool, fmt.Sprintf("I ran a command myself.\n<command>\n%s\n</command>\n<output>\n%s\n</output>", command, result.Output)))
		return ctx.Err()
	})
}

// Compact replaces the conversation with a summary of it.
func (a *Agent) Compact(ctx context.Context, emit func(Event)) Summary {
	return a.run(ctx, "/compact", emit, func(ctx context.Context, t *turn) error {
		if len(a.conversation.messages) == 0 {
			t.notice("There is nothing to compact.")
			return nil
		}
		if a.model != nil {
			t.askWindow(ctx)
		}
		return t.compact(ctx, len(a.conversation.messages), a.window/keptShare)
	})
}

// Checkpoint is the start of a turn, which [Agent.Rewind] can go back to.
type Checkpoint struct {
	Turn, Prompt string
	// Messages is how many fewer messages the conversation had then.
	Messages int
}

// Checkpoints returns the conversation's turns, oldest first.
func (a *Agent) Checkpoints() []Checkpoint {
	var all []Checkpoint
	for _, m := range a.conversation.marks {
		all = append(all, Checkpoint{m.turn, m.prompt, max(len(a.conversation.messages)-len(m.messages), 0)})
	}
	return all
}

// Rewind takes the conversation back to where it was before the named turn.
// It reports false, and does nothing, if that is not one of this conversation's turns.
func (a *Agent) Rewind(turn string) bool {
	if a.conversation.find(turn) < 0 {
		return false
	}
	_ = a.record(Event{Kind: Rewound, Time: time.Now(), Turn: turn}) // The log's next failure is reported.
	return true
}

// record makes an event part of the conversation and of its log.
func (a *Agent) record(event Event) error {
	a.conversation.apply(event)
	if a.log == nil {
		return nil
	}
	return a.log.Append(event)
}

// run brackets a turn's work with its first and last events.
func (a *Agent) run(ctx context.Context, typed string, emit func(Event), work func(context.Context, *turn) error) Summary {
	began := time.Now()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	t := &turn{Agent: a, account: &account{id: began.UTC().Format("20060102-150405-") + newID(), stop: stop, sink: emit}}
	t.emit(Event{Kind: TurnStart, Text: typed})
	err := work(ctx, t)
	summary := t.summary
	summary.Answer = t.answer
	switch {
	case err == nil:
		summary.Outcome = Done
	case ctx.Err() != nil:
		summary.Outcome, summary.Unanswered = Interrupted, errors.Is(context.Cause(ctx), errUnanswered)
	default:
		summary.Outcome, summary.Error = Failed, a.runner.Redact(err.Error())
	}
	summary.Context, summary.Millis = a.contextTokens(), time.Since(began).Milliseconds()
	t.emit(Event{Kind: TurnEnd, Summary: &summary})
	return summary
}

// newID returns nine random letters and digits, the only form of call id that Mistral accepts.
func newID() string { return strings.ToLower(rand.Text()[:9]) }

// Package runner takes each tool call down one path, into the jail.
package runner

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"marex/approvals"
	"marex/jail"
	"marex/risk"
)

// Options configures a [Runner]. Only Workspace is required; the zero value of the rest denies.
type Options struct {
	// Workspace is the folder that calls work in.
	Workspace string
	// Private holds the jail's home and build caches; when empty they last only until Close.
	Private string
	// Journal is the folder of the undo journal; when empty nothing is kept.
	Journal string
	// UndoQuota is the most that the journal keeps, in bytes; 0 means [DefaultUndoQuota].
	UndoQuota int64
	// Sealed lists marex's own folders, which no approval opens.
	Sealed []string
	// Secrets lists files that are hidden even if git tracks them, and Hide further globs to hide.
	Secrets, Hide []string
	// Environ is the host's environment; nil means os.Environ().
	Environ []string
	// EnvAllow names variables to pass to commands. One that holds any of Keys is left out.
	EnvAllow []string
	// RequireNamespaces refuses to run anything in landlock mode.
	RequireNamespaces bool

	// Level is the permission level, which the bounds of Grants cap.
	Level risk.PermissionLevel
	// DangerousCommands is what the level auto does with a dangerous command.
	DangerousCommands risk.DangerousCommands
	// SearchURL is a SearXNG endpoint. WebSearch is offered only when it is set.
	SearchURL string
	// Keys lists secrets to redact from results, live output, prompts and records.
	Keys []string

	// Queue is where prompts go. When it is nil, whatever would prompt is refused.
	Queue *approvals.Queue
	// Grants holds what is approved. When it is nil, grants last only as long as the runner.
	Grants *approvals.Grants
	// Audit is given the record of each call, unless it is nil.
	Audit Auditor
}

// DefaultUndoQuota is the size of the undo journal unless set otherwise.
const DefaultUndoQuota = 2 << 30

// Runner runs tool calls. It is safe for concurrent use.
type Runner struct{}

// New returns a runner. It opens the jail only when something needs it.
func New(Options) (*Runner, error) { return &Runner{}, nil }

// Spec describes a tool to a model.
type Spec struct {
	Name, Description string
	// Schema is the JSON Schema of the arguments.
	Schema json.RawMessage
	// ReadOnly tools change nothing, Destructive ones can overwrite or delete,
	// and OpenWorld ones can reach the network.
	ReadOnly, Destructive, OpenWorld bool
}

// Tools returns the tools on offer.
func (r *Runner) Tools() []Spec { return nil }

// Call runs a tool call to its end. Whatever goes wrong is in the result, in
// words for the model. A command's output is also given to live, if that is
// not nil, as it appears: in order, as valid UTF-8 with keys redacted, and
// never after Call has returned.
func (r *Runner) Call(ctx context.Context, call Call, live func(chunk string)) Result {
	return Result{State: Failed, Content: jail.ErrUnavailable.Error()}
}

// BeginTurn files the changes that follow under a new turn, which undo takes
// back as one. Until it is called, all calls share a turn.
func (r *Runner) BeginTurn(name string) {}

// Level returns the permission level in force.
func (r *Runner) Level() risk.PermissionLevel { return "" }

// SetLevel changes the permission level, unless the administrator's bounds forbid it.
func (r *Runner) SetLevel(risk.PermissionLevel) error { return errors.ErrUnsupported }

// AddKey adds a secret to those that are redacted.
func (r *Runner) AddKey(key string) {}

// Redact returns text with every key replaced.
func (r *Runner) Redact(text string) string { return text }

// Workspace returns the workspace's real path.
func (r *Runner) Workspace() string { return "" }

// Status opens the jail if need be, and describes it. The error says why nothing can run.
func (r *Runner) Status() (Status, error) { return Status{Mode: ModeNone}, ErrUnavailable }

// Close ends every call and background job.
func (r *Runner) Close() error { return nil }

// Command is a program that the user runs in the jail, with no model and no prompt.
type Command struct {
	// Args is the program and its arguments.
	Args []string
	// ReadOnly keeps the workspace, and the folders in externalDirAllow, from being changed.
	ReadOnly bool
	// Read and Write list paths to open, relative to the workspace. They also open hidden and protected files.
	Read, Write []string
	// Hosts adds to networkAllow, and Env to envAllow.
	Hosts, Env []string
	// Publish lists ports of the jail to show on the host's loopback.
	Publish []uint16
	// Stdin, Stdout and Stderr are handed over as they are; nil means /dev/null.
	Stdin, Stdout, Stderr *os.File
	// Terminal, the second result of [Runner.Terminal], becomes the controlling terminal.
	Terminal *os.File
	// Signals carries signals to pass on to the command's process group.
	Signals <-chan os.Signal
	// Notice, if not nil, is told what the user should know before the command starts.
	Notice func(string)
}

// Exit tells how a [Command] ended.
type Exit struct {
	// Status is the exit status, or 128 plus the number of the fatal signal.
	Status int
	// Notes explains what the jail refused, a sentence each, with the flag that would allow it.
	Notes   []string
	Changes Changes
}

// Exec runs a command as a turn of its own and waits for it. The error, if
// it could not start, wraps [ErrNotFound], [ErrNotExecutable] or another cause.
func (r *Runner) Exec(ctx context.Context, command Command) (Exit, error) {
	return Exit{}, ErrUnavailable
}

// Terminal makes a pseudo-terminal that belongs to the jail.
func (r *Runner) Terminal() (master, slave *os.File, err error) { return nil, nil, ErrUnavailable }

// What front ends need of package jail.
type (
	// Status describes the jail.
	Status = jail.Status
	// Mode names the set of kernel features that the jail is built from.
	Mode = jail.Mode
	// Rule names the reason for a denial.
	Rule = jail.Rule
)

// The jail's modes.
const (
	ModeNamespaces = jail.ModeNamespaces
	ModeLandlock   = jail.ModeLandlock
	ModeNone       = jail.ModeNone
)

// The jail's errors.
var (
	ErrUnavailable   = jail.ErrUnavailable
	ErrNotFound      = jail.ErrNotFound
	ErrNotExecutable = jail.ErrNotExecutable
)

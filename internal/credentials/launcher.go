// Package credentials starts the user's own credential programs: a key command, git's credential helper, ssh or a commit signer.
//
// They are the only programs that marex runs outside the jail, and this is the only package that starts them. The agent
// can write to the workspace, so nothing there may choose or change what runs: a program comes from the user's own
// configuration, lies outside the workspace, starts in the home folder, and has no variable that leads into the workspace.
package credentials

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"marex/risk"
	"marex/runner"
)

const (
	// Tool is the name under which the audit log lists a run.
	Tool = "Credential"
	// defaultTimeout leaves time to type a passphrase, or to touch a security key.
	defaultTimeout = 2 * time.Minute
	maxOutput      = 64 << 10
	maxComplaint   = 500
)

// Launcher starts credential programs for one workspace. All its fields are required.
type Launcher struct {
	// Workspace and Home are absolute paths with no symlink in them.
	Workspace, Home string
	// Environ is marex's own environment.
	Environ []string
	Audit   runner.Auditor
	// AddKey is given each secret that a program prints, so that it is redacted from then on.
	AddKey func(string)
}

// Program is one run of a credential program.
type Program struct {
	// Purpose names the setting that it comes from, such as "apiKeyCommand".
	Purpose string
	// Command is the program and its arguments as the user configured them. The caller must never take it from
	// a workspace or a repository. Its arguments are not audited, since they may hold a secret.
	Command []string
	// Args follow Command, and Env adds to the environment. The caller builds both, and answers for them. Args are audited.
	Args, Env []string
	// Stdin and Stdout may be nil.
	Stdin  io.Reader
	Stdout io.Writer
	// Timeout is two minutes if it is 0.
	Timeout time.Duration
}

// Run runs a program to its end. If the audit log cannot be told first, the program does not run.
// An error may quote what the program wrote to stderr.
func (l *Launcher) Run(ctx context.Context, program Program) error {
	env := l.environment()
	path, refusal := l.locate(program.Command, env)
	id, began := rand.Text(), time.Now()
	if err := l.Audit.Intent(intent(id, program, path, refusal)); err != nil {
		return fmt.Errorf("%s was not run, since it could not be audited: %w", program.Purpose, err)
	}
	outcome := runner.Outcome{ID: id, Tool: Tool, State: runner.Refused}
	stderr := &boundedBuffer{limit: maxOutput}
	err := refusal
	if refusal == nil {
		outcome.State, outcome.Exit, err = l.execute(ctx, program, path, env, stderr)
	}
	if outcome.Duration = time.Since(began); err != nil {
		outcome.Error = err.Error()
		err = fmt.Errorf("run %s: %w%s", program.Purpose, err, complaint(stderr.data.String()))
	}
	return errors.Join(err, l.Audit.Outcome(outcome))
}

func (l *Launcher) execute(ctx context.Context, program Program, path string, env []string, stderr io.Writer) (state runner.State, exit int, err error) {
	timeout := cmp.Or(program.Timeout, defaultTimeout)
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// It stays in marex's process group, so that it can ask for a passphrase on the terminal.
	cmd := exec.CommandContext(limited, path, program.Command[1:]...)
	cmd.Args, cmd.Env, cmd.Dir = append(cmd.Args, program.Args...), slices.Concat(env, program.Env), l.Home
	cmd.Stdin, cmd.Stdout, cmd.Stderr = program.Stdin, program.Stdout, stderr
	cmd.WaitDelay = time.Second // A daemon that it starts, such as gpg-agent, may keep its output open.
	switch err := cmd.Run(); {
	case err == nil, errors.Is(err, exec.ErrWaitDelay):
		return runner.Done, 0, nil
	case ctx.Err() != nil:
		return runner.Cancelled, 0, ctx.Err()
	case limited.Err() != nil:
		return runner.TimedOut, 0, fmt.Errorf("%s did not end within %v", path, timeout)
	default:
		return runner.Failed, max(cmd.ProcessState.ExitCode(), 0), fmt.Errorf("%s: %w", path, err)
	}
}

func intent(id string, program Program, path string, refusal error) runner.Intent {
	args, _ := json.Marshal(struct { // Strings always encode.
		Purpose string   `json:"purpose"`
		Program string   `json:"program,omitempty"`
		Args    []string `json:"args,omitempty"`
	}{program.Purpose, path, program.Args})
	intent := runner.Intent{ID: id, Origin: runner.FromMarex, Tool: Tool, Args: args, Decision: risk.Allow, DecidedBy: runner.ByGrant}
	if refusal != nil {
		intent.Decision, intent.DecidedBy, intent.Refusal = risk.Block, runner.ByRule, refusal.Error()
	}
	return intent
}

// complaint returns the last line of a program's stderr, where it says what went wrong. A long one is left out, since a cut could split a secret.
func complaint(stderr string) string {
	stderr = strings.TrimSpace(stderr)
	if last := stderr[strings.LastIndexByte(stderr, '\n')+1:]; last != "" && len(last) <= maxComplaint {
		return ": " + last
	}
	return ""
}

// Secret runs a command, and returns the first line that it prints. Password managers put notes on the others.
func (l *Launcher) Secret(ctx context.Context, purpose string, command []string) (string, error) {
	stdout := &boundedBuffer{limit: maxOutput}
	err := l.Run(ctx, Program{Purpose: purpose, Command: command, Stdout: stdout})
	line, _, whole := strings.Cut(strings.TrimLeft(stdout.data.String(), "\ufeff \t\r\n"), "\n")
	secret := strings.TrimSpace(line)
	switch {
	case err != nil && secret != "" && strings.Contains(err.Error(), secret):
		return "", errors.New(strings.ReplaceAll(err.Error(), secret, "[redacted]"))
	case err != nil:
		return "", err
	case secret == "":
		return "", fmt.Errorf("%s printed nothing: it must print the secret on its first line", purpose)
	case !whole && stdout.data.Len() == maxOutput, strings.ContainsFunc(secret, func(r rune) bool { return r <= ' ' || r > '~' }):
		return "", fmt.Errorf("%s must print the secret alone on its first line, in at most 64 KiB of ASCII with no spaces", purpose)
	}
	l.AddKey(secret)
	return secret, nil
}

// boundedBuffer keeps the start of what is written to it.
type boundedBuffer struct {
	data  bytes.Buffer
	limit int
}

func (b *boundedBuffer) Write(p []byte) (int, error) {
	b.data.Write(p[:min(len(p), b.limit-b.data.Len())])
	return len(p), nil
}

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"marex/jail"
	"marex/jail/shellquote"
	"marex/risk"
	"marex/runner/internal/notes"
)

// Command is a program that the user runs in the jail, with no model and no prompt.
type Command struct {
	// Args is the program and its arguments.
	Args []string
	// ReadOnly keeps the workspace, and the folders in externalDirAllow, from being changed.
	ReadOnly bool
	Allowed
	// Irreversible lets a change go ahead although undo cannot keep what it loses.
	Irreversible bool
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

type execArgs struct {
	Command []string `json:"command"`
}

// Exec runs a command as a turn of its own and waits for it. The error, if
// it could not start, wraps [ErrNotFound], [ErrNotExecutable] or another cause.
func (r *Runner) Exec(ctx context.Context, command Command) (Exit, error) {
	script := shellquote.Join(command.Args...)
	action := Action{
		Subject: script,
		Rating:  risk.Command(script), // first, since all else waits for a jail that is opening
		byUser:  true, commandLine: true,
		Run: func(x *Execution) (output Output) {
			output.ended, output.Err = command.run(x)
			output.explain = func(state State) []string {
				seen := notes.Evidence{Command: strings.Join(command.Args, " "), Args: command.Args, Failed: state != Done}
				return x.explain(output.ended.Denials, seen)
			}
			return output
		},
	}
	action.needs, action.invalid = command.needs(r)
	action.needs.shell, action.needs.network, action.needs.readOnly = true, true, command.ReadOnly
	if len(command.Args) == 0 {
		action.invalid = errors.New("there is no command to run")
	}
	r.BeginTurn("run-" + newID())
	args, _ := json.Marshal(execArgs{command.Args}) // strings, which cannot fail
	done := r.invoke(ctx, Call{Name: toolExec, Args: args, Origin: FromUser}, action, nil)
	return redactValue(r.keyring(), Exit{Status: done.ended.Status, Notes: done.notes, Changes: changesOf(done.ended)}), done.Err
}

func (c Command) run(x *Execution) (jail.Result, error) {
	for _, port := range c.Publish {
		if err := x.jail.Publish(port); err != nil {
			return jail.Result{}, fmt.Errorf("publish port %d: %w", port, err)
		}
	}
	if warnings := x.verdict.undoWarnings(); warnings != nil && c.Notice != nil {
		c.Notice(warnings[0])
	}
	jailed := x.command(c.Args...)
	jailed.Stdin, jailed.Stdout, jailed.Stderr = c.Stdin, c.Stdout, c.Stderr
	jailed.Terminal = c.Terminal
	if c.Irreversible {
		jailed.Irreversible = func(path, _ string) bool {
			x.note("Undo has no copy of %s, and may lack others.", path)
			return true
		}
	}
	process, err := x.start(jailed)
	if err != nil {
		return jail.Result{}, err
	}
	go func() {
		for {
			select {
			case signal, open := <-c.Signals:
				if !open {
					return
				}
				if number, ok := signal.(syscall.Signal); ok {
					_ = process.Signal(number) // the command may just have ended
				}
			case <-x.ctx.Done():
				return
			}
		}
	}()
	return x.wait(process)
}

// Terminal makes a pseudo-terminal that belongs to the jail.
func (r *Runner) Terminal() (master, slave *os.File, err error) {
	open, err := r.warm.get()
	if err != nil {
		return nil, nil, err
	}
	return open.Terminal()
}

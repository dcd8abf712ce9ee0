package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"marex/approvals"
	"marex/jail"
	"marex/risk"
)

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

// execTool is the tool name in the records of [Runner.Exec].
const execTool = "run"

type execArgs struct {
	Command []string `json:"command"`
}

// Exec runs a command as a turn of its own and waits for it. The error, if
// it could not start, wraps [ErrNotFound], [ErrNotExecutable] or another cause.
func (r *Runner) Exec(ctx context.Context, command Command) (Exit, error) {
	assessment := risk.Command(shellWords(command.Args)) // first, since all else waits for a jail that is opening
	r.BeginTurn("run-" + newID())
	args, _ := json.Marshal(execArgs{command.Args}) // strings, which cannot fail
	f, err := r.takeOff(ctx, Call{Name: execTool, Args: args, Origin: FromUser})
	if err != nil {
		return Exit{}, err
	}
	defer f.release()
	f.reader, f.intent.Permission, f.intent.DecidedBy = commandLine, "", ByUser
	if err := f.clear(f.admitCommand(command, assessment)); err != nil {
		return Exit{}, err
	}
	ended, err := f.exec(command)
	f.land(f.commandOutcome(ended, err))
	exit := Exit{Status: ended.Status, Changes: f.changes(ended)}
	seen := evidence{command: strings.Join(command.Args, " "), args: command.Args, failed: err != nil || ended.Status != 0}
	exit.Notes = append(f.takeNotes(), f.explain(ended.Denials, seen)...)
	return exit, err
}

// admitCommand makes the policy from the user's flags, which stand for the answers to any prompts.
func (f *flight) admitCommand(command Command, assessment risk.Assessment) error {
	if len(command.Args) == 0 {
		return errors.New("there is no command to run")
	}
	act := &action{assessment: assessment, shell: true}
	f.rate(act)
	if err := f.runner.addPaths(act, command.Read, command.Write); err != nil {
		return err
	}
	for _, text := range command.Hosts {
		host, err := approvals.ParseHost(text)
		if err != nil {
			return err
		}
		if err := f.grants().CheckHost(host); err != nil {
			return refuse(ByAdministrator, "%w", err)
		}
		act.hosts = append(act.hosts, host)
	}
	if err := f.openJail(); err != nil {
		return err
	}
	if _, err := f.survey(act); err != nil {
		return err
	}
	f.reach = reach{write: !command.ReadOnly, folders: true, network: true, env: command.Env}
	f.setPolicy(act)
	return nil
}

// shellWords quotes arguments so that the risk engine reads them as they will run.
func shellWords(args []string) string {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = shellWord(arg)
	}
	return strings.Join(words, " ")
}

func shellWord(text string) string {
	if text != "" && strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-+:@") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (f *flight) exec(command Command) (jail.Result, error) {
	for _, port := range command.Publish {
		if err := f.jail.Publish(port); err != nil {
			return jail.Result{}, fmt.Errorf("publish port %d: %w", port, err)
		}
	}
	if warning := f.undoWarning(); warning != "" && command.Notice != nil {
		command.Notice(warning)
	}
	jailed := f.command(command.Args...)
	jailed.Stdin, jailed.Stdout, jailed.Stderr = command.Stdin, command.Stdout, command.Stderr
	jailed.Terminal = command.Terminal
	process, err := f.jail.Start(jailed)
	if err != nil {
		return jail.Result{}, err
	}
	go func() {
		for {
			select {
			case signal, open := <-command.Signals:
				if !open {
					return
				}
				if number, ok := signal.(syscall.Signal); ok {
					_ = process.Signal(number) // the command may just have ended
				}
			case <-f.ctx.Done():
				return
			}
		}
	}()
	defer context.AfterFunc(f.ctx, process.Kill)()
	return process.Wait()
}

// Terminal makes a pseudo-terminal that belongs to the jail.
func (r *Runner) Terminal() (master, slave *os.File, err error) {
	open, err := r.warm.get()
	if err != nil {
		return nil, nil, err
	}
	return open.Terminal()
}

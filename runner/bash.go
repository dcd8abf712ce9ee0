package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail"
	"marex/risk"
)

const (
	// DefaultTimeout is how long a Bash command may run unless the call says otherwise.
	DefaultTimeout = 120 * time.Second
	// MaxTimeout is the most that a call may ask for.
	MaxTimeout = 24 * time.Hour

	// The kernel takes no single argument of 128 KiB or more.
	maxInlineScript = 100 << 10
	// scriptFromStdin runs a longer script as bash -c would, having read all of it and closed stdin.
	scriptFromStdin = `IFS= read -r -d '' BASH_EXECUTION_STRING; exec </dev/null; eval -- "$BASH_EXECUTION_STRING"`
)

var errTimeout = errors.New("timed out")

type bashArgs struct {
	Command    string   `json:"command"`
	Timeout    float64  `json:"timeout"`
	Background bool     `json:"background"`
	ReadPaths  []string `json:"read_paths"`
	WritePaths []string `json:"write_paths"`
}

func (r *Runner) decodeBash(args bashArgs) (*action, error) {
	switch {
	case strings.TrimSpace(args.Command) == "":
		return nil, errors.New("command is required")
	case strings.ContainsRune(args.Command, 0):
		return nil, errors.New(`command cannot hold a NUL byte; have printf '\0' make one`)
	case args.Timeout < 0 || args.Timeout > MaxTimeout.Seconds():
		return nil, fmt.Errorf("timeout is in seconds, from 1 to %.0f", MaxTimeout.Seconds())
	}
	act := &action{assessment: risk.Command(args.Command), subject: args.Command, shell: true}
	if len(args.WritePaths) > 0 && act.assessment.Level == risk.Low {
		// This is also how the model reruns a command that was wrongly rated as only reading.
		reason := risk.Reason{Level: risk.Medium, Text: "asks to write, through write_paths"}
		act.assessment.Level, act.assessment.Reasons = risk.Medium, slices.Insert(act.assessment.Reasons, 0, reason)
	}
	timeout := time.Duration(args.Timeout * float64(time.Second))
	act.run = func(f *flight) Result {
		if args.Background {
			return r.jobs.start(f, args.Command, timeout)
		}
		return f.bash(args.Command, cmp.Or(timeout, DefaultTimeout))
	}
	return act, r.addPaths(act, args.ReadPaths, args.WritePaths)
}

func (f *flight) bash(script string, timeout time.Duration) Result {
	var printed output
	if f.live != nil {
		printed.live = &liveFeed{show: f.live}
		if warning := f.undoWarning(); warning != "" {
			f.live("[marex] " + warning + "\n")
		}
	}
	sh, err := f.startShell(script, timeout, &printed)
	if err != nil {
		return f.fail(err)
	}
	return sh.report(f, sh.wait())
}

// fail ends a call that was cleared and then could not start.
func (f *flight) fail(err error) Result {
	f.land(f.commandOutcome(jail.Result{}, err))
	return f.result(err.Error())
}

// shell is a running Bash command.
type shell struct {
	flight   *flight
	script   string
	timeout  time.Duration // 0 for none
	printed  *output
	process  *jail.Process
	stopPump func()
}

func (f *flight) startShell(script string, timeout time.Duration, printed *output) (*shell, error) {
	sh := &shell{flight: f, script: script, timeout: timeout, printed: printed}
	if timeout > 0 {
		f.clock.start(timeout, func() { f.cancel(errTimeout) })
	}
	var pipe *os.File
	if f.suitsSpare(script) {
		sh.process, pipe = f.runner.spare.run(f.jail, f.policy.Env, script)
	}
	if sh.process == nil {
		var err error
		if sh.process, pipe, err = f.newShell(script); err != nil {
			f.clock.stop()
			return nil, err
		}
	}
	sh.stopPump = pump(f.keys.filter(printed), pipe)
	return sh, nil
}

// newShell starts bash on the script, and returns it with its output.
func (f *flight) newShell(script string) (process *jail.Process, pipe *os.File, err error) {
	command := f.command("bash", "-c", "--", script)
	if len(script) > maxInlineScript {
		file, err := memoryFile(script)
		if err != nil {
			return nil, nil, fmt.Errorf("hand the script to bash: %w", err)
		}
		defer file.Close()
		command.Args, command.Stdin = []string{"bash", "-c", scriptFromStdin}, file
	}
	pipe, writer, err := outputPipe()
	if err != nil {
		return nil, nil, fmt.Errorf("make a pipe: %w", err)
	}
	defer writer.Close()
	command.Stdout, command.Stderr = writer, writer
	err = f.retry(func() (err error) {
		process, err = f.jail.Start(command)
		return err
	})
	if err != nil {
		pipe.Close()
		return nil, nil, fmt.Errorf("start bash: %w", err)
	}
	return process, pipe, nil
}

// outputPipe returns a pipe whose reading side takes deadlines and whose writing side blocks, as programs expect.
func outputPipe() (reader, writer *os.File, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, err
	}
	if err := unix.SetNonblock(fds[0], true); err != nil {
		unix.Close(fds[0])
		unix.Close(fds[1])
		return nil, nil, err
	}
	return os.NewFile(uintptr(fds[0]), "output"), os.NewFile(uintptr(fds[1]), "output"), nil
}

func memoryFile(content string) (*os.File, error) {
	fd, err := unix.MemfdCreate("script", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "script")
	if _, err = file.WriteString(content); err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// shellEnd is how a shell ended.
type shellEnd struct {
	jail.Result
	err error
}

// wait waits for the shell, which ends with its flight's context, and lands the flight.
func (s *shell) wait() shellEnd {
	f := s.flight
	stopKill := context.AfterFunc(f.ctx, s.process.Kill)
	ended, err := s.process.Wait()
	stopKill()
	f.clock.stop()
	outcome := f.commandOutcome(ended, err)
	s.stopPump()
	f.land(outcome)
	return shellEnd{ended, err}
}

// report tells how the shell ended, as the result of the call to.
func (s *shell) report(to *flight, end shellEnd) Result {
	f, printed := s.flight, s.printed.take()
	var notes []string
	switch {
	case errors.Is(end.err, jail.ErrDied):
		notes = append(notes, "The command was cut short: the jail died while it ran.")
	case end.err != nil:
		notes = append(notes, "The command was cut short: "+f.keys.redact(end.err.Error())+".")
	case f.state == TimedOut:
		notes = append(notes, fmt.Sprintf("Timed out after %s; the command and all that it started were killed. "+
			"Give a longer timeout, or use background.", s.timeout))
	case f.state == Cancelled:
		notes = append(notes, "Interrupted; the command and all that it started were killed.")
	case end.Signal != 0:
		notes = append(notes, fmt.Sprintf("Exit status %d (%s).", end.Status, end.Signal))
	case end.Status != 0:
		notes = append(notes, fmt.Sprintf("Exit status %d.", end.Status))
	case printed.total == 0:
		notes = append(notes, "Exit status 0, with no output.")
	}
	seen := evidence{command: s.script, output: printed.text(MaxResultBytes), failed: f.state == Failed}
	notes = slices.Concat(notes, f.takeNotes(), f.explain(end.Denials, seen))
	if warning := f.undoWarning(); warning != "" {
		notes = append(notes, warning)
	}
	changes := f.changes(end.Result)
	footer := to.footer(notes...)
	if summary := f.runner.summarize(changes); summary != "" {
		footer = append(footer, "[marex] "+summary)
	}
	return Result{
		Content:  compose(printed.text, footer),
		State:    f.state,
		Exit:     end.Status,
		Level:    to.intent.Level,
		Changes:  changes,
		Duration: time.Since(to.started),
	}
}

// Package headless runs one turn with no interface: the answer goes to stdout, and progress to stderr.
package headless

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"marex/internal/agent"
	"marex/internal/model"
	"marex/internal/plain"
)

// The exit statuses of a turn. One that a signal interrupts gives 128 plus the signal's number.
const (
	StatusDone    = 0
	StatusError   = 1
	StatusUsage   = 2
	StatusRefused = 3 // done, but a call was refused
)

// Session is a conversation that can take a turn.
type Session interface {
	Prompt(ctx context.Context, text string, emit func(agent.Event), attached ...model.Part) agent.Summary
}

// Options says where a turn is reported, and how.
type Options struct {
	// JSON prints the events on Stdout as JSON Lines, in place of the answer and the progress.
	JSON           bool
	Stdout, Stderr io.Writer
	// Attached follows the prompt.
	Attached []model.Part
}

// Run runs the turn and returns the exit status. SIGINT, SIGTERM and SIGHUP interrupt the turn, so that its
// calls end and its records are complete; a second signal ends the process at once.
func Run(ctx context.Context, session Session, text string, options Options) int {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	interruptOnSignal(ctx, cancel)

	var lost error
	write := func(text string) {
		if _, err := io.WriteString(options.Stdout, text); err != nil && lost == nil {
			lost = fmt.Errorf("write to stdout: %w", err)
			cancel(lost)
		}
	}
	emit := func(event agent.Event) { fmt.Fprint(options.Stderr, progress(event)) }
	if options.JSON {
		emit = func(event agent.Event) { write(jsonLine(event)) }
	}
	summary := session.Prompt(ctx, text, emit, options.Attached...)
	if !options.JSON && summary.Answer != "" {
		write(strings.TrimRight(plain.Text(summary.Answer), "\n") + "\n")
	}

	status, complaint := StatusDone, ""
	switch got, signalled := errors.AsType[signalError](context.Cause(ctx)); {
	case lost != nil:
		status, complaint = StatusError, lost.Error()
	case summary.Outcome == agent.Failed:
		status, complaint = StatusError, summary.Error
	case summary.Outcome == agent.Interrupted && signalled:
		status, complaint = 128+int(got), "interrupted"
	case summary.Outcome == agent.Interrupted:
		status, complaint = StatusError, "interrupted"
	case summary.Refused > 0:
		status, complaint = StatusRefused, fmt.Sprintf("%d of %d calls refused", summary.Refused, summary.Calls)
	}
	if complaint != "" {
		fmt.Fprintln(options.Stderr, "marex:", plain.Text(complaint))
	}
	return status
}

type signalError syscall.Signal

func (s signalError) Error() string { return syscall.Signal(s).String() }

// interruptOnSignal cancels with the first signal that comes before ctx ends.
func interruptOnSignal(ctx context.Context, cancel context.CancelCauseFunc) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		defer signal.Stop(signals)
		select {
		case got := <-signals:
			cancel(signalError(got.(syscall.Signal)))
		case <-ctx.Done():
		}
	}()
}

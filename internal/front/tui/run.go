// Package tui is marex's interactive front end.
//
// It draws inline. What is finished is printed once, into the terminal's own
// scrollback; only a small frame at the bottom, with the work in progress, the
// input or the approval panel, and the status line, is ever redrawn.
package tui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"golang.org/x/term"

	"marex/approvals"
	"marex/internal/agent"
	"marex/internal/app"
)

// Opening is what to show of a session before its next turn.
type Opening struct {
	// Past holds the events of a session that was reopened.
	Past []agent.Event
	// Notices says what the user should know, a sentence each. Empty ones are skipped.
	Notices []string
	// Prompt, unless it is blank, is entered as if the user had typed it.
	Prompt string
}

// Killed is the error of [Run] when a signal ended it.
type Killed struct{ Signal syscall.Signal }

func (k Killed) Error() string { return "ended by a signal: " + k.Signal.String() }

// Run shows the session on the terminal, which stdin and stdout must be, until
// the user leaves. By the time it returns, for whatever reason, the terminal is
// as it was and the work that it started has stopped.
func Run(ctx context.Context, session *app.Session, opening Opening) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	// Go's own handling of these would leave the terminal in raw mode.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGHUP, syscall.SIGINT, syscall.SIGTERM,
		syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGILL, syscall.SIGFPE)
	defer signal.Stop(signals)

	u := &ui{ctx: ctx, stop: stop, session: session, colors: colors()}
	width, height, _ := term.GetSize(int(os.Stdout.Fd())) // A pty may have been given no size.
	u.resize(cmp.Or(width, 80), cmp.Or(height, 24))
	program := tea.NewProgram(u, tea.WithContext(ctx), tea.WithoutSignalHandler(),
		tea.WithFilter(u.printRows), tea.WithColorProfile(u.colors))
	u.send = program.Send
	u.spawn(func() {
		select {
		case received := <-signals:
			stop(Killed{received.(syscall.Signal)})
		case <-ctx.Done():
		}
	})
	detach := session.Queue.Attach(approvals.PrompterFunc(u.prompt))

	u.greet(opening)
	u.startServers()
	fmt.Print(saveTitle)
	_, err := program.Run()
	fmt.Print(restoreTitle)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	stop(nil)
	detach()
	signal.Stop(signals) // Should the work be slow to stop, Ctrl-C now ends the process.
	u.workers.Wait()
	if errors.Is(err, tea.ErrProgramPanic) {
		return tea.ErrProgramPanic
	}
	return err
}

// colors picks the colour profile from the environment alone. Left to itself,
// bubbletea would run "tmux info" from PATH, outside the jail.
func colors() colorprofile.Profile {
	profile := colorprofile.Env(os.Environ())
	if os.Getenv("NO_COLOR") != "" { // The library heeds only values that spell "true".
		return min(profile, colorprofile.ASCII)
	}
	return profile
}

// spawn runs work off the UI's goroutine. A panic there ends the UI in good order.
func (u *ui) spawn(work func()) {
	u.workers.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				u.stop(fmt.Errorf("panic: %v\n\n%s", cause, debug.Stack()))
			}
		}()
		work()
	})
}

// post runs change on the UI's goroutine, after all that was posted before.
// It is how other goroutines touch the UI, and must not be called from that one.
func (u *ui) post(change func()) { u.send(changeMsg(change)) }

package cli

import (
	"context"
	"errors"
	"os"

	"golang.org/x/term"

	"marex/internal/front/tui"
)

// interactive runs the terminal UI.
func (c *chatCmd) interactive(ctx context.Context, g *globals) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		err := withHint(errors.New("the terminal UI needs a terminal for its input and output"), "run one turn with -p TEXT, or with -p - for a prompt on stdin")
		return exitStatus(report(os.Stderr, err, statusUsage))
	}
	session, past, notices, err := c.open(g)
	if err != nil {
		return err
	}
	if err := session.FetchKey(ctx); err != nil {
		notices = append(notices, err.Error())
	}
	err = errors.Join(tui.Run(ctx, session, tui.Opening{Past: past, Notices: notices}), session.Close())
	if killed, ok := errors.AsType[tui.Killed](err); ok {
		const signalBase = 128
		return exitStatus(report(os.Stderr, err, signalBase+int(killed.Signal)))
	}
	return err
}

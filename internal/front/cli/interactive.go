package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"golang.org/x/term"

	"marex/internal/front/tui"
)

// interactive runs the terminal UI.
func (c *chatCmd) interactive(ctx context.Context, g *globals) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stdout.Fd())) {
		err := withHint(errors.New("the terminal UI needs a terminal for its input and output"), "run one turn with -p TEXT, or with -p - for a prompt on stdin")
		return exitStatus(report(os.Stderr, err, statusUsage))
	}
	err := g.offerRepository()
	if err == nil {
		err = c.converse(ctx, g)
	}
	if killed, ok := errors.AsType[tui.Killed](err); ok {
		const signalBase = 128
		return exitStatus(report(os.Stderr, err, signalBase+int(killed.Signal)))
	}
	return err
}

func (c *chatCmd) converse(ctx context.Context, g *globals) error {
	session, past, notices, err := c.open(g)
	if err != nil {
		return err
	}
	notices = append(notices, g.repositoryNotices(session.Host)...)
	if err := session.FetchKey(ctx); err != nil {
		notices = append(notices, err.Error())
	}
	return errors.Join(tui.Run(ctx, session, tui.Opening{Past: past, Notices: notices, Prompt: strings.Join(c.First, " ")}), session.Close())
}

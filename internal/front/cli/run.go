package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"marex/internal/front/relay"
	"marex/internal/plain"
	"marex/runner"
)

// The statuses with which a shell reports a command that it cannot start.
const (
	statusNotExecutable = 126
	statusNotFound      = 127
)

type runCmd struct {
	ReadOnly          bool       `help:"Keep the workspace from being changed."`
	Allow             allowFlags `embed:""`
	AllowIrreversible bool       `help:"Go ahead with a change even if the disk has no room for undo's copy."`
	Publish           []uint16   `placeholder:"PORT" help:"Show a port of the jail on this machine's loopback."`
	Command           []string   `arg:"" passthrough:"partial" help:"The program and its arguments."`
}

func (c *runCmd) Help() string {
	return `There is no model and no prompt. The run is audited, and 'marex undo' takes it back. The exit status is the command's; or 125 if marex itself fails, 126 if the command cannot be executed, 127 if it is not found.

Examples:
  marex run -- go test ./...
  marex run --allow-host registry.npmjs.org -- npm install
  marex run --read-only --allow-read ../docs -- ./report.sh
  marex run --publish 3000 -- npm start
  marex run -- bash`
}

// Validate is called by kong, which leaves the "--" in the command.
func (c *runCmd) Validate() error {
	if len(c.Command) > 0 && c.Command[0] == "--" {
		c.Command = c.Command[1:]
	}
	switch {
	case len(c.Command) == 0:
		return errors.New("name a command, as in: marex run -- make test")
	case slices.Contains(c.Publish, 0):
		return errors.New("--publish takes a port from 1 to 65535")
	}
	return c.Allow.check()
}

func (c *runCmd) Run(ctx context.Context, g *globals) error {
	host, err := g.host()
	if err != nil {
		return err
	}
	host.WarmUp()
	streams, err := relay.Start(host.Runner.Terminal)
	if err != nil {
		return errors.Join(err, host.Close())
	}
	exit, err := host.Runner.Exec(ctx, runner.Command{
		Args:         c.Command,
		ReadOnly:     c.ReadOnly,
		Irreversible: c.AllowIrreversible,
		Allowed:      c.Allow.allowed(),
		Publish:      c.Publish,
		Stdin:        streams.Stdin,
		Stdout:       streams.Stdout,
		Stderr:       streams.Stderr,
		Terminal:     streams.Terminal,
		Signals:      streams.Signals,
		Notice:       func(notice string) { fmt.Fprintln(streams.Stderr, "marex:", plain.Text(notice)) },
	})
	// The relay's output ends only when the jail has let go of its terminal.
	closeErr := host.Close()
	streams.Close()

	if closeErr != nil {
		notify(closeErr.Error())
	}
	status := exit.Status
	if err != nil {
		status = report(os.Stderr, err, startFailure(err))
	}
	notify(exit.Notes...)
	if status != 0 && status != statusOwnFailure {
		notify(g.repositoryNotices(host)...)
	}
	return exitStatus(status)
}

func startFailure(err error) int {
	switch {
	case errors.Is(err, runner.ErrNotFound):
		return statusNotFound
	case errors.Is(err, runner.ErrNotExecutable):
		return statusNotExecutable
	}
	return statusOwnFailure
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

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
	ReadOnly   bool     `help:"Keep the workspace from being changed."`
	AllowRead  []string `placeholder:"PATH" sep:"none" help:"Open a file or folder for reading, even a hidden one."`
	AllowWrite []string `placeholder:"PATH" sep:"none" help:"Open a file or folder for reading and writing."`
	AllowHost  []string `placeholder:"HOST" help:"Allow connections to a host, *.domain or host:port."`
	AllowEnv   []string `placeholder:"NAME" help:"Pass an environment variable on."`
	Publish    []uint16 `placeholder:"PORT" help:"Show a port of the jail on this machine's loopback."`
	Command    []string `arg:"" passthrough:"partial" help:"The program and its arguments."`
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
	case slices.Contains(c.AllowRead, "") || slices.Contains(c.AllowWrite, ""):
		return errors.New("a path to allow is empty")
	}
	for _, name := range c.AllowEnv {
		if strings.Contains(name, "=") {
			return errors.New("--allow-env takes a variable's name; to set one: marex run -- env NAME=VALUE COMMAND")
		}
	}
	return nil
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
		Args:     c.Command,
		ReadOnly: c.ReadOnly,
		Read:     c.AllowRead,
		Write:    c.AllowWrite,
		Hosts:    c.AllowHost,
		Env:      c.AllowEnv,
		Publish:  c.Publish,
		Stdin:    streams.Stdin,
		Stdout:   streams.Stdout,
		Stderr:   streams.Stderr,
		Terminal: streams.Terminal,
		Signals:  streams.Signals,
		Notice:   func(notice string) { fmt.Fprintln(streams.Stderr, "marex:", plain.Text(notice)) },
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

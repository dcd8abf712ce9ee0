package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"github.com/alecthomas/kong"

	"marex/internal/agent"
	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/front/headless"
)

// chatCmd is marex without a command: the terminal UI, or with -p one headless turn.
type chatCmd struct {
	First []string `arg:"" optional:"" name:"prompt" help:"A first message for the terminal UI, in quotes."`

	Prompt   *string  `short:"p" placeholder:"TEXT" help:"Run one turn without the terminal UI; piped input is attached, and - takes the prompt from it."`
	JSON     bool     `help:"With -p, print the events as JSON Lines."`
	Model    string   `placeholder:"NAME" help:"The model for this run."`
	Effort   string   `placeholder:"LEVEL" help:"How hard it thinks: none, minimal, low, medium, high, xhigh or max."`
	MaxCost  *float64 `placeholder:"N" help:"With -p, end the turn once it has cost this much. The model needs a price."`
	Plan     bool     `help:"Start in plan mode, where only calls that read run."`
	Continue bool     `short:"c" xor:"session" help:"Reopen this workspace's latest session."`
	Resume   *string  `placeholder:"ID" xor:"session" help:"Reopen a session that 'marex sessions' lists."`

	Allow allowFlags `embed:""`
}

func (c *chatCmd) Help() string {
	return `With -p the answer goes to stdout and progress to stderr. The exit status is 0 when done, 1 on an error, 2 on wrong usage, and 3 when done but a call was refused.

Examples:
  marex --continue
  marex -p "fix the failing test" --level auto --max-cost 2
  marex -p "add a parser for YAML" --level auto --allow-host proxy.golang.org
  git diff | marex -p "review this" --plan --json`
}

// Validate is called by kong.
func (c *chatCmd) Validate() error {
	if c.JSON && c.Prompt == nil {
		return errors.New("--json needs -p")
	}
	if budget := c.MaxCost; budget != nil && c.Prompt == nil {
		return errors.New("--max-cost needs -p")
	} else if budget != nil && (!(*budget > 0) || math.IsInf(*budget, 1)) {
		return errors.New("--max-cost takes an amount above 0, in the currency of your prices")
	}
	if c.Resume != nil && *c.Resume == "" {
		return errors.New("--resume needs a session's ID")
	}
	if err := new(config.Settings).Set(config.Effort, c.Effort); err != nil {
		return fmt.Errorf("--%w", err)
	}
	if c.Allow.given() && c.Prompt == nil {
		return errors.New("the --allow flags need -p or run: the terminal UI asks instead")
	}
	return c.Allow.check()
}

func (c *chatCmd) Run(ctx context.Context, g *globals, parsed *kong.Context) error {
	if err := c.checkFirst(parsed.Model); err != nil {
		return exitStatus(report(os.Stderr, withHint(err, "see `marex --help`"), statusUsage))
	}
	if c.Prompt != nil {
		return c.oneTurn(ctx, g)
	}
	return c.interactive(ctx, g)
}

// open returns the session that the flags name, with its events so far and the notices for its start.
func (c *chatCmd) open(g *globals) (session *app.Session, past []agent.Event, notices []string, err error) {
	g.model, g.effort = c.Model, c.Effort
	host, err := g.host()
	if err != nil {
		return nil, nil, nil, err
	}
	session, notices = app.NewSession(host), host.Notices()
	session.Controls.SetPlanning(c.Plan)
	if !c.Continue && c.Resume == nil {
		return session, nil, notices, nil
	}
	past, notice, err := session.Resume(*cmp.Or(c.Resume, new("")))
	if err != nil {
		return nil, nil, nil, errors.Join(err, session.Close())
	}
	if notice != "" {
		notices = append(notices, notice)
	}
	return session, past, notices, nil
}

func (c *chatCmd) oneTurn(ctx context.Context, g *globals) error {
	text, attached, err := headless.Prompt(*c.Prompt, os.Stdin, func(text string) { notify(text) })
	if err != nil {
		return exitStatus(report(os.Stderr, err, statusUsage))
	}
	session, _, notices, err := c.open(g)
	if err != nil {
		return err
	}
	defer func() {
		if err := session.Close(); err != nil {
			notify(err.Error())
		}
	}()
	notify(append(notices, g.repositoryNotices(session.Host)...)...)
	if _, err := session.Endpoint(); err != nil {
		return err
	}
	if c.MaxCost != nil {
		if err := session.LimitCost(*c.MaxCost); err != nil {
			return err
		}
	}
	// Without a jail no call could run, so the prompt is not worth sending.
	if _, err := session.Runner.Status(); err != nil {
		return err
	}
	if err := session.Runner.Allow(c.Allow.allowed()); err != nil {
		return err
	}
	return exitStatus(headless.Run(ctx, session, text, headless.Options{JSON: c.JSON, Stdout: os.Stdout, Stderr: os.Stderr, Attached: attached}))
}

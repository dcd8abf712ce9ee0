package cli

import (
	"errors"
)

// chatCmd is marex without a command: the terminal UI, or with -p one headless turn.
type chatCmd struct {
	Prompt   *string `short:"p" placeholder:"TEXT" help:"Run one turn without the terminal UI; - reads stdin."`
	JSON     bool    `help:"With -p, print the events as JSON Lines."`
	Continue bool    `short:"c" xor:"session" help:"Reopen this workspace's latest session."`
	Resume   string  `placeholder:"ID" xor:"session" help:"Reopen a session that 'marex sessions' lists."`
}

func (c *chatCmd) Help() string {
	return `With -p the answer goes to stdout and progress to stderr. The exit status is 0 when done, 1 on an error, 2 on wrong usage, and 3 when done but a call was refused.

Examples:
  marex --continue
  marex -p "fix the failing test" --level auto
  git diff | marex -p - --level review --json`
}

// Validate is called by kong.
func (c *chatCmd) Validate() error {
	if c.JSON && c.Prompt == nil {
		return errors.New("--json needs -p")
	}
	return nil
}

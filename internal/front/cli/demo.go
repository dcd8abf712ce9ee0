package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"marex/internal/selfcheck/demo"
)

type demoCmd struct{}

func (c *demoCmd) Help() string {
	return `The model's part is a script. The agent, the tools and the jail are real, and work in a scratch folder that is removed afterwards. It needs no key, and exits with 0 when each step did what it should.

Examples:
  marex demo`
}

func (c *demoCmd) Run(ctx context.Context) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return demo.Run(ctx, os.Stdout)
}

package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"marex/internal/front/dashboard"
	"marex/internal/records/store"
	"marex/internal/records/usage"
)

type usageCmd struct {
	JSON bool `xor:"format" help:"Print one JSON object."`
	Web  bool `xor:"format" help:"Serve a read-only dashboard on loopback, print its URL, and run until interrupted."`
}

func (c *usageCmd) Help() string {
	return `Examples:
  marex usage
  marex usage --json | jq .outputTokens
  marex usage --web`
}

func (c *usageCmd) Run(ctx context.Context, g *globals) error {
	records, err := g.store()
	if err != nil {
		return err
	}
	if c.Web {
		return serveDashboard(ctx, records)
	}
	report, err := usage.Load(records)
	if err != nil {
		return err
	}
	if c.JSON {
		return printJSON(report)
	}
	_, err = fmt.Print(report.Text())
	return err
}

func serveDashboard(ctx context.Context, records *store.Store) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := dashboard.Start(records)
	if err != nil {
		return err
	}
	defer server.Close()
	if _, err := fmt.Println(server.URL); err != nil {
		return err
	}
	notify("serving the dashboard; press Ctrl-C to stop")
	<-ctx.Done()
	return nil
}

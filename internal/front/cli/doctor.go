package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/selfcheck/doctor"
)

type doctorCmd struct {
	JSON bool `name:"json" help:"Print the report as one JSON object."`
}

func (c *doctorCmd) Help() string {
	return `It opens a jail on a scratch folder, and tries there what must be refused and what must work, on files and loopback ports of its own. It exits with 1 if nothing can run here, if a trial fails, or if a mistake in the settings would stop marex.

Examples:
  marex doctor
  marex doctor --json | jq -r .mode`
}

func (c *doctorCmd) Run(ctx context.Context, g *globals) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A mistake in the settings is one more finding, so the jail is tried all the same.
	policy, _ := config.LoadPolicy() // settingWarnings meets its error again
	warnings, mistake := settingWarnings(g)
	found, err := doctor.Examine(ctx, policy.RequireNamespaces)
	if err != nil {
		return err
	}
	found.Policy = append(found.Policy, policy.Describe()...)
	found.Warnings = append(found.Warnings, warnings...)
	if mistake != nil {
		found.Warnings = append(found.Warnings, mistake.Error())
	}

	if c.JSON {
		err = json.NewEncoder(os.Stdout).Encode(found)
	} else {
		_, err = fmt.Print(found)
	}
	switch {
	case err != nil:
		return err
	case mistake == nil && !found.Healthy():
		return exitStatus(statusError)
	}
	return mistake
}

// settingWarnings returns what a session would warn of, and the mistake that would stop it.
func settingWarnings(g *globals) ([]string, error) {
	cfg, err := g.config()
	if err != nil {
		return nil, err
	}
	records, err := g.store()
	if err != nil {
		return cfg.Notices(), err
	}
	_, err = cfg.Key()
	return (&app.Host{Config: cfg, Grants: app.Grants(cfg, app.Places(cfg, records))}).Notices(), err
}

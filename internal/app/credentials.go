package app

import (
	"context"
	"maps"
	"slices"

	"marex/internal/credentials"
	"marex/internal/credentials/usual"
	"marex/runner"
)

// listCredentials returns those in the config, and then the usual ones that they leave room for.
func (h *Host) listCredentials() (all []runner.Credential) {
	cfg := h.Config
	secret := func(ctx context.Context, purpose string, command []string) (string, error) {
		return h.Credentials().Secret(ctx, purpose, command)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Credentials)) {
		entry := cfg.Credentials[name]
		credential := runner.Credential{Name: name, Hosts: entry.Hosts, Env: entry.Env, Source: entry.Env}
		if len(entry.Command) > 0 {
			credential.Source = entry.Command[0]
			credential.Secret = func(ctx context.Context) (string, error) { return secret(ctx, "credentials."+name, entry.Command) }
		}
		all = append(all, credential)
	}
	workspace := credentials.Launcher{Workspace: h.Store.Workspace(), Home: cfg.Home()}
	found := usual.Find(usual.User{Home: cfg.Home(), Getenv: cfg.Sources.Getenv, Untrusted: workspace.LeadsIntoWorkspace, Secret: secret})
	configured := len(all)
	for _, one := range found {
		if i := slices.IndexFunc(all[:configured], func(own runner.Credential) bool { return own.Env == one.Env && own.Env != "" }); i >= 0 {
			// Its settings, such as a line of .npmrc with ${NPM_TOKEN}, lead programs to that variable.
			all[i].Settings = append(all[i].Settings, one.Settings...)
		} else if _, taken := cfg.Credentials[one.Name]; !taken {
			all = append(all, one)
		}
	}
	return all
}

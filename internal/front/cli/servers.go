package cli

import (
	"fmt"
	"path/filepath"

	"marex/internal/config"
	"marex/internal/plain"
	"marex/internal/records/store"
	"marex/internal/servers"
)

// printServers lists the MCP servers of every workspace.
func printServers(cfg *config.Config, here string) error {
	saved, err := cfg.SavedServers()
	var lines []string
	for _, server := range saved {
		scope, allows := server.Folder, server.Allows()
		switch scope {
		case "":
			scope = "everywhere"
		case here:
			scope = "here"
		}
		if cfg.Sources.Policy.PermitsServer(server.Server) != nil {
			allows = "ruled out by the administrator"
		}
		lines = append(lines, fmt.Sprintf("%-10s  %s: %s (%s)", scope, server.Name, server.Server, allows))
	}
	printSection("MCP servers", lines)
	return err
}

// revokeServers removes the servers that the command names, with their logins, and reports whether there were any.
func (c *revokeCmd) revokeServers(cfg *config.Config, here string) (found bool, err error) {
	saved, err := cfg.SavedServers()
	if err != nil {
		return false, err
	}
	for _, server := range saved {
		applies := server.Folder == "" || server.Folder == here
		if chosen := c.All || applies && c.Grant == server.Name || !applies && filepath.Clean(c.Grant) == server.Folder; !chosen {
			continue
		}
		if err := cfg.RevokeServer(server); err != nil {
			return found, err
		}
		if server.URL != "" {
			if err := forgetLogins(cfg, here, server); err != nil {
				return found, err
			}
		}
		found = true
		revoked := fmt.Sprintf("%s (%s)", server.Name, config.MCPServers)
		if server.Folder != "" {
			revoked += " in " + server.Folder
		}
		fmt.Println("Revoked:", plain.Exact(revoked))
	}
	return found, nil
}

func forgetLogins(cfg *config.Config, here string, server config.SavedServer) error {
	records, err := store.New(cfg.Home(), here)
	if err != nil {
		return err
	}
	known, err := records.Known()
	for _, one := range known {
		if err == nil && (server.Folder == "" || server.Folder == one.Workspace()) {
			err = servers.Forget(one, server.URL)
		}
	}
	return err
}

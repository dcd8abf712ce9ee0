package guard

import (
	"marex/jail/internal/nolink"
	"marex/jail/realpath"
)

// runLater lists the settings, at the top of the workspace, that make another program run commands outside the jail.
var runLater = []struct{ path, program string }{
	{".vscode", "VS Code"},              // tasks that run on opening, MCP servers, paths of interpreters
	{".idea", "a JetBrains IDE"},        // start-up tasks and file watchers
	{".zed", "Zed"},                     // language servers and formatters
	{".helix", "Helix"},                 // language servers and formatters
	{".nvim.lua", "Neovim"},             // with 'exrc' set
	{".nvimrc", "Neovim"},               // likewise
	{".exrc", "Vim"},                    // likewise
	{".devcontainer", "Dev Containers"}, // initializeCommand runs on the host
	{".devcontainer.json", "Dev Containers"},
	{".mcp.json", "an MCP client"},      // servers
	{".claude", "Claude Code"},          // hooks and permissions
	{".codex", "Codex"},                 // MCP servers and sandbox settings
	{".cursor", "Cursor"},               // hooks and MCP servers
	{".gemini", "Gemini CLI"},           // hooks and MCP servers
	{".qwen", "Qwen Code"},              // MCP servers
	{".github/hooks", "GitHub Copilot"}, // hooks
	{".windsurf", "Windsurf"},           // hooks
	{".kiro", "Kiro"},                   // hooks and MCP servers
	{".amazonq", "Amazon Q"},            // hooks and MCP servers
	{".roo", "Roo Code"},                // MCP servers
	{".clinerules/hooks", "Cline"},      // hooks
	{".continue", "Continue"},           // MCP servers
	{".aider.conf.yml", "Aider"},        // lint and test commands
	{".opencode", "OpenCode"},           // plugins
	{"opencode.json", "OpenCode"},       // MCP servers and formatters
	{"opencode.jsonc", "OpenCode"},
	{".crush.json", "Crush"}, // MCP and language servers
	{"crush.json", "Crush"},
}

// settingsPaths returns the paths in [runLater], and what symlinks at or in them lead through and to.
func (l *Layout) settingsPaths() (paths []string) {
	for _, row := range runLater {
		// Programs read their settings at most this deep, as in .claude/hooks/NAME, and a folder may hold whole worktrees.
		const depth = 2
		paths = l.addSettings(paths, l.Workspace, row.path, depth)
	}
	return paths
}

func (l *Layout) addSettings(paths []string, dir, name string, depth int) []string {
	resolved, _ := realpath.Resolve(dir, name, func(symlink, _ string) bool { // a loop leads nowhere
		paths = append(paths, symlink)
		return true
	})
	if nolink.Within(l.Workspace, resolved) { // a symlink to the workspace does not make settings of all its files
		return paths
	} else if !covered(resolved, paths) {
		paths = append(paths, resolved)
	}
	if depth > 0 {
		entries, _ := nolink.ReadDir(resolved) // most are missing, or files
		for _, entry := range entries {
			if isSymlink(entry) || entry.IsDir() && depth > 1 {
				paths = l.addSettings(paths, resolved, entry.Name(), depth-1)
			}
		}
	}
	return paths
}

// programFor names the program that acts on a path that [Layout.settingsPaths] has returned.
func (l *Layout) programFor(path string) string {
	for _, row := range runLater {
		if withinFold(path, l.Workspace+"/"+row.path) {
			return row.program
		}
	}
	return "an editor or an agent"
}

// Package toolchain works out what ordinary work needs from the host: which folders to read and which variables to get.
package toolchain

import "strings"

// Host is what a survey starts from. Its paths are absolute and free of symbolic links.
type Host struct {
	Workspace string
	// Home is the user's real home folder.
	Home string
	// Private is the jail's own home folder, which commands can write to. Treat what is in it as hostile.
	Private string
	// Settings is a folder that commands can only read, for generated files.
	Settings string
	// Ignore holds gitignore lines for the hidden files.
	Ignore  []string
	Environ []string
}

// Plan is what a survey found.
type Plan struct {
	// Read lists the files and folders to open for reading, beyond the system
	// folders. The jail recreates any symbolic links that lead to them.
	Read []string
	// Credentials lists files and folders under Read, or under the system folders, that stay shut.
	Credentials []string
	// Env is the commands' environment, except for HOME, TMPDIR, PWD and the proxy variables.
	Env []string
}

// Survey runs no program, and takes well under a millisecond for each entry of PATH.
func Survey(host Host) (Plan, error) {
	var plan Plan
	for _, entry := range host.Environ {
		if strings.HasPrefix(entry, "PATH=") || strings.HasPrefix(entry, "LANG=") {
			plan.Env = append(plan.Env, entry)
		}
	}
	return plan, nil
}

package notes

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"marex/jail"
)

// Killed says which programs were still running when their command ended; "" if none was.
func (e Explainer) Killed(programs []string) string {
	if len(programs) == 0 {
		return ""
	}
	way := "To keep a program running, start it in a call of its own with background: true, and without &."
	if e.CommandLine {
		way = "To let it finish, end the command with wait, or keep the program in the foreground."
	}
	return "Killed what the command left running, since nothing outlives it: " + Paths(e.Workspace, programs, len(programs)) + ". " + way
}

// PrivateHome warns that a command has put the user's files in the jail's home, which it took for the real one; "" if it has not.
func (e Explainer) PrivateHome(files []jail.HomeFile, command string) string {
	home := e.Jail.Status().Home
	var paths []string
	for _, file := range files {
		if name := strings.TrimPrefix(file.Path, home+"/"); (file.Moved || e.isUsers(name, command)) && !covers(paths, "~/"+name) {
			paths = append(paths, "~/"+name)
		}
	}
	if len(paths) == 0 {
		return ""
	}
	named := Paths(e.Workspace, paths[:min(len(paths), namesShown)], 0)
	if len(paths) > namesShown {
		named += " and more"
	}
	note := "The command put files in the jail's private home, not in the user's real one: " + named + ". Here ~ is " + home +
		", which marex cache clear deletes. To keep them, move them to the workspace"
	wanted := e.Home + strings.TrimPrefix(paths[0], "~")
	if dir := filepath.Dir(wanted); !e.tooWide(dir) {
		wanted = dir
	}
	switch {
	case e.Home == "", e.tooWide(wanted), covers([]string{e.Workspace}, wanted), e.Tightest:
		return note + "."
	case e.opens(wanted, true):
		return note + ", or to " + wanted + ", written in full."
	}
	return note + ", or to " + wanted + ", written in full. " + e.howToAsk(jail.Denial{Rule: jail.RuleOutside, Target: wanted, Write: true})
}

// isUsers tells the user's file from a program's own, by its path from the home folder. Programs keep to dotfiles, and Go
// to ~/go. What is in such a folder is the user's only if the command named the folder, and a file of the workspace to put there.
func (e Explainer) isUsers(name, command string) bool {
	parts := strings.Split(name, "/")
	if top := parts[0]; !strings.HasPrefix(top, ".") && top != "go" {
		return true
	}
	return strings.Contains(command, "/"+parts[0]) && slices.ContainsFunc(parts[1:], func(part string) bool {
		_, err := os.Lstat(filepath.Join(e.Dir, part))
		return err == nil && mentions(command, part)
	})
}

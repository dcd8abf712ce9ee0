package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"marex/approvals"
	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/front/tui"
)

// folders holds the real paths of the workspace and of the current folder, which is in it.
type folders struct {
	workspace, current string
	// chosen is set if a flag or the config has said which is the workspace.
	chosen bool
}

// folders finds the workspace: the one that --workspace or -C names, else one above that the config has for its subfolders, else the current folder.
func (g *globals) folders() (folders, error) {
	current, err := filepath.Abs(g.current)
	if err == nil {
		current, err = filepath.EvalSymlinks(current)
	}
	if err != nil {
		return folders{}, fmt.Errorf("find the workspace: %w", err)
	}
	found := folders{workspace: current, current: current, chosen: true}
	switch {
	case g.Workspace != "":
		named := g.Workspace
		if !filepath.IsAbs(named) {
			named = current + "/" + named // Join would take ".." back through a symlink.
		}
		if found.workspace, err = filepath.EvalSymlinks(named); err != nil {
			return folders{}, fmt.Errorf("use %s as the workspace: %w", g.Workspace, cause(err))
		}
		if !approvals.Within(current, found.workspace) {
			return folders{}, withHint(fmt.Errorf("--workspace must name the current folder or one above it, and %s is not in %s", current, found.workspace),
				"to start in another folder, use -C")
		}
	case g.Directory == "":
		above, use := config.Enclosing(os.Getenv, current)
		if found.chosen = above != ""; use {
			found.workspace = above
		}
	}
	return found, nil
}

// cause drops the step and the path from the error of a system call.
func cause(err error) error {
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		return failed.Err
	}
	return err
}

// offerRepository lets the user of the terminal UI make the repository's root the workspace.
func (g *globals) offerRepository() error {
	at, err := g.folders()
	if err != nil || at.chosen {
		return err
	}
	cfg, err := g.config()
	if err != nil {
		return err
	}
	root := app.RepositoryAbove(at.workspace, cfg.Home())
	if root == "" {
		return nil
	}
	use, remember, err := tui.OfferWorkspace(root, at.current)
	if err != nil {
		return err
	}
	if g.Workspace = at.current; use {
		g.Workspace = root
	}
	if remember {
		if err := cfg.RememberEnclosing(root, use); err != nil {
			notify("your answer holds only for this run: " + err.Error())
		}
	}
	return nil
}

// repositoryNotices names the flag, if the workspace is only part of a repository and the user has not said that they want that.
func (g *globals) repositoryNotices(host *app.Host) []string {
	at, err := g.folders()
	if err != nil { // a command has deleted the current folder
		return nil
	}
	root := app.RepositoryAbove(at.workspace, host.Config.Home())
	if root == "" || at.chosen && (g.Directory == "" || g.Workspace != "") {
		return nil
	}
	return []string{app.PartOf(root)}
}

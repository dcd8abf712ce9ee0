package app

import (
	"os"
	"path/filepath"

	"marex/approvals"
	"marex/jail/shellquote"
)

// RepositoryAbove returns the root of the git repository that a workspace is only a part of, or "".
// Both arguments are real paths. A root that could not be a workspace, such as a home folder
// with its dotfiles in git, does not count, and nor does a folder like /tmp where anyone may leave a .git.
func RepositoryAbove(workspace, home string) string {
	for folder := workspace; folder != "/" && !approvals.Within(home, folder); folder = filepath.Dir(folder) {
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err != nil {
			continue
		}
		if info, err := os.Stat(folder); folder == workspace || err != nil || info.Mode()&os.ModeSticky != 0 {
			return ""
		}
		return folder
	}
	return ""
}

// PartOf words the notice for a workspace below the root of its repository.
func PartOf(root string) string {
	return "the workspace is only part of a repository, so git and the files above it are out of reach; to open all of it, add --workspace " + shellquote.Join(root)
}

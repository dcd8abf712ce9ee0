package guard

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"marex/jail/internal/nolink"
)

// vetPointer lets a .git file lead only to a guarded git directory: a linked
// worktree's, or that of a submodule of an enclosing repository.
// It makes a path that could stray absolute.
func (r *Rules) vetPointer(path, content string) ([]byte, error) {
	if content == "" {
		return nil, nil
	}
	worktree, _ := nolink.Split(path)
	target := followPointer(worktree, content)
	fits := r.enclosed(worktree, target) || r.Zone(target).Guarded() && isWorktreesOwn(target)
	if !fits || !linkFree(target) || worktree == r.Workspace {
		return nil, errors.New("a .git file redirects git to other hooks and config")
	}
	if strays(content) {
		content = pointerPrefix + target + "\n"
	}
	return []byte(content), nil
}

// strays reports whether a .git file could meet a link once its folder has moved.
// A relative path that goes straight up and into a .git's worktrees or modules meets none, wherever that is.
func strays(content string) bool {
	written, ok := strings.CutPrefix(content, pointerPrefix)
	return ok && !filepath.IsAbs(written) && !amongChildren(pastParents(written), ".git")
}

// amongChildren reports whether the path lies where a repository keeps the git directories
// of its worktrees and submodules. No folder can be moved there.
func amongChildren(path, repository string) bool {
	return strings.HasPrefix(path, repository+"/worktrees/") || strings.HasPrefix(path, repository+"/modules/")
}

// enclosed reports whether the git directory lies among the worktrees or
// submodules of a repository above the folder, or of the workspace's own.
func (r *Rules) enclosed(worktree, gitDir string) bool {
	repositories := slices.Clone(r.GitDirs)
	for dir, _ := nolink.Split(worktree); r.Zone(dir).Guarded() && dir != "/"; dir, _ = nolink.Split(dir) {
		repositories = append(repositories, dir+"/.git")
	}
	repositories = append(repositories, r.Workspace+"/.git")
	return slices.ContainsFunc(repositories, func(repository string) bool { return amongChildren(gitDir, repository) })
}

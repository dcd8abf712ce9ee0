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
	fits := r.enclosed(worktree, target) || r.Zone(target).Guarded() && repositoryOf(target) != ""
	if !fits || !linkFree(target) || worktree == r.Workspace {
		return nil, errors.New("a .git file redirects git to other hooks and config")
	}
	if strays(content) {
		content = pointerPrefix + target + "\n"
	}
	return []byte(content), nil
}

// strays reports whether a .git file could meet a link once its folder has moved.
// A relative path that goes straight up and into a .git meets none, wherever that is.
func strays(content string) bool {
	written, ok := strings.CutPrefix(content, pointerPrefix)
	return ok && !filepath.IsAbs(written) && !strings.HasPrefix(pastParents(written), ".git/")
}

// LedTo returns the git directory to which a vetted .git file has an absolute path, if it has one.
func LedTo(content string) (string, bool) {
	return followPointer("/", content), strings.HasPrefix(content, pointerPrefix+"/")
}

// Vacated returns the git directories to which one of the user's .git files may lead, and that
// are taken apart or away if the path is removed or moved. With search it looks beneath the path too.
func Vacated(zone Zone, path string, search bool) (gitDirs []string, err error) {
	dir, name := nolink.Split(path)
	inZone := strings.TrimPrefix(path, zone.Path)
	if hasComponent(name, "HEAD", "objects", "refs", "commondir") && IsGitDir(dir) && (repositoryOf(dir) != "" || !hasComponent(inZone, ".git")) {
		gitDirs = append(gitDirs, dir)
	}
	if !search || hasComponent(inZone, dependencyDirs...) {
		return gitDirs, nil
	}
	entries, err := nolink.ReadDir(path)
	for _, entry := range entries {
		child := path + "/" + entry.Name()
		if hasComponent(entry.Name(), ".git") && strays(readText(child)) {
			return nil, errors.New(child + " has a relative path, and would lead git elsewhere")
		}
		beneath, err := Vacated(zone, child, entry.IsDir())
		if err != nil {
			return nil, err
		}
		gitDirs = append(gitDirs, beneath...)
	}
	return slices.Compact(gitDirs), err
}

// enclosed reports whether the git directory lies among the worktrees or
// submodules of a repository above the folder, or of the workspace's own. It
// cannot have been moved there.
func (r *Rules) enclosed(worktree, gitDir string) bool {
	repositories := slices.Clone(r.GitDirs)
	for dir, _ := nolink.Split(worktree); r.Zone(dir).Guarded() && dir != "/"; dir, _ = nolink.Split(dir) {
		repositories = append(repositories, dir+"/.git")
	}
	repositories = append(repositories, r.Workspace+"/.git")
	return slices.ContainsFunc(repositories, func(repository string) bool {
		return strings.HasPrefix(gitDir, repository+"/worktrees/") || strings.HasPrefix(gitDir, repository+"/modules/")
	})
}

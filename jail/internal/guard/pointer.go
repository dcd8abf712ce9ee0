package guard

import (
	"errors"
	"fmt"
	"os"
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

// LedTo returns the git directory to which a vetted .git file has an absolute path, if it has one.
func LedTo(content string) (string, bool) {
	return followPointer("/", content), strings.HasPrefix(content, pointerPrefix+"/")
}

// Dismantles reports whether taking the path away takes apart a git directory to which one of the user's
// .git files may lead. A clone's own .git does not count, nor does a dependency: people do replace those with links.
func (r *Rules) Dismantles(path string) bool {
	dir, name := nolink.Split(path)
	return hasComponent(name, "HEAD", "objects", "refs", "commondir") && IsGitDir(dir) && !r.inDependency(dir) &&
		(!hasComponent(r.inZone(dir), ".git") || repositoryOf(dir) != "" || exists(dir+"/commondir"))
}

func (r *Rules) inZone(path string) string { return strings.TrimPrefix(path, r.Zone(path).Path) }

func (r *Rules) inDependency(path string) bool {
	return hasComponent(r.inZone(path), dependencyDirs...)
}

// Displaced returns the places that the user's .git files may lead to, once a folder has moved, and that
// the move empties or that they did not lead to before.
func (r *Rules) Displaced(from, to string) (gitDirs []string, err error) {
	if r.inDependency(from) && r.inDependency(to) {
		return nil, nil
	}
	entries, err := nolink.ReadDir(from)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be searched for git directories: %w", from, err)
	}
	for _, entry := range entries {
		var found []string
		name := "/" + entry.Name()
		if r.Dismantles(from + name) {
			gitDirs = append(gitDirs, from)
		}
		if entry.IsDir() {
			found, err = r.Displaced(from+name, to+name)
		} else if hasComponent(name, ".git") {
			found, err = r.strayedTo(from, to, name)
		}
		if err != nil {
			return nil, err
		}
		gitDirs = append(gitDirs, found...)
	}
	return slices.Compact(gitDirs), nil
}

// strayedTo returns where a .git file or link leads once its folder has moved, if that is somewhere new.
func (r *Rules) strayedTo(from, to, name string) ([]string, error) {
	written, err := os.Readlink(from + name)
	content := pointerPrefix + written
	if err != nil {
		text, err := nolink.ReadFile(from+name, MaxControlFile)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", from+name, err)
		}
		content = string(text)
	}
	target := followPointer(to, content)
	if !strays(content) || target != "" && target == followPointer(from, content) {
		return nil, nil
	}
	if zone := r.Zone(target); target == "" || zone.Write && !zone.Guarded() || !linkFree(target) {
		return nil, errors.New(from + name + " would lead git elsewhere")
	}
	return []string{target}, nil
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

package guard

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

// A Way is a path that git will follow later, without anything being vetted then, so no link may get onto it.
type Way struct {
	Path string
	// From is where git sets out on a relative path. The folders that hold it are not part of the way.
	From string
	// ToGitDir is set if the path is a git directory's, and not that of the files that one tracks.
	ToGitDir bool
}

func wayToGitDir(gitDir string) Way { return Way{Path: gitDir, ToGitDir: true} }

// wayToFiles returns the way along which git checks out what the git directory tracks.
func (r *Rules) wayToFiles(gitDir string, files claim) ([]Way, error) {
	// git removes a submodule and leaves its git directory, so a plain file may well be there by now.
	var stat unix.Stat_t
	if err := nolink.Stat(files.path, &stat); err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		if err := r.vetWay(files.path); err != nil {
			return nil, fmt.Errorf("core.worktree in %s %w", gitDir, err)
		}
	}
	if files.relative {
		return []Way{{Path: files.path, From: gitDir}}, nil
	}
	return []Way{{Path: files.path}}, nil
}

func (r *Rules) vetWay(path string) error {
	if zone := r.Zone(path); path == "" || zone.Write && !zone.Guarded() || !linkFree(path) {
		return errors.New("would lead git elsewhere")
	}
	return nil
}

// Opened returns the ways that an update opens, once its content has been vetted.
func (r *Rules) Opened(u Update) ([]Way, error) {
	switch u.Role.Kind {
	case Config:
		if files := configured(u.Role.GitDir, string(u.Content)); files.path != "" && files != configured(u.Role.GitDir, string(u.Old)) {
			return r.wayToFiles(u.Role.GitDir, files)
		}
	case Pointer:
		worktree, _ := nolink.Split(u.Path)
		gitDir := followPointer(worktree, string(u.Content))
		ways, err := r.wayBack(gitDir, worktree)
		if strings.HasPrefix(string(u.Content), pointerPrefix+"/") {
			ways = append(ways, wayToGitDir(gitDir))
		}
		return ways, err
	}
	return nil, nil
}

// wayBack returns the way to the files of a git directory, if those are not in the folder whose .git leads to it.
func (r *Rules) wayBack(gitDir, worktree string) ([]Way, error) {
	if !r.Zone(gitDir).Guarded() {
		return nil, nil
	}
	files, err := worktreeOf(gitDir)
	switch {
	case errors.Is(err, unix.ENOTDIR), err == nil && (files.path == "" || files.path == worktree || repositoryOf(gitDir) != ""):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("find the folder that %s tracks: %w", gitDir, err)
	}
	return r.wayToFiles(gitDir, files)
}

// Dismantles returns the way to the git directory that taking the path away takes apart, if one of the user's .git
// files may lead there. A nested clone's .git does not count, nor does a dependency: people do replace those with links.
func (r *Rules) Dismantles(path string) []Way {
	dir, name := nolink.Split(path)
	if !hasComponent(name, "HEAD", "objects", "refs", "commondir") || !IsGitDir(dir) || hasComponent(r.inZone(dir), dependencyDirs...) {
		return nil
	}
	inClone := hasComponent(r.inZone(dir), ".git") && !strings.HasPrefix(dir, r.Workspace+"/.git/")
	if inClone && repositoryOf(dir) == "" && missing(dir+"/commondir") {
		return nil
	}
	return []Way{wayToGitDir(dir)}
}

func (r *Rules) inZone(path string) string { return strings.TrimPrefix(path, r.Zone(path).Path) }

// Displaced returns the ways that a folder's move empties or opens.
func (r *Rules) Displaced(from, to string) (ways []Way, err error) {
	entries, err := nolink.ReadDir(from)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be searched for git directories: %w", from, err)
	}
	for _, entry := range entries {
		var found []Way
		switch name := "/" + entry.Name(); {
		case entry.IsDir():
			found, err = r.Displaced(from+name, to+name)
		case hasComponent(name, ".git"):
			found, err = r.movedPointer(from, to, name)
		case hasComponent(name, "config", "config.worktree") && entry.Type().IsRegular() && IsGitDir(from):
			found, err = r.movedConfig(from, to, name)
		}
		if err != nil {
			return nil, err
		}
		ways = append(append(ways, found...), r.Dismantles(from+"/"+entry.Name())...)
	}
	return ways, nil
}

// movedPointer returns the ways that a .git file or link opens once its folder has moved.
func (r *Rules) movedPointer(from, to, name string) ([]Way, error) {
	written, err := os.Readlink(from + name)
	content := pointerPrefix + written
	if err != nil {
		text, err := nolink.ReadFile(from+name, MaxControlFile)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", from+name, err)
		}
		content = string(text)
	}
	gitDir := followPointer(to, content)
	ways, err := r.wayBack(gitDir, to)
	if err != nil || !strays(content) || gitDir != "" && gitDir == followPointer(from, content) {
		return ways, err
	}
	if err := r.vetWay(gitDir); err != nil {
		return nil, fmt.Errorf("%s %w", from+name, err)
	}
	return append(ways, wayToGitDir(gitDir)), nil
}

// movedConfig returns the way that a relative core.worktree opens once its git directory has moved.
func (r *Rules) movedConfig(from, to, name string) ([]Way, error) {
	content, err := nolink.ReadFile(from+name, MaxControlFile)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", from+name, err)
	}
	before, after := configured(from, string(content)), configured(to, string(content))
	if before == after {
		return nil, nil
	}
	if _, err := r.wayToFiles(from, before); err != nil { // a link on that way would move along
		return nil, err
	}
	if !r.Zone(after.path).Write {
		return nil, fmt.Errorf("core.worktree in %s would lead out of what may be written", from)
	}
	return r.wayToFiles(to, after)
}

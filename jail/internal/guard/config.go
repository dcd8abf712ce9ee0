package guard

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/git"
	"marex/jail/internal/nolink"
)

// readConfig also withholds includes of files that the jail cannot read, on which git would die.
func (r *Rules) readConfig(path string, content []byte) *git.Config {
	return git.ReadConfig(string(content), func(s git.Setting) bool {
		file := included(path, s)
		kind := r.Zone(file).Kind
		return file != "" && kind != KindProject && kind != KindSystem
	})
}

const systemConfig = "/etc/gitconfig"

// MayRedact reports whether the path's name is one that [Rules.Redacted] looks into.
func (r *Rules) MayRedact(path string) bool {
	_, name := nolink.Split(path)
	included := name != ".git" && slices.Contains(r.GitExtras, path)
	return (hasComponent(name, "config", "config.worktree") || included || path == systemConfig) && !r.Revealed(path, false)
}

// Redacted returns what the jail is shown of a file, if that differs from its
// content. It goes by name and content, not by place, so that taking a git
// directory apart reveals nothing. A file that cannot be read is shown empty.
func (r *Rules) Redacted(path string) ([]byte, bool) {
	if !r.MayRedact(path) || r.ZoneFor(path).Kind != KindProject && path != systemConfig {
		return nil, false
	}
	dir, _ := nolink.Split(path)
	content, err := nolink.ReadFile(path, MaxControlFile)
	if err != nil {
		return nil, errors.Is(err, unix.EACCES) || !errors.Is(err, unix.EINVAL) && IsGitDir(dir)
	}
	config := r.readConfig(path, content)
	// Any other file of that name may be the project's, such as one of a user's dotfiles.
	if strings.HasSuffix(path, "/config") && !IsGitDir(dir) && !config.IsRepositorys() {
		return nil, false
	}
	shown := config.Shown()
	return []byte(shown), shown != string(content)
}

func (r *Rules) vetConfig(u Update) ([]byte, error) {
	text, err := r.readConfig(u.Path, u.Old).Update(string(u.Content), func(s git.Setting) bool {
		if s.Name() != "core.worktree" {
			return git.Harmless(s)
		}
		return r.namesSubmodule(u.Role.GitDir, s.Value)
	})
	if len(text) > MaxControlFile { // with what was withheld put back, it could not be read to be redacted
		return nil, errors.New("it would be too large to check")
	}
	if err == nil && sharesWorktree(text) && !sharesWorktree(string(u.Old)) {
		if linked, readErr := nolink.ReadDir(u.Role.GitDir + "/worktrees"); len(linked) > 0 || readErr != nil && !errors.Is(readErr, unix.ENOENT) {
			return nil, errSharedWorktree
		}
	}
	if err == nil && strings.HasSuffix(u.Path, "/config") && repositoryOf(u.Role.GitDir) == "" && !strings.HasSuffix(u.Role.GitDir, "/.git") {
		err = r.vetMove(u, configured(u.Role.GitDir, text).path)
	}
	return []byte(text), err
}

var errSharedWorktree = errors.New("with extensions.worktreeConfig, linked worktrees would follow core.worktree to another folder")

// sharesWorktree reports whether a repository's config makes its core.worktree that of its linked worktrees too.
func sharesWorktree(config string) bool {
	settings, _ := git.Settings(config)
	has := func(name string) bool {
		return slices.ContainsFunc(settings, func(s git.Setting) bool { return s.Name() == name })
	}
	return has("core.worktree") && has("extensions.worktreeconfig")
}

// namesSubmodule reports whether a core.worktree is that with which a submodule's git directory names its
// folder in the superproject. A relative one must take the shortest way, so that the two can only move together.
func (r *Rules) namesSubmodule(gitDir, value string) bool {
	worktree := follow(gitDir, value)
	zone := r.Zone(worktree)
	_, inGit := InsideGitDir(zone, worktree+"/x")
	shortest, _ := filepath.Rel(gitDir, worktree)
	return zone.Guarded() && zone.Write && !inGit && linkFree(worktree) && (filepath.IsAbs(value) || filepath.Clean(value) == shortest) &&
		r.enclosed(worktree, gitDir) && hasComponent(gitDir, "modules") && repositoryOf(gitDir) == ""
}

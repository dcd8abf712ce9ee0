package guard

import (
	"cmp"
	"errors"
	"fmt"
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
		kind := r.Zone(absolute(filepath.Dir(path), s.Value)).Kind
		return s.IsInclude() && !strings.HasPrefix(s.Value, "~") && kind != KindProject && kind != KindSystem
	})
}

const systemConfig = "/etc/gitconfig"

// MayRedact reports whether the path's name is one that [Rules.Redacted] looks into.
func (r *Rules) MayRedact(path string) bool {
	_, name := nolink.Split(path)
	included := slices.Contains(r.GitIncludes, path)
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

// vetConfig returns the config to install, with what was withheld from the command put back.
func (r *Rules) vetConfig(u Update) (string, error) {
	gitDir, isMain := u.Role.GitDir, strings.HasSuffix(u.Path, "/config")
	text, err := r.readConfig(u.Path, u.Old).Update(string(u.Content))
	if len(text) > MaxControlFile { // it could not be read again, to be redacted
		return "", errors.New("it would be too large to check")
	}
	old, _ := git.Settings(string(u.Old)) // Update has parsed both
	updated, _ := git.Settings(text)
	first := isMain && !git.HasRemote(old)
	if err = cmp.Or(err, git.CheckEdit(old, updated, first || isMain && r.gitCache.gaveRemote(gitDir))); err != nil {
		return "", err
	}
	text = git.Rewrite(text, func(s git.Setting) string {
		var problem error
		if path, local := s.LocalPath(); local && !slices.Contains(old, s) {
			s.Value, problem = r.vetLocalRemote(u, path, s.Value)
		} else if account, path, ssh := s.SSHPath(); ssh && !slices.Contains(old, s) {
			problem = r.vetSSHRemote(u, account, path)
		} else if s.Name() == "core.worktree" && !slices.Contains(old, s) {
			problem = r.vetWorktreeSetting(gitDir, s.Value)
		}
		if problem != nil {
			err = fmt.Errorf("%s: %w", s.Name(), problem)
		}
		return s.Value
	})
	updated, _ = git.Settings(text)
	if err == nil && isMain {
		err = r.vetRepositorySettings(u, old, updated)
	}
	if err != nil {
		return "", err
	}
	if first && git.HasRemote(updated) {
		r.gitCache.noteRemote(gitDir)
	}
	r.gitCache.add(remoteReferences(u.Path, updated))
	return text, nil
}

// vetRepositorySettings checks the settings that change the meaning of other files in the git directory.
func (r *Rules) vetRepositorySettings(u Update, old, updated []git.Setting) error {
	gitDir := u.Role.GitDir
	if git.HashSize(old) != git.HashSize(updated) && !missing(gitDir+"/index") && !u.adopting {
		return errors.New("with another hash, git would find other paths in the index")
	}
	if sharesWorktree(updated) && !sharesWorktree(old) && !missing(gitDir+"/worktrees") {
		return errSharedWorktree
	}
	if isDotGit(gitDir) {
		return nil
	}
	return r.vetNewWorktree(u, configured(gitDir, updated).path)
}

// keepsConfig reports whether the file is a config of the workspace's own with a setting that a command could not put back.
func (r *Rules) keepsConfig(path, gitDir string) bool {
	if own, _ := GitDirOf(r.Workspace); gitDir != r.Repository && gitDir != own {
		return false
	}
	old, err := readSettings(path)
	return cmp.Or(err, git.CheckEdit(old, nil, r.gitCache.gaveRemote(gitDir))) != nil || git.HashSize(old) != git.HashSize(nil)
}

// VetRemoteRemoval returns the denial that removing one of the git directory's remotes would meet.
func (r *Rules) VetRemoteRemoval(gitDir string) *Denial {
	if config := commonDir(gitDir) + "/config"; !r.Revealed(config, true) && !r.gitCache.gaveRemote(commonDir(gitDir)) {
		return refuse(config, "a remote decides where a plain push or fetch goes")
	}
	return nil
}

var errSharedWorktree = errors.New("with extensions.worktreeConfig, linked worktrees would follow core.worktree to another folder")

// sharesWorktree reports whether a repository's config makes its core.worktree that of its linked worktrees too.
func sharesWorktree(settings []git.Setting) bool {
	return len(values(settings, "core.worktree")) > 0 && len(values(settings, "extensions.worktreeconfig")) > 0
}

func values(settings []git.Setting, name string) (found []string) {
	for _, s := range settings {
		if s.Name() == name {
			found = append(found, s.Value)
		}
	}
	return found
}

// readSettings returns a config's settings as far as it parses, and none if it is missing.
func readSettings(path string) ([]git.Setting, error) {
	content, err := nolink.ReadFile(resolve("/", path), MaxControlFile)
	if err != nil && !missing(path) {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	settings, _ := git.Settings(string(content)) // git gives up where it does not parse
	return settings, nil
}

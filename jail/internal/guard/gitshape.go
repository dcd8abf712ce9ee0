package guard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"marex/jail/internal/git"
	"marex/jail/internal/nolink"
)

// This file fixes where a command may point git: in a .git file, a linked worktree's commondir and
// gitdir, core.worktree and a remote's path. gitreference.go keeps those places from being swapped later.

// anchored reports whether the git directory is a worktree's or a submodule's in the workspace's repository,
// or in the .git of a folder above the worktree. No symlink can get onto the way from the one to the other.
func (r *Rules) anchored(worktree, gitDir string) bool {
	holds := func(repository string) bool {
		return strings.HasPrefix(gitDir, repository+"/worktrees/") || strings.HasPrefix(gitDir, repository+"/modules/")
	}
	for dir := range foldersAbove(worktree) {
		if holds(dir + "/.git") {
			return true
		}
	}
	return holds(r.Repository)
}

// vetGitFile lets a .git file name an anchored git directory, or that of a linked worktree which names it in return.
func (r *Rules) vetGitFile(u Update) error {
	if len(u.Content) == 0 || bytes.Equal(u.Content, u.Old) {
		return nil
	}
	worktree := filepath.Dir(u.Path)
	ref := reference{file: u.Path, from: worktree, written: parseGitFile(u.Content)}
	gitDir := follow(worktree, ref.written)
	fits := r.anchored(worktree, gitDir)
	if !fits && repositoryOf(gitDir) != "" {
		claimed, _ := worktreeOf(gitDir)
		fits = claimed.path == worktree && (r.Zone(gitDir) == r.Zone(worktree) || nolink.Within(gitDir, r.Workspace))
	}
	if !fits || !r.Zone(gitDir).Guarded() || u.Temporary(gitDir) || !linkFree(gitDir) || worktree == r.Workspace {
		return errors.New("a .git file may name only the git directory of a linked worktree or a submodule")
	}
	if gitDir != follow(worktree, parseGitFile(u.Old)) {
		if err := r.vetAttachment(worktree, gitDir); err != nil {
			return err
		}
	}
	r.gitCache.add([]reference{ref})
	return nil
}

// vetAttachment judges leading git to the git directory from a folder that did not lead there before.
func (r *Rules) vetAttachment(worktree, gitDir string) error {
	if err := vetCheckout(worktree, gitDir, gitDir); err != nil {
		return err
	}
	return r.vetUnwritten(worktree, gitDir)
}

// vetUnwritten fails if the worktree already holds something that git would use with the git directory.
func (r *Rules) vetUnwritten(worktree, gitDir string) error {
	used, err := r.usedBy(worktree, gitDir)
	for _, path := range used {
		if nolink.Within(path, worktree) && !missing(path) {
			return fmt.Errorf("git would run or obey %s, which was written before it was protected", path)
		}
	}
	return err
}

// vetCheckout fails if the git directory, once it is at the path to, would have git check files out
// anywhere but in the worktree. A symlink in that other place could lead to the hooks, or outside.
func vetCheckout(worktree, gitDir, to string) error {
	for _, name := range configNames {
		settings, err := readSettings(gitDir + name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(values(settings, "core.worktree"), func(value string) bool { return follow(to, value) != worktree }) {
			return fmt.Errorf("core.worktree in %s names another folder", gitDir+name)
		}
	}
	return nil
}

var configNames = []string{"/config", "/config.worktree"}

// vetWorktreeSetting allows the core.worktree with which a submodule's git directory names its folder.
// It must take the shortest relative way, so that the two can only move together.
func (r *Rules) vetWorktreeSetting(gitDir, value string) error {
	worktree := follow(gitDir, value)
	zone := r.Zone(worktree)
	shortest, _ := filepath.Rel(gitDir, worktree)
	outer, _ := r.GitDirAbove(worktree + "/file")
	if value != shortest || !zone.Guarded() || !zone.Write || outer != "" || !linkFree(worktree) ||
		!r.anchored(worktree, gitDir) || !hasComponent(gitDir, "modules") || repositoryOf(gitDir) != "" {
		return errors.New("only a submodule's git directory may have it, to name the submodule's folder")
	}
	file, err := r.referrer(zone, func(ref reference) bool { return isDotGit(ref.file) && ref.from != worktree && ref.leadsTo(gitDir) })
	if file != "" {
		return errors.New(file + " leads to this git directory from another folder")
	}
	return err
}

func vetCommonDir(u Update) error {
	if len(u.Content) > 0 && strings.TrimRight(string(u.Content), "\n") != "../.." || repositoryOf(u.Role.GitDir) == "" {
		return errors.New(u.Role.Reason)
	}
	settings, err := readSettings(repositoryOf(u.Role.GitDir) + "/config")
	if sharesWorktree(settings) {
		return errSharedWorktree
	}
	return err
}

func (r *Rules) vetBacklink(u Update) error {
	worktree := backlinked(u.Role.GitDir, u.Content).path
	switch {
	case bytes.Equal(u.Content, u.Old):
		return nil
	case len(u.Content) > 0 && !r.Zone(worktree).Write:
		return errors.New(u.Role.Reason)
	case !u.adopting && r.distantWorktree(u.Role.GitDir) != "":
		return errors.New("it is the only record of the worktree " + r.distantWorktree(u.Role.GitDir))
	}
	return r.vetNewWorktree(u, worktree)
}

// vetLocalRemote judges a remote on this machine, whose hooks a push would run. It returns the URL to
// save, which has the real, absolute path: a relative one would lead elsewhere from each worktree.
func (r *Rules) vetLocalRemote(u Update, path, url string) (string, error) {
	home := r.Zone(u.Path)
	if home.Kind != KindProject { // the user's git does not work in the jail's own home
		return url, nil
	}
	target := resolve(remoteBase(u.Role.GitDir), path)
	if missing(target) && !missing(target+".git") {
		target = resolve("/", target+".git")
	}
	zone := r.Zone(target)
	var fits bool
	switch {
	case path == "" || path[0] == '~' || path != url && (path[0] != '/' || strings.Contains(target, "%")): // git would expand it
	case zone.Kind == KindProject:
		// Taking it apart is refused only if a search from there finds this config.
		searched := zone == home || u.Role.GitDir == r.Repository || nolink.Within(u.Path, r.Workspace) || target == r.Workspace
		fits = searched && linkFree(target) && holdsMarker(target) && linkFree(target+".git") &&
			!u.Temporary(target) && !u.Temporary(target+".git")
	default:
		fits = r.outOfReach(target)
	}
	switch {
	case !fits:
		return url, errors.New("a remote on this machine must be a guarded repository that exists, or lie where commands cannot write")
	case filepath.Clean(path) == target && !hasComponent(path, ".."):
		return url, nil
	}
	return strings.TrimSuffix(url, path) + target, nil
}

// outOfReach reports whether commands can put nothing at the real path.
func (r *Rules) outOfReach(path string) bool {
	zone := r.Zone(path)
	if top := TempTop(path); top != "" { // no command can make a name in the temp folder that holds the workspace
		return top == TempTop(r.Workspace) && top != path && zone.Kind != KindHome && (!zone.Write || zone.Kind == KindShared)
	}
	return !zone.Write && zone.Kind != KindSealed && zone.Kind != KindProc && !nolink.Within(path, "/dev")
}

// vetSSHRemote judges the path as one on this machine, since any host name may lead back here.
// The account "git" is a forge's, whose home is not the user's.
func (r *Rules) vetSSHRemote(u Update, account, path string) error {
	if r.Zone(u.Path).Kind != KindProject {
		return nil
	}
	target := absolute(cmp.Or(r.UserHome, "/"), path)
	way := append(withSymlinks(target), withSymlinks(target+".git")...)
	onForge := account == "git" && !filepath.IsAbs(path)
	if hasComponent(path, "..") || !onForge && slices.ContainsFunc(way, func(step string) bool { return !r.outOfReach(step) }) {
		return errors.New("if its host is this machine, its path lies where commands can write")
	}
	return nil
}

// remoteBase returns the folder from which git follows a relative path to a remote.
func remoteBase(gitDir string) string {
	worktree, _ := worktreeOf(gitDir) // the config has just been read
	return cmp.Or(worktree.path, gitDir)
}

// remoteReferences returns the remotes on this machine among the settings of a config file.
func remoteReferences(config string, settings []git.Setting) (refs []reference) {
	for _, s := range settings {
		if path, local := s.LocalPath(); local {
			refs = append(refs, reference{file: config, from: remoteBase(filepath.Dir(config)), written: path})
		}
	}
	return refs
}

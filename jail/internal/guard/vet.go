package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/gitfile"
	"marex/jail/internal/nolink"
)

// Update is new content for one of git's control files.
type Update struct {
	Path    string
	Role    Role
	Content []byte
	// Old is what the file holds now and may keep, harmless or not.
	Old []byte
	// Own reports whether the command itself made a file, and so knows its content.
	Own func(path string) bool
}

// Vet returns the content to install, or why the update would arm git or unhide a file.
func (r *Rules) Vet(u Update) ([]byte, error) {
	var text string
	if u.Role.Kind != Index { // which can be large
		text = string(u.Content)
	}
	var err error
	switch u.Role.Kind {
	case Config:
		return r.vetConfig(u)
	case Index:
		var worktree claim
		if worktree, err = worktreeOf(u.Role.GitDir); err != nil {
			return nil, fmt.Errorf("find the folder that the index is for: %w", err)
		}
		if err = r.vetIndex(u.Content, u.Old, worktree.path, u.Own); err == nil && strings.HasSuffix(u.Path, "/index") {
			r.unmark(u.Content, u.Old, worktree.path)
		}
	case Pointer:
		return r.vetPointer(u.Path, text)
	case CommonDir:
		if !isWorktreesOwn(u.Role.GitDir) || text != "" && strings.TrimRight(text, "\n") != "../.." {
			err = errors.New("commondir redirects git to other hooks and config")
		} else if config, readErr := nolink.ReadFile(repositoryOf(u.Role.GitDir)+"/config", MaxControlFile); errors.Is(readErr, unix.EACCES) || sharesWorktree(string(config)) {
			err = errSharedWorktree
		}
	case Backlink:
		worktree := backlinked(u.Role.GitDir, text).path
		if text != "" && text != string(u.Old) && !r.Zone(worktree).Write {
			return nil, errors.New("git worktree repair would write where it leads")
		}
		err = r.vetMove(u, worktree)
	case Conflicts: // at the next commit git would copy each of them, or what a link there leads to, into its directory
		return nil, nil
	case Todo:
		err = gitfile.CheckTodo(text)
	case Strategy:
		err = gitfile.CheckStrategy(text)
	case Options:
		err = gitfile.CheckOptions(text)
	default:
		err = errors.New("git would run it, or be redirected by it")
	}
	return u.Content, err
}

// readConfig also withholds includes of files that the jail cannot read, on which git would die.
func (r *Rules) readConfig(path string, content []byte) *gitfile.Config {
	return gitfile.ReadConfig(string(content), func(s gitfile.Setting) bool {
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
	text, err := r.readConfig(u.Path, u.Old).Update(string(u.Content), func(s gitfile.Setting) bool {
		if s.Name() != "core.worktree" {
			return gitfile.Harmless(s)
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
	settings, _ := gitfile.Settings(config)
	has := func(name string) bool {
		return slices.ContainsFunc(settings, func(s gitfile.Setting) bool { return s.Name() == name })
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

// vetLinkless says why the folder cannot be part of a git directory, if there is a link beneath it.
// git writes through links, and with content that a command can choose.
func vetLinkless(dir string) error {
	entries, err := nolink.ReadDir(dir)
	for _, entry := range entries {
		switch path := dir + "/" + entry.Name(); {
		case err != nil:
		case entry.IsDir():
			err = vetLinkless(path)
		case entry.Type() == fs.ModeSymlink:
			err = errors.New(path + " is a link, which in a git directory can redirect git")
		}
	}
	return err
}

// linkFree reports whether the path has no link in it, as far as it exists.
func linkFree(path string) bool {
	var stat unix.Stat_t
	err := nolink.Stat(path, &stat)
	return errors.Is(err, unix.ENOENT) || err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

// Adopt vets a folder that is about to become a git directory. It returns the
// control files in it, which the caller must replace with fresh copies: the
// command may still hold them open for writing, or by another name.
func (r *Rules) Adopt(dir string, own func(string) bool) ([]Update, error) {
	if err := vetLinkless(dir); err != nil {
		return nil, err
	}
	entries, err := nolink.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	files := slices.Clone(controlFiles)
	for _, entry := range entries {
		if isSharedIndex(entry.Name()) {
			files = append(files, controlFile{entry.Name(), Index})
		}
	}
	var updates []Update
	for _, file := range files {
		path := dir + "/" + file.rel
		var stat unix.Stat_t
		if err := nolink.Stat(path, &stat); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", file.rel, err)
		}
		if file.kind == Folder {
			if err := r.adoptFolder(path); err != nil {
				return nil, fmt.Errorf("%s: %w", file.rel, err)
			}
			continue
		}
		u := Update{Path: path, Role: Role{file.kind, dir}, Own: own}
		var err error
		if u.Content, err = nolink.ReadFile(path, MaxIndex); err == nil {
			u.Content, err = r.Vet(u)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.rel, err)
		}
		updates = append(updates, u)
	}
	return updates, nil
}

func (r *Rules) adoptFolder(path string) error {
	entries, err := nolink.ReadDir(path)
	if err != nil {
		return err
	}
	switch _, name := nolink.Split(path); {
	case name == "hooks" && slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !isSample(e.Name()) }):
		return errors.New("it holds a hook")
	case name == "worktrees" && len(entries) > 0:
		return errors.New("it holds worktrees that were not made by git")
	}
	return nil
}

// VetFolderMove says why a folder may not move from one path to the other, if
// that would give what is in it a role without its being vetted.
func (r *Rules) VetFolderMove(from, to string) error {
	if r.Revealed(from, true) && r.Revealed(to, true) {
		return nil
	}
	if r.RoleOf(from).Kind != Ordinary || repositoryOf(from) != "" || !missing(from+"/commondir") || holdsWorktrees(from) {
		return errors.New("git's own folders cannot move")
	}
	intoGit := r.RoleOf(to).Kind != Ordinary || Completes(to)
	zone := r.Zone(to)
	for gitDir, inside := InsideGitDir(zone, to); inside; gitDir, inside = InsideGitDir(zone, gitDir) {
		top, rest, _ := strings.Cut(to[len(gitDir)+1:], "/")
		intoGit = intoGit || rest == "" || !hasComponent(top, "objects", "refs", "logs", "lfs")
	}
	if intoGit {
		return errors.New("a folder cannot be moved into a git directory, or become one")
	}
	if _, inside := InsideGitDir(zone, to); inside {
		return vetLinkless(from)
	}
	return nil
}

// holdsWorktrees reports whether the folder may be the "worktrees" of a repository that has been taken apart.
// Each commondir in it still leads there, and only this name gets that folder vetted when it is put together again.
func holdsWorktrees(dir string) bool {
	if _, ok := cutRel(dir, "worktrees"); !ok {
		return false
	}
	entries, err := nolink.ReadDir(dir)
	return err != nil || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.IsDir() && !missing(dir+"/"+entry.Name()+"/commondir")
	})
}

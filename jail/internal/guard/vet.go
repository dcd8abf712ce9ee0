package guard

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/git"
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
		err = git.CheckTodo(text)
	case Strategy:
		err = git.CheckStrategy(text)
	case Options:
		err = git.CheckOptions(text)
	default:
		err = errors.New("git would run it, or be redirected by it")
	}
	return u.Content, err
}

// linkFree reports whether the path has no link in it, as far as it exists.
func linkFree(path string) bool {
	var stat unix.Stat_t
	err := nolink.Stat(path, &stat)
	return errors.Is(err, unix.ENOENT) || err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}

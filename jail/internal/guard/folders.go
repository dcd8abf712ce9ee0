package guard

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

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
	gitDir, beneathGit := InsideGitDir(zone, to)
	for inside := beneathGit; inside; gitDir, inside = InsideGitDir(zone, gitDir) {
		top, rest, _ := strings.Cut(to[len(gitDir)+1:], "/")
		intoGit = intoGit || rest == "" || !hasComponent(top, "objects", "refs", "logs", "lfs")
	}
	if intoGit {
		return errors.New("a folder cannot be moved into a git directory, or become one")
	}
	if beneathGit {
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

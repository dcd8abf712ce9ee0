package supervisor

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// A .git file is vetted when it is written, but git follows it for as long as it lasts. A link in
// place of a folder on its way would lead to the temp folder, where git directories are not guarded.
// So those folders are marked, for later jails too, and no link gets a marked path. A mark is an
// empty folder in [Jail.Marks], named for the path.

var errMarked = errors.New("a .git file may lead through it, so what takes its place can redirect git")

func markName(path string) string {
	sum := sha256.Sum256([]byte(strings.ToLower(path))) // some file systems ignore case
	return hex.EncodeToString(sum[:])
}

// mark marks git directories, and the folders on the way to them.
func (c *Call) mark(gitDirs ...string) (err error) {
	for _, path := range gitDirs {
		for ; err == nil && !nolink.Within(c.Rules.Workspace, path); path, _ = nolink.Split(path) {
			if unconfined(func() { err = unix.Mkdirat(c.Jail.Marks, markName(path), 0o700) }); errors.Is(err, unix.EEXIST) {
				err = nil
			}
		}
	}
	return os.NewSyscallError("mark the way to a git directory", err)
}

// markPointer marks where new content leads, if the target is a .git file.
func (c *Call) markPointer(t target, content []byte) error {
	if t.role.Kind == guard.Pointer && t.zone.Kind == guard.KindProject {
		if gitDir, ok := guard.LedTo(string(content)); ok {
			return c.mark(gitDir)
		}
	}
	return nil
}

// markDismantled does the same for the user's own .git files, which nobody has vetted, before the target is taken away.
func (c *Call) markDismantled(t target) error {
	if t.zone.Kind != guard.KindProject || !c.Rules.Dismantles(t.path) {
		return nil
	}
	dir, _ := nolink.Split(t.path)
	return c.mark(dir)
}

// markMove marks what a folder's move displaces, and then says why it may not move, if it may not.
func (c *Call) markMove(from, to target) error {
	if from.zone.Kind != guard.KindProject || c.Rules.Revealed(to.path, true) {
		return nil
	}
	gitDirs, err := c.Rules.Displaced(from.path, to.path)
	if err == nil {
		err = c.mark(gitDirs...)
	}
	if err != nil {
		return err
	}
	return c.Jail.vetMarked(from.path, to.path)
}

func (j *Jail) marked(path string) bool {
	return !errors.Is(unix.Fstatat(j.Marks, markName(path), new(unix.Stat_t), 0), unix.ENOENT)
}

// vetMarked says why the folder may not move, if that would bring a link to a marked path.
func (j *Jail) vetMarked(from, to string) error {
	if !j.marked(to) {
		return nil
	}
	entries, err := nolink.ReadDir(from)
	for _, entry := range entries {
		switch name := "/" + entry.Name(); {
		case err != nil:
		case entry.IsDir():
			err = j.vetMarked(from+name, to+name)
		case entry.Type() == fs.ModeSymlink && j.marked(to+name):
			err = errMarked
		}
	}
	return err
}

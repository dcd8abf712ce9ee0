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
// So those folders are marked, for later jails too, and no link gets a marked path. The git directory
// itself is also marked with a slash after it, and only a folder gets that path: behind a .git that is
// a link, git would read a file there as a .git file. A mark is an empty file in [Jail.Marks].

var errMarked = errors.New("a .git file may lead through it, so what takes its place can redirect git")

func markName(path string) string {
	sum := sha256.Sum256([]byte(strings.ToLower(path))) // some file systems ignore case
	return hex.EncodeToString(sum[:])
}

// mark marks git directories, and the folders on the way to them.
func (c *Call) mark(gitDirs ...string) (err error) {
	var paths []string
	for _, path := range gitDirs {
		paths = append(paths, path+"/")
		for ; !nolink.Within(c.Rules.Workspace, path); path, _ = nolink.Split(path) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		unconfined(func() { err = unix.Mknodat(c.Jail.Marks, markName(path), unix.S_IFREG|0o600, 0) })
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return os.NewSyscallError("mark the way to a git directory", err)
		}
	}
	return nil
}

// markPointer marks where new content leads, if the target is a .git file.
func (c *Call) markPointer(t target, content []byte) error {
	gitDir, absolute := guard.LedTo(string(content))
	switch {
	case t.role.Kind != guard.Pointer || t.zone.Kind != guard.KindProject || !absolute:
		return nil
	case c.Jail.shared.holds(gitDir): // guarded only while it is approved
		return errors.New("it leads into the jail's temp files, where git directories are not guarded")
	}
	return c.mark(gitDir)
}

// markDismantled does the same for the user's own .git files, which nobody has vetted, before the target is taken away.
func (c *Call) markDismantled(t target) error {
	if t.zone.Kind != guard.KindProject || !c.Rules.Dismantles(t.path) {
		return nil
	}
	dir, _ := nolink.Split(t.path)
	if err := c.mark(dir); err != nil {
		return c.denyGit(t.path, err)
	}
	return nil
}

// markMove marks what a folder's move displaces, and then says why it may not move, if it may not.
func (c *Call) markMove(from, to target) error {
	if c.Rules.Revealed(to.path, true) {
		return nil
	}
	if from.zone.Kind == guard.KindProject {
		gitDirs, err := c.Rules.Displaced(from.path, to.path)
		if err == nil {
			err = c.mark(gitDirs...)
		}
		if err != nil {
			return err
		}
	}
	return c.Jail.vetMarked(from.path, to.path)
}

func (j *Jail) marked(path string) bool {
	return !errors.Is(unix.Fstatat(j.Marks, markName(path), new(unix.Stat_t), 0), unix.ENOENT)
}

// barred reports whether a mark keeps what is not a folder from the path.
func (j *Jail) barred(path string, link bool) bool {
	if link {
		return j.marked(path)
	}
	return j.marked(path + "/")
}

// vetMarked says why the folder may not move, if that would bring something to a path that it is barred from.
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
		case j.barred(to+name, entry.Type() == fs.ModeSymlink):
			err = errMarked
		}
	}
	return err
}

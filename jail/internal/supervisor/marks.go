package supervisor

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// A .git file or a core.worktree is vetted when it is written, but git follows it for as long as it lasts. A link on
// its way would lead git to the temp folder, where git directories are not guarded, or have it check files out anywhere.
// So those folders are marked, for later jails too, and no link gets a marked path. A git directory
// is also marked with a slash after it, and only a folder gets that path: behind a .git that is
// a link, git would read a file there as a .git file. A mark is an empty file in [Jail.Marks].

var errMarked = errors.New("a .git file or a submodule's config may lead through it, so what takes its place can redirect git")

func markName(path string) string {
	sum := sha256.Sum256([]byte(strings.ToLower(path))) // some file systems ignore case
	return hex.EncodeToString(sum[:])
}

// mark marks the folders on each way, but for the workspace and those that hold it.
func (c *Call) mark(ways []guard.Way) (err error) {
	var paths []string
	for _, way := range ways {
		if way.ToGitDir {
			paths = append(paths, way.Path+"/")
		}
		for path := way.Path; !nolink.Within(way.From, path) && !nolink.Within(c.Rules.Workspace, path); path, _ = nolink.Split(path) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		unconfined(func() { err = unix.Mknodat(c.Jail.Marks, markName(path), unix.S_IFREG|0o600, 0) })
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return os.NewSyscallError("mark a way that git takes", err)
		}
	}
	return nil
}

// markUpdate marks the ways that vetted content opens.
func (c *Call) markUpdate(zone guard.Zone, u guard.Update) error {
	if zone.Kind != guard.KindProject {
		return nil
	}
	ways, err := c.Rules.Opened(u)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ways, func(way guard.Way) bool { return c.Jail.shared.holds(way.Path) }) {
		return errors.New("it leads into the jail's temp files, which are guarded only while they are approved")
	}
	return c.mark(ways)
}

// markDismantled does the same for the user's own .git files, which nobody has vetted, before the target is taken away.
func (c *Call) markDismantled(t target) error {
	if t.zone.Kind != guard.KindProject {
		return nil
	}
	if err := c.mark(c.Rules.Dismantles(t.path)); err != nil {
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
		ways, err := c.Rules.Displaced(from.path, to.path)
		if err == nil {
			err = c.mark(ways)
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

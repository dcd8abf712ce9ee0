package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/internal/supervisor/notify"
)

// A .git file or a core.worktree is vetted when it is written, but git follows it for as long as it lasts. A link on
// its way would lead git to the temp folder, where git directories are not guarded, or have it check files out anywhere.
// So those folders are marked, for later jails too, and no link gets a marked path. A git directory
// is also marked with a slash after it, and only a folder gets that path: behind a .git that is
// a link, git would read a file there as a .git file. A mark is an empty file in [FS.Marks].

var errMarked = errors.New("a .git file or a submodule's config may lead through it, so what takes its place can redirect git")

func markName(path string) string {
	sum := sha256.Sum256([]byte(strings.ToLower(path))) // some file systems ignore case
	return hex.EncodeToString(sum[:])
}

// mark marks the folders on each way, but for the workspace and those that hold it.
func (s *Server) mark(ways []guard.Way) error {
	var paths []string
	for _, way := range ways {
		if way.ToGitDir {
			paths = append(paths, way.Path+"/")
		}
		for path := way.Path; !nolink.Within(way.From, path) && !nolink.Within(s.Rules.Workspace, path); path, _ = nolink.Split(path) {
			paths = append(paths, path)
		}
	}
	for _, path := range paths {
		err := notify.Unconfined(func() error { return unix.Mknodat(s.FS.Marks, markName(path), unix.S_IFREG|0o600, 0) })
		if err != nil && !errors.Is(err, unix.EEXIST) {
			return os.NewSyscallError("mark a way that git takes", err)
		}
	}
	return nil
}

// markUpdate marks the ways that vetted content opens.
func (s *Server) markUpdate(zone guard.Zone, u guard.Update) error {
	if zone.Kind != guard.KindProject {
		return nil
	}
	ways, err := s.Rules.Opened(u)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(ways, func(way guard.Way) bool { return s.FS.inSharedTemp(way.Path) }) {
		return errors.New("it leads into the jail's temp files, which are guarded only while they are approved")
	}
	return s.mark(ways)
}

// markDismantled does the same for the user's own .git files, which nobody has vetted, before the target is taken away.
func markDismantled(op *operation, t target) error {
	if t.zone.Kind != guard.KindProject {
		return nil
	}
	return denyGit(op, t.path, op.mark(op.Rules.Dismantles(t.path)))
}

// markMove marks what a folder's move displaces, and then says why it may not move, if it may not.
func markMove(s *Server, from, to target) error {
	if s.Rules.Revealed(to.path, true) {
		return nil
	}
	if from.zone.Kind == guard.KindProject {
		ways, err := s.Rules.Displaced(from.path, to.path)
		if err == nil {
			err = s.mark(ways)
		}
		if err != nil {
			return err
		}
	}
	return s.FS.vetMarked(from.path, to.path)
}

func (fs *FS) marked(path string) bool {
	return !errors.Is(unix.Fstatat(fs.Marks, markName(path), new(unix.Stat_t), 0), unix.ENOENT)
}

// barred reports whether a mark keeps what is not a folder from the path.
func (fs *FS) barred(path string, link bool) bool {
	if link {
		return fs.marked(path)
	}
	return fs.marked(path + "/")
}

// vetMarked says why the folder may not move, if that would bring something to a path that it is barred from.
func (fs *FS) vetMarked(from, to string) error {
	if !fs.marked(to) {
		return nil
	}
	entries, err := nolink.ReadDir(from)
	for _, entry := range entries {
		switch name := "/" + entry.Name(); {
		case err != nil:
		case entry.IsDir():
			err = fs.vetMarked(from+name, to+name)
		case fs.barred(to+name, entry.Type() == os.ModeSymlink):
			err = errMarked
		}
	}
	return err
}

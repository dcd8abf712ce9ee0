package supervisor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// sharedNames holds the entries that the jail made in the host's /tmp and
// /dev/shm. The jail's names lock guards it.
type sharedNames struct {
	owned map[string]identity
}

// identity tells a file from a later one that got its inode number.
type identity struct {
	inode uint64
	born  unix.StatxTimestamp
}

func identify(path string) (identity, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &stat)
	return identity{stat.Ino, stat.Btime}, err
}

// mayUse allows a listing of the folder, names that are free, and the jail's own.
func (s *sharedNames) mayUse(zone guard.Zone, path string, write bool) bool {
	top := guard.TopOf(zone.Path, path)
	if top == "" {
		return !write
	}
	now, err := identify(top)
	if errors.Is(err, unix.ENOENT) {
		// git looks for its directory in every folder above the one that it runs in.
		return !write || top == path && top != zone.Path+"/.git" && top != zone.Path+"/HEAD"
	}
	mine, ok := s.owned[top]
	return ok && err == nil && mine == now
}

func (s *sharedNames) holds(path string) bool {
	_, ok := s.owned[guard.TempTop(strings.TrimSuffix(path, guard.TempSuffix))]
	return ok
}

func (s *sharedNames) claim(zone guard.Zone, path string) {
	if dir, _ := nolink.Split(path); dir != zone.Path {
		return
	}
	if s.owned == nil {
		s.owned = map[string]identity{}
	}
	if now, err := identify(path); err == nil {
		s.owned[path] = now
	}
}

func (s *sharedNames) removeAll() {
	for path, mine := range s.owned {
		if now, err := identify(path); err == nil && now == mine {
			RemoveTree(path)
		}
	}
}

// RemoveTree removes a temporary tree as far as it can, read-only folders included.
func RemoveTree(path string) {
	if os.RemoveAll(path) == nil {
		return
	}
	_ = filepath.WalkDir(path, func(dir string, entry fs.DirEntry, _ error) error {
		if entry == nil || !entry.IsDir() {
			return nil
		}
		if fd, err := nolink.Open(dir, unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
			_ = unix.Chmod(nolink.Descriptor(fd), 0o700)
			unix.Close(fd)
		}
		return nil
	})
	_ = os.RemoveAll(path)
}

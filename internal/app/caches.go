package app

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"marex/internal/records/store"
)

// inUseName is the file in a workspace's state folder on which each [Host] holds a shared lock.
const inUseName = "in-use"

func openInUse(records *store.Store, access store.Access) (*os.File, error) {
	state, err := records.State(access)
	if err != nil {
		return nil, err
	}
	defer state.Close()
	return state.Update(inUseName)
}

// markInUse keeps [ClearCaches] away until the file is closed. It waits for one that is under way.
func markInUse(records *store.Store) (*os.File, error) {
	file, err := openInUse(records, store.Create)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_SH); err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "lock", Path: file.Name(), Err: err}
	}
	return file, nil
}

// ClearCaches removes a workspace's private home and build caches, unless a marex is using them.
func ClearCaches(records *store.Store) error {
	file, err := openInUse(records, store.Existing)
	if err != nil {
		return err
	}
	defer file.Close()
	if unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return errors.New("marex is running there")
	}
	// Go's module cache, for one, has folders without write permission. The walk follows no
	// link, and no jailed process is left to put one in its way.
	_ = filepath.WalkDir(records.PrivatePath(), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll reports what this leaves in the way.
		}
		return nil
	})
	return os.RemoveAll(records.PrivatePath())
}

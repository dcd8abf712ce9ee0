package app

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"marex/internal/records/store"
	"marex/runner"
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

// ClearCaches removes a workspace's private home and build caches, and if asked its undo journal,
// unless a marex is using them.
func ClearCaches(records *store.Store, journal bool) error {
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
	if err := os.RemoveAll(records.PrivatePath()); err != nil || !journal {
		return err
	}
	return os.RemoveAll(records.UndoPath())
}

// The bounds on the undo journals of all workspaces together.
const (
	journalDays   = 30
	journalQuotas = 4
	// sweptName is the file in ~/.marex whose time is that of the last sweep.
	sweptName  = "swept"
	sweepEvery = time.Hour
)

// SweepJournals evicts old turns from the undo journals of all workspaces, unless that has been done
// in the last hour. It returns a sentence for the user if any went.
func (h *Host) SweepJournals() (notices []string) {
	swept := filepath.Join(h.Store.Root(), sweptName)
	if info, err := os.Lstat(swept); err == nil && time.Since(info.ModTime()).Abs() < sweepEvery {
		return nil
	}
	_ = os.WriteFile(swept, nil, 0o600) // or the next start sweeps again
	known, _ := h.Store.Known()
	var dirs []string
	for _, records := range known {
		dirs = append(dirs, records.UndoPath())
	}
	size := max(int64(h.Config.UndoQuotaMiB*(1<<20)), runner.DefaultUndoQuota) * journalQuotas
	if evicted := runner.SweepJournals(dirs, time.Now().AddDate(0, 0, -journalDays), size); evicted > 0 {
		notices = append(notices, fmt.Sprintf("undo evicted %d of its oldest turns: the journals of all workspaces keep %d days and %d MiB",
			evicted, journalDays, size>>20))
	}
	return notices
}

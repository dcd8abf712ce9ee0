package app

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"marex/runner"
)

// A call needs a little room for its jail and its audit record, even the one that would free a
// full disk. So marex sets some aside in ~/.marex, and gives it up when the disk is full.
const (
	reserveName = "reserve"
	reserveSize = 512 << 10
)

// tendReserve frees the reserve in the folder if the disk is full, and makes it if there is plenty of room.
// It ignores failures: the write that needs the room reports its own.
func tendReserve(folder string) {
	var disk unix.Statfs_t
	if unix.Statfs(folder, &disk) != nil || disk.Blocks == 0 {
		return
	}
	path := filepath.Join(folder, reserveName)
	switch free := int64(disk.Bavail) * disk.Bsize; {
	case free < reserveSize/4:
		_ = os.Remove(path)
	case free > 16*reserveSize:
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_ = unix.Fallocate(int(file.Fd()), 0, 0, reserveSize)
			file.Close()
		}
	}
}

// reserving is an auditor that tends the reserve before and after each call.
type reserving struct {
	runner.Auditor
	folder string
}

func (r reserving) Intent(intent runner.Intent) error {
	tendReserve(r.folder)
	return r.Auditor.Intent(intent)
}

func (r reserving) Outcome(outcome runner.Outcome) error {
	tendReserve(r.folder)
	return r.Auditor.Outcome(outcome)
}

package store

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// lockPatience bounds the wait for a lock, whose holder may have been suspended.
const lockPatience = 15 * time.Second

// ErrBusy is wrapped by the error for a lock that another process would not give up.
var ErrBusy = errors.New("another marex process holds it; resume or end that process")

// Lock takes an exclusive lock on the open file, which the kernel drops if the process dies.
// It does not exclude goroutines that share the same *os.File.
func Lock(file *os.File) (unlock func(), err error) {
	return lockWithin(file, unix.LOCK_EX, lockPatience)
}

// LockShared keeps out only [Lock]. It is for files from [Dir.Open], which NFS will not lock exclusively.
func LockShared(file *os.File) (unlock func(), err error) {
	return lockWithin(file, unix.LOCK_SH, lockPatience)
}

// Lock is [Lock] for the folder itself.
func (d *Dir) Lock() (unlock func(), err error) { return Lock(d.file) }

func lockWithin(file *os.File, how int, patience time.Duration) (unlock func(), err error) {
	fd := int(file.Fd())
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Microsecond; ; pause = min(2*pause, 4*time.Millisecond) {
		err := unix.Flock(fd, how|unix.LOCK_NB)
		switch {
		case err == nil:
			return func() { _ = unix.Flock(fd, unix.LOCK_UN) }, nil
		case !errors.Is(err, unix.EWOULDBLOCK):
			return nil, failure("lock", file.Name(), err)
		case time.Now().After(deadline):
			return nil, failure("lock", file.Name(), ErrBusy)
		}
		time.Sleep(pause)
	}
}

package summary

import (
	"hash/fnv"
	"os"

	"golang.org/x/sys/unix"

	"marex/internal/records/store"
)

// runningName is an empty file. A session that is at work holds a lock on one byte of it,
// which the kernel drops if marex is killed. Unlike flock, such a lock can be seen without being taken.
const runningName = "running.lock"

func byteOf(session string, lockType int16) *unix.Flock_t {
	hash := fnv.New64a()
	hash.Write([]byte(session))
	return &unix.Flock_t{Type: lockType, Start: int64(hash.Sum64() >> 2), Len: 1}
}

// MarkRunning shows the session as running until done is called or the process ends.
// It reports no failure: where ~/.marex cannot be written, the session's first call says so.
func MarkRunning(s *store.Store, session string) (done func()) {
	var file *os.File
	if state, err := s.State(store.Create); err == nil {
		if file, err = state.Update(runningName); err == nil {
			_ = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLK, byteOf(session, unix.F_RDLCK))
		}
		state.Close()
	}
	return func() { file.Close() }
}

func isRunning(s *store.Store, session string) bool {
	state, err := s.State(store.Existing)
	if err != nil {
		return false
	}
	defer state.Close()
	file, err := state.Open(runningName)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := byteOf(session, unix.F_WRLCK)
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}

package files

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/supervisor/notify"
	"marex/jail/journal"
)

func (fs *FS) newOperation() *operation {
	return &operation{Request: new(notify.Request), Server: &Server{FS: fs}}
}

func TestAReadThatOverlapsAChangeIsDoneAgain(t *testing.T) {
	fs, attempts := new(FS), 0
	reader, writer := fs.newOperation(), fs.newOperation()
	writer.lockForChange()
	opened := -1
	err := reader.consistently(func() (err error) {
		if attempts++; attempts > 1 {
			if fs.lock.publishing.TryLock() {
				t.Error("a change could overlap the second attempt too")
			}
			return unix.ENOENT
		}
		if opened, err = unix.MemfdCreate("decoy", unix.MFD_CLOEXEC); err != nil {
			t.Fatal(err)
		}
		return errors.Join(reader.ReturnFile(opened, false), writer.apply(guard.Zone{}, journal.Change{}, func() error { return nil }))
	})
	if _, closed := unix.FcntlInt(uintptr(opened), unix.F_GETFD, 0); attempts != 2 || !errors.Is(err, unix.ENOENT) || closed == nil {
		t.Errorf("%d attempts gave %v, and the first one's file gave %v; want the second one's result, and that file closed", attempts, err, closed)
	}
}

func TestAReadDoesNotWaitForAChangesChecks(t *testing.T) {
	fs, attempts := new(FS), 0
	fs.newOperation().lockForChange()
	if err := fs.newOperation().consistently(func() error { attempts++; return nil }); err != nil || attempts != 1 {
		t.Errorf("%d attempts, %v", attempts, err)
	}
}

func TestAChangeWithoutTheLockIsRefused(t *testing.T) {
	acted := false
	err := new(FS).newOperation().apply(guard.Zone{}, journal.Change{}, func() error { acted = true; return nil })
	if acted || !errors.Is(err, unix.EACCES) {
		t.Errorf("acted: %v, %v", acted, err)
	}
}

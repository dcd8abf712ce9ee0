package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/supervisor/notify"
)

// IPCObjects holds the System V objects that a jail has made. Without an IPC
// namespace the host's are within reach too, and the jail gets only its own.
// With a namespace the filter leaves these system calls to the kernel.
type IPCObjects struct {
	mutex sync.Mutex
	// own maps each object to whether it still has to be removed.
	own map[ipcObject]bool
}

// NewIPCObjects returns an empty set.
func NewIPCObjects() *IPCObjects { return &IPCObjects{own: map[ipcObject]bool{}} }

// An ipcObject is named by the system call that controls its kind, and by its id.
type ipcObject struct {
	control uintptr
	id      int
}

// objectOf returns the object with the id, of the kind that the request is about.
func objectOf(r *notify.Request, id int) ipcObject {
	switch r.Number {
	case unix.SYS_SHMGET, unix.SYS_SHMCTL, unix.SYS_SHMAT:
		return ipcObject{unix.SYS_SHMCTL, id}
	case unix.SYS_SEMGET, unix.SYS_SEMCTL, unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP:
		return ipcObject{unix.SYS_SEMCTL, id}
	}
	return ipcObject{unix.SYS_MSGCTL, id}
}

// ipcGet serves shmget, semget and msgget.
func ipcGet(s *Supervisor, r *notify.Request) error {
	s.IPC.mutex.Lock()
	defer s.IPC.mutex.Unlock()
	flagsAt := 2
	if r.Number == unix.SYS_MSGGET {
		flagsAt = 1
	}
	get := func(flags int) (ipcObject, unix.Errno) {
		args := r.Args
		args[flagsAt] = uint64(flags)
		id, _, errno := unix.Syscall(uintptr(r.Number), uintptr(args[0]), uintptr(args[1]), uintptr(args[2]))
		return objectOf(r, int(id)), errno
	}
	flags := r.Int(flagsAt)
	if flags&unix.IPC_CREAT != 0 || r.Int(0) == unix.IPC_PRIVATE {
		object, errno := get(flags | unix.IPC_EXCL) // so that one of the host's is not taken for a new one
		if errno == 0 {
			s.IPC.own[object] = true
			return r.Return(object.id)
		} else if errno != unix.EEXIST || flags&unix.IPC_EXCL != 0 {
			return errno
		}
	}
	object, errno := get(flags &^ unix.IPC_CREAT)
	if errno != 0 {
		return errno
	} else if !s.IPC.own[object] {
		return unix.EACCES
	}
	return r.Return(object.id)
}

// ipcUse serves the system calls that take an object's id first.
func ipcUse(s *Supervisor, r *notify.Request) error {
	s.IPC.mutex.Lock()
	defer s.IPC.mutex.Unlock()
	command := unix.IPC_STAT // for those that take none
	switch r.Number {
	case unix.SYS_SHMCTL, unix.SYS_MSGCTL:
		command = r.Int(1)
	case unix.SYS_SEMCTL:
		command = r.Int(2)
	}
	// Any other command, such as SHM_STAT, reads the id as an index into the host's whole table.
	const getPID, setAll = 11, 17 // the first and last of semctl's own
	byID := command == unix.IPC_RMID || command == unix.IPC_SET || command == unix.IPC_STAT ||
		r.Number == unix.SYS_SEMCTL && command >= getPID && command <= setAll
	object := objectOf(r, r.Int(0))
	if _, own := s.IPC.own[object]; !own || !byID {
		return unix.EINVAL
	}
	if command == unix.IPC_RMID {
		s.IPC.own[object] = false // a segment stays usable until its last detach
	}
	return r.Continue()
}

// RemoveAll removes the objects that are left. The jail's processes must be dead.
func (o *IPCObjects) RemoveAll() {
	for object, live := range o.own {
		if live { // semctl takes its command third, and the others second
			_, _, _ = unix.Syscall(object.control, uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID)
		}
	}
}

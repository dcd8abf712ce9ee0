package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"
)

// Without an IPC namespace, System V objects are shared with the host. The
// jail gets only those that it made.
type systemV struct {
	sync.Mutex
	// own maps each of the jail's objects to whether it still has to be removed.
	own map[ipcObject]bool
}

// An ipcObject is named by the call that controls its kind, and by its id.
type ipcObject struct {
	control uintptr
	id      int
}

// ipcGet serves shmget, semget and msgget, whose flags are argument flagsAt.
func (c *Call) ipcGet(r *request, control uintptr, flagsAt int) answer {
	if c.Jail.Namespaces {
		return proceed
	}
	s := &c.Jail.systemV
	s.Lock()
	defer s.Unlock()
	get := func(flags int) (ipcObject, unix.Errno) {
		args := r.args
		args[flagsAt] = uint64(flags)
		id, _, errno := unix.Syscall(uintptr(r.number), uintptr(args[0]), uintptr(args[1]), uintptr(args[2]))
		return ipcObject{control, int(id)}, errno
	}
	flags := r.int(flagsAt)
	if flags&unix.IPC_CREAT != 0 || r.int(0) == unix.IPC_PRIVATE {
		object, errno := get(flags | unix.IPC_EXCL)
		if errno == 0 {
			if s.own == nil {
				s.own = map[ipcObject]bool{}
			}
			s.own[object] = true
			return answer{value: object.id}
		}
		if errno != unix.EEXIST || flags&unix.IPC_EXCL != 0 {
			return result(errno)
		}
	}
	object, errno := get(flags &^ unix.IPC_CREAT)
	if errno != 0 {
		return result(errno)
	}
	if !s.own[object] {
		return result(unix.EACCES)
	}
	return answer{value: object.id}
}

// ipcUse serves the calls that take an object's id first. command is IPC_STAT for those that have none.
func (c *Call) ipcUse(r *request, control uintptr, command int) answer {
	if c.Jail.Namespaces {
		return proceed
	}
	s := &c.Jail.systemV
	s.Lock()
	defer s.Unlock()
	// The other commands take the id for a place in the host's whole table.
	const firstSemaphoreCommand, lastSemaphoreCommand = 11, 17
	byID := command == unix.IPC_RMID || command == unix.IPC_SET || command == unix.IPC_STAT ||
		control == unix.SYS_SEMCTL && command >= firstSemaphoreCommand && command <= lastSemaphoreCommand
	object := ipcObject{control, r.int(0)}
	if _, own := s.own[object]; !own || !byID {
		return result(unix.EINVAL)
	}
	if command == unix.IPC_RMID {
		s.own[object] = false // a segment stays usable until its last detach
	}
	return proceed
}

func (s *systemV) removeAll() {
	s.Lock()
	defer s.Unlock()
	for object, live := range s.own {
		if live { // IPC_RMID is zero, wherever the call takes its command
			_, _, _ = unix.Syscall(object.control, uintptr(object.id), unix.IPC_RMID, unix.IPC_RMID)
		}
	}
}

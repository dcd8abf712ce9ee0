package supervisor

import "golang.org/x/sys/unix"

// dispatch lists every call that the seccomp programs hand over.
func (c *Call) dispatch(r *request) answer {
	const nofollow = unix.AT_SYMLINK_NOFOLLOW
	switch r.number {
	case unix.SYS_OPENAT:
		return c.open(r, r.at(0, 1), r.int(2), r.args[3])
	case unix.SYS_IOCTL:
		return c.openAll(r)
	case unix.SYS_TRUNCATE:
		return c.truncate(r)
	case unix.SYS_EXECVE:
		return c.execute(r, r.here(0), 0)
	case unix.SYS_EXECVEAT:
		return c.execute(r, r.at(0, 1), r.int(4))
	case unix.SYS_UMASK:
		return c.noteUmask()

	case unix.SYS_MKDIRAT:
		return c.mkdir(r, r.at(0, 1), r.args[2])
	case unix.SYS_MKNODAT:
		return c.mknod(r, r.at(0, 1), r.args[2])
	case unix.SYS_SYMLINKAT:
		return c.symlink(r, r.args[0], r.at(1, 2))
	case unix.SYS_UNLINKAT:
		return c.unlink(r, r.at(0, 1), r.int(2))
	case unix.SYS_LINKAT:
		return c.link(r, r.at(0, 1), r.at(2, 3), r.int(4))
	case unix.SYS_RENAMEAT:
		return c.rename(r, r.at(0, 1), r.at(2, 3), 0)
	case unix.SYS_RENAMEAT2:
		return c.rename(r, r.at(0, 1), r.at(2, 3), uint(uint32(r.args[4])))

	case unix.SYS_FCHMOD:
		return c.chmod(r, r.descriptor(), r.args[1])
	case unix.SYS_FCHMODAT:
		return c.chmod(r, subject{at: r.at(0, 1)}, r.args[2])
	case unix.SYS_FCHMODAT2:
		return c.chmod(r, subject{at: r.at(0, 1), flags: r.int(3)}, r.args[2])
	case unix.SYS_FCHOWN:
		return c.chown(r, r.descriptor(), r.int(1), r.int(2))
	case unix.SYS_FCHOWNAT:
		return c.chown(r, subject{at: r.at(0, 1), flags: r.int(4)}, r.int(2), r.int(3))
	case unix.SYS_UTIMENSAT:
		return c.setTimes(r, subject{at: r.at(0, 1), flags: r.int(3)}, r.args[2], nanoseconds)
	case unix.SYS_SETXATTR:
		return c.setAttribute(r, subject{at: r.here(0)})
	case unix.SYS_LSETXATTR:
		return c.setAttribute(r, subject{at: r.here(0), flags: nofollow})
	case unix.SYS_FSETXATTR:
		return c.setAttribute(r, r.descriptor())
	case unix.SYS_REMOVEXATTR:
		return c.removeAttribute(r, subject{at: r.here(0)})
	case unix.SYS_LREMOVEXATTR:
		return c.removeAttribute(r, subject{at: r.here(0), flags: nofollow})
	case unix.SYS_FREMOVEXATTR:
		return c.removeAttribute(r, r.descriptor())

	case unix.SYS_SOCKET:
		return c.socket(r)
	case unix.SYS_SOCKETPAIR:
		return c.socketPair(r)
	case unix.SYS_BIND:
		return c.bind(r)
	case unix.SYS_LISTEN:
		return c.listen(r)
	case unix.SYS_CONNECT:
		return c.connect(r)
	case unix.SYS_SENDTO:
		return c.sendMessage(r, r.int(3))
	case unix.SYS_SENDMSG:
		return c.sendMessage(r, r.int(2))
	case unix.SYS_SENDMMSG:
		return c.sendMessage(r, r.int(3))
	case unix.SYS_CLONE: // a process that shares its descriptors with another
		c.sharesTables = true
		return proceed

	case unix.SYS_KILL:
		return c.kill(r)
	case unix.SYS_TKILL, unix.SYS_TGKILL, unix.SYS_RT_SIGQUEUEINFO, unix.SYS_RT_TGSIGQUEUEINFO,
		unix.SYS_SCHED_SETAFFINITY, unix.SYS_SCHED_SETPARAM, unix.SYS_SCHED_SETSCHEDULER, unix.SYS_SCHED_SETATTR:
		return c.onProcess(r.int(0))
	case unix.SYS_FCNTL: // F_SETOWN, with a process or a negated group
		return c.onProcess(max(r.int(2), -r.int(2)))
	case unix.SYS_PRLIMIT64:
		return c.limit(r)
	case unix.SYS_SETPRIORITY:
		return c.onGroup(r.int(0), r.int(1))
	case unix.SYS_IOPRIO_SET: // its kinds count from 1
		return c.onGroup(r.int(0)-1, r.int(1))

	case unix.SYS_SHMGET:
		return c.ipcGet(r, unix.SYS_SHMCTL, 2)
	case unix.SYS_SEMGET:
		return c.ipcGet(r, unix.SYS_SEMCTL, 2)
	case unix.SYS_MSGGET:
		return c.ipcGet(r, unix.SYS_MSGCTL, 1)
	case unix.SYS_SHMAT:
		return c.ipcUse(r, unix.SYS_SHMCTL, unix.IPC_STAT)
	case unix.SYS_SEMOP, unix.SYS_SEMTIMEDOP:
		return c.ipcUse(r, unix.SYS_SEMCTL, unix.IPC_STAT)
	case unix.SYS_MSGSND, unix.SYS_MSGRCV:
		return c.ipcUse(r, unix.SYS_MSGCTL, unix.IPC_STAT)
	case unix.SYS_SHMCTL, unix.SYS_MSGCTL:
		return c.ipcUse(r, uintptr(r.number), r.int(1))
	case unix.SYS_SEMCTL:
		return c.ipcUse(r, unix.SYS_SEMCTL, r.int(2))
	}
	return c.dispatchOlder(r)
}

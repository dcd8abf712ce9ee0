package files

import "golang.org/x/sys/unix"

// olderHandlers has the system calls that newer architectures have only in their *at form.
var olderHandlers = handlerTable{
	unix.SYS_OPEN:      func(op *operation) error { return open(op, op.path(0), op.Int(1), op.Args[2]) },
	unix.SYS_CREAT:     func(op *operation) error { return open(op, op.path(0), creatFlags, op.Args[1]) },
	unix.SYS_MKDIR:     func(op *operation) error { return mkdir(op, op.path(0), op.Args[1]) },
	unix.SYS_MKNOD:     func(op *operation) error { return mknod(op, op.path(0), op.Args[1]) },
	unix.SYS_SYMLINK:   func(op *operation) error { return symlink(op, op.Args[0], op.path(1)) },
	unix.SYS_UNLINK:    func(op *operation) error { return unlink(op, op.path(0), 0) },
	unix.SYS_RMDIR:     func(op *operation) error { return unlink(op, op.path(0), unix.AT_REMOVEDIR) },
	unix.SYS_LINK:      func(op *operation) error { return link(op, op.path(0), op.path(1), 0) },
	unix.SYS_RENAME:    func(op *operation) error { return rename(op, op.path(0), op.path(1), 0) },
	unix.SYS_CHMOD:     func(op *operation) error { return chmod(op, op.path(0), op.Args[1]) },
	unix.SYS_CHOWN:     func(op *operation) error { return chown(op, op.path(0), op.Int(1), op.Int(2)) },
	unix.SYS_LCHOWN:    func(op *operation) error { return chown(op, op.path(0).with(noFollow), op.Int(1), op.Int(2)) },
	unix.SYS_UTIME:     func(op *operation) error { return setTimes(op, op.path(0), op.Args[1], utimbuf) },
	unix.SYS_UTIMES:    func(op *operation) error { return setTimes(op, op.path(0), op.Args[1], timeval) },
	unix.SYS_FUTIMESAT: func(op *operation) error { return setTimes(op, op.at(0, 1), op.Args[2], timeval) },
}

const creatFlags = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC

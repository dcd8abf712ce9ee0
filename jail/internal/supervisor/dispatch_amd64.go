package supervisor

import "golang.org/x/sys/unix"

// dispatchOlder serves the calls that newer architectures have only in their *at form.
func (c *Call) dispatchOlder(r *request) answer {
	switch r.number {
	case unix.SYS_OPEN:
		return c.open(r, r.here(0), r.int(1), r.args[2])
	case unix.SYS_CREAT:
		return c.open(r, r.here(0), unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC, r.args[1])
	case unix.SYS_MKDIR:
		return c.mkdir(r, r.here(0), r.args[1])
	case unix.SYS_MKNOD:
		return c.mknod(r, r.here(0), r.args[1])
	case unix.SYS_SYMLINK:
		return c.symlink(r, r.args[0], r.here(1))
	case unix.SYS_UNLINK:
		return c.unlink(r, r.here(0), 0)
	case unix.SYS_RMDIR:
		return c.unlink(r, r.here(0), unix.AT_REMOVEDIR)
	case unix.SYS_LINK:
		return c.link(r, r.here(0), r.here(1), 0)
	case unix.SYS_RENAME:
		return c.rename(r, r.here(0), r.here(1), 0)
	case unix.SYS_CHMOD:
		return c.chmod(r, subject{at: r.here(0)}, r.args[1])
	case unix.SYS_CHOWN:
		return c.chown(r, subject{at: r.here(0)}, r.int(1), r.int(2))
	case unix.SYS_LCHOWN:
		return c.chown(r, subject{at: r.here(0), flags: unix.AT_SYMLINK_NOFOLLOW}, r.int(1), r.int(2))
	case unix.SYS_UTIME:
		return c.setTimes(r, subject{at: r.here(0)}, r.args[1], wholeSeconds)
	case unix.SYS_UTIMES:
		return c.setTimes(r, subject{at: r.here(0)}, r.args[1], microseconds)
	case unix.SYS_FUTIMESAT:
		return c.setTimes(r, subject{at: r.at(0, 1)}, r.args[2], microseconds)
	}
	return result(unix.ENOSYS)
}

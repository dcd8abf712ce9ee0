package supervisor

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// MaxBatch is how many files one batch opens: fewer than a message can carry.
const MaxBatch = 128

// openAll opens many files beneath a folder for the price of one exchange. The
// arguments are the folder's descriptor, the request number, and the address
// and size of the names, each ended by a NUL. A name with a final slash asks for a
// folder. The caller gets a socket on which one message waits: a byte for each
// name, and a descriptor for each byte that is 1.
func (c *Call) openAll(r *request) answer {
	if r.args[3] == 0 || r.args[3] > MaxBatch*unix.PathMax {
		return result(unix.EINVAL)
	}
	list := make([]byte, r.args[3])
	if err := r.read(r.args[2], list); err != nil {
		return result(err)
	}
	names := strings.Split(string(list[:len(list)-1]), "\x00")
	if len(names) > MaxBatch {
		return result(unix.EINVAL)
	}
	c.Jail.names.RLock()
	defer c.Jail.names.RUnlock()
	folder, err := c.resolveText(r, r.int(0), ".", 0)
	if err != nil {
		return result(err)
	}
	// dir is the folder of the last name, which the next one is apt to share.
	dir, dirPath := -1, ""
	defer func() { unix.Close(dir) }()

	opened, fds := make([]byte, len(names)), make([]int, 0, len(names))
	defer func() {
		for _, fd := range fds {
			unix.Close(fd)
		}
	}()
	for i, name := range names {
		kind := uint32(unix.S_IFREG)
		if folder, ok := strings.CutSuffix(name, "/"); ok {
			name, kind = folder, unix.S_IFDIR
		}
		if name == "." || !filepath.IsLocal(name) || filepath.Clean(name) != name {
			continue
		}
		path := nolink.Join(folder.path, name)
		parent, base := nolink.Split(path)
		if parent != dirPath {
			unix.Close(dir)
			if dir, err = nolink.Open(parent, unix.O_PATH|unix.O_DIRECTORY, 0); err != nil {
				dir = -1
			}
			dirPath = parent
		}
		if fd, err := c.openEntry(r, dir, path, base, kind); err == nil {
			opened[i], fds = 1, append(fds, fd)
		}
	}
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return result(err)
	}
	defer unix.Close(ends[0])
	if err := unix.Sendmsg(ends[0], opened, unix.UnixRights(fds...), nil, unix.MSG_DONTWAIT); err != nil {
		unix.Close(ends[1])
		return result(err)
	}
	return file(ends[1], true, nil)
}

func (c *Call) openEntry(r *request, dir int, path, name string, kind uint32) (int, error) {
	n, zone, redacts := &node{path: path}, c.Rules.Zone(path), c.Rules.MayRedact(path)
	// In a project, the type matters only for a device, which the mounts shut, and for a folder named like a
	// hidden file, which O_DIRECTORY settles. So there the caller's word for it will do, and spares a look.
	if c.Jail.Namespaces && zone.Kind == guard.KindProject && zone.Path != path && !redacts {
		n.stat.Mode = kind
	} else {
		n.err = unix.Fstatat(dir, name, &n.stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	flags := unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	switch {
	case !n.is(kind) || c.judge(zone, n, false) != nil:
		return -1, unix.ENOENT
	case kind == unix.S_IFDIR:
		flags |= unix.O_DIRECTORY
	case redacts:
		return c.openToRead(r, zone, n, unix.O_RDONLY)
	}
	return unix.Openat(dir, name, flags, 0)
}

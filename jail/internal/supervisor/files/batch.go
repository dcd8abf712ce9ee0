package files

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/filter"
	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// openAll opens many files beneath a directory for the price of one request. The
// ioctl's arguments are the directory's descriptor, the request number, and the address
// and size of the names, each ended by a NUL. A name with a final slash asks for a
// directory. The caller gets a socket on which one message waits: a byte for each
// name, and a descriptor for each byte that is 1.
func openAll(op *operation) error {
	if op.Args[3] == 0 || op.Args[3] > filter.MaxOpenAll*unix.PathMax {
		return unix.EINVAL
	}
	list := make([]byte, op.Args[3])
	if err := op.Read(op.Args[2], list); err != nil {
		return err
	}
	names := strings.Split(string(list[:len(list)-1]), "\x00")
	if len(names) > filter.MaxOpenAll {
		return unix.EINVAL
	}
	return op.consistently(func() error {
		top, err := op.resolvePath(op.Int(0), ".", 0)
		if err != nil {
			return err
		}
		opened, fds := openEntries(op, top.path, names)
		ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(ends[0])
		_ = op.ReturnFile(ends[1], true) // an error takes its place
		return unix.Sendmsg(ends[0], opened, unix.UnixRights(fds...), nil, unix.MSG_DONTWAIT)
	})
}

func openEntries(op *operation, top string, names []string) (opened []byte, fds []int) {
	opened = make([]byte, len(names))
	dir, dirPath := -1, "" // the parent of the last name, which the next one is apt to share
	for i, name := range names {
		name, isDir := strings.CutSuffix(name, "/")
		if name == "." || !filepath.IsLocal(name) || filepath.Clean(name) != name {
			continue
		}
		path := nolink.Join(top, name)
		if parent, _ := nolink.Split(path); parent != dirPath {
			dir, _ = op.Own(nolink.OpenDir(parent)) // on failure it is -1, and every open in it fails
			dirPath = parent
		}
		if fd, err := op.Own(openEntry(op, dir, path, isDir)); err == nil {
			opened[i], fds = 1, append(fds, fd)
		}
	}
	return opened, fds
}

func openEntry(op *operation, dir int, path string, isDir bool) (int, error) {
	kind, flags := uint32(unix.S_IFREG), unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC
	if isDir {
		kind, flags = unix.S_IFDIR, flags|unix.O_DIRECTORY
	}
	_, name := nolink.Split(path)
	n, zone, redacts := &node{path: path}, op.Rules.Zone(path), op.Rules.MayRedact(path)
	// In a project's mount the caller's word for the type will do, and spares a stat. A lie gains nothing:
	// the mount refuses devices, and O_DIRECTORY refuses a hidden file that is passed off as a directory.
	if op.FS.Namespaces && zone.Kind == guard.KindProject && zone.Path != path && !redacts {
		n.stat.Mode = kind
	} else {
		n.err = unix.Fstatat(dir, name, &n.stat, noFollow)
	}
	switch {
	case !n.is(kind) || op.judge(zone, n, false) != nil:
		return -1, unix.ENOENT
	case redacts && !isDir:
		return openToRead(op, zone, n, unix.O_RDONLY)
	}
	return unix.Openat(dir, name, flags, 0)
}

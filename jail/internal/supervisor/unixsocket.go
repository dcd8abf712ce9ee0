package supervisor

import (
	"bytes"
	"errors"
	"hash/fnv"
	"math/rand/v2"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

const maxSocketName = 108

type fileID struct{ device, inode uint64 }

// unixName returns an address's path, or with a NUL first its abstract name.
func unixName(a address) (string, error) {
	if a.family() != unix.AF_UNIX || len(a) > unix.SizeofSockaddrUnix {
		return "", unix.EINVAL
	}
	name := a[2:]
	if len(name) > 0 && name[0] != 0 {
		name, _, _ = bytes.Cut(name, []byte{0})
	}
	return string(name), nil
}

// abstract maps an abstract name into a part of the name space that is the
// jail's alone, where it has no network namespace to give it one.
func (j *Jail) abstract(name string) address {
	prefix := "\x00marex-" + strconv.FormatUint(uint64(j.Tag)>>32, 36) + "/"
	if j.Namespaces || strings.HasPrefix(name, prefix) {
		return unixAddress(name)
	}
	if name = name[1:]; len(prefix)+len(name) > maxSocketName {
		hash := fnv.New64a()
		hash.Write([]byte(name))
		name = strconv.FormatUint(hash.Sum64(), 36)
	}
	return unixAddress(prefix + name)
}

func (c *Call) bindUnix(r *request, s socket, a address) error {
	name, err := unixName(a)
	if err != nil {
		return err
	}
	if name == "" { // the kernel would pick an abstract name
		name = "\x00" + strconv.FormatUint(rand.Uint64(), 36)
	}
	if name[0] == 0 {
		return s.call(unix.SYS_BIND, c.Jail.abstract(name))
	}

	c.Jail.names.Lock()
	defer c.Jail.names.Unlock()
	n, err := c.resolveText(r, unix.AT_FDCWD, name, nameOnly)
	if err != nil {
		return err
	}
	defer n.close()
	t, err := c.permitCreation(n, unix.S_IFSOCK)
	if errors.Is(err, unix.EEXIST) {
		return unix.EADDRINUSE
	} else if err != nil {
		return err
	}
	// The file takes the socket's mode, less our umask, which is zero.
	if err := unix.Fchmod(s.fd, c.creationMode(r, 0o777)); err != nil {
		return err
	}
	return n.inParent(func(dir int, base string) error {
		// Programs read the name back and pass it on, so use the real one where it fits.
		path := n.path
		if len(path) >= maxSocketName {
			path = nolink.Descriptor(dir) + "/" + base
		}
		if err := s.call(unix.SYS_BIND, unixAddress(path)); err != nil {
			return err
		}
		c.created(t)
		return c.Jail.sockets.addFile(dir, base)
	})
}

// addFile records a socket file as the jail's. The handle keeps its inode from being reused.
func (t *sockets) addFile(dir int, name string) error {
	handle, err := nolink.OpenAt(dir, name, unix.O_PATH, 0)
	if err != nil {
		return err
	}
	t.Lock()
	defer t.Unlock()
	var stat unix.Stat_t
	for id, old := range t.files {
		if unix.Fstat(old, &stat) == nil && stat.Nlink == 0 {
			unix.Close(old)
			delete(t.files, id)
		}
	}
	if err := unix.Fstat(handle, &stat); err != nil {
		unix.Close(handle)
		return err
	}
	if t.files == nil {
		t.files = map[fileID]int{}
	}
	t.files[fileID{stat.Dev, stat.Ino}] = handle
	return nil
}

// routeUnix leads only to sockets that the jail bound, wherever they lie.
func (c *Call) routeUnix(r *request, a address) (destination, error) {
	name, err := unixName(a)
	switch {
	case err != nil || name == "":
		return destination{}, unix.EINVAL
	case name[0] == 0:
		return destination{address: c.Jail.abstract(name)}, nil
	}
	c.Jail.names.RLock()
	n, err := c.resolveText(r, unix.AT_FDCWD, name, 0)
	c.Jail.names.RUnlock()
	if err != nil {
		return destination{}, err
	}
	defer n.close()

	table := &c.Jail.sockets
	table.Lock()
	defer table.Unlock()
	if own, ok := table.files[fileID{n.stat.Dev, n.stat.Ino}]; ok && n.exists() {
		handle, err := unix.FcntlInt(uintptr(own), unix.F_DUPFD_CLOEXEC, 1)
		return destination{address: unixAddress(nolink.Descriptor(handle)), handle: handle}, err
	}
	denial := &guard.Denial{Rule: guard.Socket, Target: n.path}
	switch zone := c.Rules.Zone(n.path); {
	case strings.HasSuffix(name, "/nscd/socket"): // glibc tries it before every look-up of a user
		return destination{}, unix.ENOENT
	case !zone.Open():
		return destination{}, c.deny(denial, unix.ENOENT)
	case !n.exists():
		return destination{}, n.err
	}
	// As for a socket that is left over from an earlier run, which is what it mostly is.
	return destination{}, c.deny(denial, unix.ECONNREFUSED)
}

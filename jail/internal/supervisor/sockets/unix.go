package sockets

import (
	"bytes"
	"hash/fnv"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
	"marex/jail/internal/supervisor/notify"
)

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

// abstract gives an abstract name a prefix that is the jail's alone, where no network namespace keeps it from the host's.
func (t *Table) abstract(name string) address {
	prefix := "\x00marex-" + strconv.FormatUint(uint64(t.Jail)>>32, 36) + "/"
	if t.Namespaces || strings.HasPrefix(name, prefix) {
		return unixAddress(name)
	}
	if name = name[1:]; len(prefix)+len(name) > len(unix.RawSockaddrUnix{}.Path) {
		hash := fnv.New64a()
		hash.Write([]byte(name))
		name = strconv.FormatUint(hash.Sum64(), 36)
	}
	return unixAddress(prefix + name)
}

func (rt *Router) bindUnix(r *notify.Request, s socket, a address) error {
	name, err := unixName(a)
	if err != nil {
		return err
	}
	switch {
	case name == "":
		return rt.Table.autobind(s, a)
	case name[0] == 0:
		return s.call(unix.SYS_BIND, rt.Table.abstract(name))
	}
	return rt.Files.BindSocket(r, name, s.fd, func(path string) error {
		// Programs read the name back, so bind a relative one as it is, if it follows no symlink.
		// Only this step uses the warden's working directory, and the change lock is held.
		if dir, ok := strings.CutSuffix(path, "/"+filepath.Clean(name)); ok && !strings.Contains(name, "..") && unix.Chdir(dir) == nil {
			defer func() { _ = unix.Chdir("/") }()
			path = name
		}
		return s.call(unix.SYS_BIND, unixAddress(path))
	})
}

// autobind lets the kernel pick a name. It is random, so it needs no prefix to keep it from those that the host's programs use.
func (t *Table) autobind(s socket, unnamed address) error {
	if err := s.call(unix.SYS_BIND, unnamed[:2]); err != nil || t.Namespaces {
		return err
	}
	name, err := unix.Getsockname(s.fd)
	if bound, ok := name.(*unix.SockaddrUnix); ok && strings.HasPrefix(bound.Name, "@") {
		t.mutex.Lock()
		defer t.mutex.Unlock()
		t.autobound[bound.Name[1:]] = s.inode
	}
	return err
}

// isAutobound reports whether the socket that [Table.autobind] gave the abstract name still has it.
func (t *Table) isAutobound(name string) bool {
	t.mutex.Lock()
	inode, ok := t.autobound[name[1:]]
	t.mutex.Unlock()
	if !ok {
		return false
	}
	all, _ := os.ReadFile("/proc/self/net/unix")
	return bytes.Contains(all, []byte(" "+strconv.FormatUint(inode, 10)+" @"+name[1:]+"\n"))
}

// routeUnix leads only to sockets that the jail bound.
func (rt *Router) routeUnix(r *notify.Request, a address) (destination, error) {
	name, err := unixName(a)
	switch {
	case err != nil || name == "":
		return destination{}, unix.EINVAL
	case name[0] == 0 && rt.Table.isAutobound(name):
		return destination{address: unixAddress(name)}, nil
	case name[0] == 0:
		return destination{address: rt.Table.abstract(name)}, nil
	}
	handle, err := rt.Files.FindSocket(r, name)
	return destination{address: unixAddress(nolink.Descriptor(handle))}, err
}

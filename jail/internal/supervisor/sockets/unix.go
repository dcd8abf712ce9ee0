package sockets

import (
	"bytes"
	"hash/fnv"
	"math/rand/v2"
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
	prefix := "\x00marex-" + strconv.FormatUint(uint64(t.jail)>>32, 36) + "/"
	if t.namespaces || strings.HasPrefix(name, prefix) {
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
	if name == "" { // the kernel would pick an abstract name
		name = "\x00" + strconv.FormatUint(rand.Uint64(), 36)
	}
	if name[0] == 0 {
		return s.call(unix.SYS_BIND, rt.Table.abstract(name))
	}
	return rt.Files.BindSocket(r, name, s.fd, func(path string) error { return s.call(unix.SYS_BIND, unixAddress(path)) })
}

// routeUnix leads only to sockets that the jail bound.
func (rt *Router) routeUnix(r *notify.Request, a address) (destination, error) {
	name, err := unixName(a)
	switch {
	case err != nil || name == "":
		return destination{}, unix.EINVAL
	case name[0] == 0:
		return destination{address: rt.Table.abstract(name)}, nil
	}
	handle, err := rt.Files.FindSocket(r, name)
	return destination{address: unixAddress(nolink.Descriptor(handle))}, err
}

package supervisor

import (
	"errors"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

const (
	maxLinks      = 40
	deletedSuffix = " (deleted)"
)

// A node is where a caller's path leads. Its path has no link in it, and is
// only ever opened with links forbidden, so the check and the act agree.
type node struct {
	path string
	stat unix.Stat_t
	// err is why there is nothing at path. It is told only after the policy has been applied.
	err error
	// creatable is set if only the last name may be missing.
	creatable bool
	// last is the final name as the caller wrote it, and slash is set if a slash followed.
	last  string
	slash bool
	// folder, if positive, is a handle on the folder that holds it.
	folder int
	// removing is set if the call only takes the name away.
	removing bool
	// linkTo is set if the call makes a new symbolic link here.
	linkTo string

	// For a node that was reached through one of the caller's descriptors:
	// link is its entry in /proc, and object a handle on what it led to.
	// An anonymous object has no name in the jail.
	link      string
	object    int
	anonymous bool
	// newest is set if the object is the command's newest file.
	newest bool
}

func (n *node) exists() bool        { return n.err == nil }
func (n *node) is(kind uint32) bool { return n.exists() && n.stat.Mode&unix.S_IFMT == kind }
func (n *node) isDots() bool        { return n.last == "." || n.last == ".." || n.last == "" }

func (n *node) close() {
	if n == nil {
		return
	}
	if n.link != "" {
		unix.Close(n.object)
	}
	if n.folder > 0 {
		unix.Close(n.folder)
		n.folder = 0
	}
}

func (n *node) access(write bool) guard.Access {
	a := guard.Access{Path: n.path, Write: write}
	if n.exists() {
		a.Stat = &n.stat
	}
	return a
}

// A location is a path as the *at calls take it.
type location struct {
	dir     int
	address uint64
}

func (r *request) at(dir, path int) location { return location{r.int(dir), r.args[path]} }
func (r *request) here(path int) location    { return location{unix.AT_FDCWD, r.args[path]} }

// Further flags of resolve.
const (
	// withFolder says that the folder will be needed too.
	withFolder = 1 << 29
	// nameOnly asks for the last name itself, even before a slash.
	nameOnly = 1<<30 | withFolder | unix.AT_SYMLINK_NOFOLLOW
)

// resolve reads a path argument and follows it. It honours AT_SYMLINK_NOFOLLOW
// and AT_EMPTY_PATH. The caller holds the jail's names, and closes the node.
func (c *Call) resolve(r *request, at location, flags int) (*node, error) {
	path, err := c.readText(r, at.address)
	if err != nil {
		return nil, err
	}
	return c.resolveText(r, at.dir, path, flags)
}

func (c *Call) resolveText(r *request, dir int, path string, flags int) (n *node, err error) {
	c.newest.path = ""
	if path == "" {
		if flags&unix.AT_EMPTY_PATH == 0 {
			return nil, unix.ENOENT
		}
		if dir != unix.AT_FDCWD {
			return c.resolveDescriptor(r, dir)
		}
		path = "."
	}
	base := "/"
	if path[0] != '/' {
		if base, err = c.baseFolder(r, dir); err != nil {
			return nil, err
		}
	}
	if !c.waits(r) {
		return nil, unix.ESRCH
	}
	trimmed := strings.TrimRight(path, "/")
	last, slash := trimmed[strings.LastIndexByte(trimmed, '/')+1:], trimmed != path
	wantsFolder := last == "." || slash && flags&nameOnly != nameOnly
	follow := flags&unix.AT_SYMLINK_NOFOLLOW == 0 || wantsFolder

	// Most paths have no link in them, and take one look.
	if !strings.Contains(path, "..") {
		n = &node{path: join(base, path)}
		if flags&withFolder != 0 && n.path != "/" {
			n.err = n.inParent(func(dir int, name string) error { return unix.Fstatat(dir, name, &n.stat, unix.AT_SYMLINK_NOFOLLOW) })
		} else {
			n.err = nolink.Stat(n.path, &n.stat)
		}
		n.creatable = errors.Is(n.err, unix.ENOENT)
	}
	if n == nil || errors.Is(n.err, unix.ELOOP) || follow && n.is(unix.S_IFLNK) {
		n.close()
		if n, err = c.walk(r, base, trimmed, follow); err != nil {
			return nil, err
		}
	}
	n.last, n.slash = last, slash
	if wantsFolder && n.exists() && !n.is(unix.S_IFDIR) {
		n.err = unix.ENOTDIR
	}
	n.creatable = n.creatable && !n.isDots()
	return n, nil
}

func join(base, path string) string {
	if path[0] != '/' {
		path = nolink.Join(base, path)
	}
	return filepath.Clean(path)
}

// baseFolder returns the path of the caller's working folder, or of its descriptor.
func (c *Call) baseFolder(r *request, dir int) (base string, err error) {
	err = c.proc.onLink(r.tid(), dir, func(folder int, link string) (err error) {
		if base, err = readlinkAt(folder, link); strings.HasSuffix(base, deletedSuffix) {
			if stat := new(unix.Stat_t); unix.Fstatat(folder, link, stat, 0) != nil || stat.Nlink == 0 {
				base = ""
			}
		}
		return err
	})
	switch {
	case errors.Is(err, unix.ENOENT):
		return "", unix.EBADF
	case err != nil:
		return "", err
	case base == "":
		return "", unix.ENOENT
	case base[0] != '/':
		return "", unix.ENOTDIR
	}
	return base, nil
}

// walk follows a path name by name, as the kernel would for the caller.
func (c *Call) walk(r *request, current, rest string, follow bool) (*node, error) {
	n := new(node)
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		switch {
		case name == "" || name == ".":
			continue
		case name == "..":
			current, _ = nolink.Split(current)
			continue
		case current == "/proc" && name == "self":
			name = strconv.Itoa(r.process())
		case current == "/proc" && name == "thread-self":
			name = strconv.Itoa(r.process()) + "/task/" + strconv.Itoa(r.tid())
		}
		n.path = nolink.Join(current, name)
		if n.err = unix.Lstat(n.path, &n.stat); rest != "" && n.exists() && !n.is(unix.S_IFDIR) && !n.is(unix.S_IFLNK) {
			n.err = unix.ENOTDIR
		}
		if !n.exists() {
			n.creatable = errors.Is(n.err, unix.ENOENT) && !strings.Contains("/"+rest+"/", "/../")
			n.path = filepath.Join(n.path, rest)
			return n, nil
		}
		if !n.is(unix.S_IFLNK) || rest == "" && !follow {
			if current = n.path; rest == "" {
				return n, nil
			}
			continue
		}

		if links++; links > maxLinks {
			n.err = unix.ELOOP
			return n, nil
		}
		// A hidden name hides what it leads to, and another process's links are its own.
		zone := c.Rules.Zone(n.path)
		if zone.Kind == guard.KindProject || nolink.Within(n.path, "/proc") {
			if err := c.check(zone, n, false); err != nil {
				return nil, err
			}
		}
		if rest == "" && strings.HasPrefix(current, "/proc/") && strings.HasSuffix(current, "/fd") {
			return openLink(n.path)
		}
		target, err := readlink(n.path)
		if err != nil {
			return nil, err
		}
		if target[0] == '/' {
			current = "/"
		}
		rest = strings.TrimRight(target+"/"+rest, "/")
	}
	n.path = current
	n.err = unix.Lstat(current, &n.stat)
	return n, nil
}

// resolveDescriptor returns the node behind one of the caller's descriptors.
func (c *Call) resolveDescriptor(r *request, fd int) (*node, error) {
	n := &node{link: descriptorPath(r.tid(), fd), last: "fd"}
	if fd < 0 || c.proc.onLink(r.tid(), fd, n.openObject) != nil {
		return nil, unix.EBADF
	}
	// A program that has just made a file goes on to set its times, owner and mode.
	if newest := &c.newest; newest.path != "" && newest.id == (fileID{n.stat.Dev, n.stat.Ino}) {
		n.path, n.newest = newest.path, true
		return n, nil
	}
	if !c.waits(r) {
		n.close()
		return nil, unix.ESRCH
	}
	return n.named()
}

// newestFile is the ordinary file that the command has made since its last open or change of a name.
type newestFile struct {
	id   fileID
	path string
}

func openLink(link string) (*node, error) {
	n := &node{link: link, last: "fd"}
	if err := n.openObject(unix.AT_FDCWD, link); err != nil {
		return nil, err
	}
	return n.named()
}

// openObject takes a handle first, and all else is asked of that: the caller
// can put another file under the same number at any moment.
func (n *node) openObject(dir int, link string) (err error) {
	if n.object, err = unix.Openat(dir, link, unix.O_PATH|unix.O_CLOEXEC, 0); err != nil {
		return err
	}
	if err = unix.Fstat(n.object, &n.stat); err != nil {
		unix.Close(n.object)
	}
	return err
}

// named finds the name of the node's object, or closes the node.
func (n *node) named() (_ *node, err error) {
	if n.path, err = readlink(nolink.Descriptor(n.object)); err != nil {
		n.close()
		return nil, err
	}
	n.anonymous = !n.isAtPath()
	return n, nil
}

func (n *node) isAtPath() bool {
	var named unix.Stat_t
	return n.path[0] == '/' && nolink.Stat(n.path, &named) == nil && named.Dev == n.stat.Dev && named.Ino == n.stat.Ino
}

// heldFor reports whether the caller's descriptor already has the access mode.
func (n *node) heldFor(mode int) bool {
	// One read of fdinfo describes one file, so comparing it with ours defeats a swap.
	dir, number := nolink.Split(n.link)
	theirs := readProc(dir + "info/" + number)
	ours := readProc("/proc/self/fdinfo/" + strconv.Itoa(n.object))
	for _, field := range []string{"mnt_id", "ino"} {
		want, _ := ours.number(field, 10)
		if got, ok := theirs.number(field, 10); !ok || got != want {
			return false
		}
	}
	flags, ok := theirs.number("flags", 8)
	held := int(flags & unix.O_ACCMODE)
	return ok && flags&unix.O_PATH == 0 && (held == mode || held == unix.O_RDWR)
}

// wayError returns why the node's folder cannot be reached, which the kernel reports before all else.
func (n *node) wayError() error {
	switch {
	case n.exists():
		return nil
	case !n.creatable:
		return n.err
	}
	return n.inParent(func(int, string) error { return nil })
}

// inParent runs an *at call on the node's name in its folder, which stays open until the node is closed.
func (n *node) inParent(act func(dir int, name string) error) error {
	folder, name := nolink.Split(n.path)
	if n.folder == 0 {
		dir, err := unix.Openat2(unix.AT_FDCWD, folder, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if err != nil {
			return err
		}
		n.folder = dir
	}
	return act(n.folder, name)
}

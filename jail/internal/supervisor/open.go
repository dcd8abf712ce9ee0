package supervisor

import (
	"cmp"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/journal"
)

// openFlags is what open(2) heeds. It ignores other bits, which openat2 would reject.
const openFlags = unix.O_ACCMODE | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_APPEND | unix.O_NONBLOCK |
	unix.O_SYNC | unix.O_DSYNC | unix.O_DIRECT | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_NOATIME | unix.O_TMPFILE

func (c *Call) open(r *request, at location, flags int, mode uint64) answer {
	cloexec := flags&unix.O_CLOEXEC != 0
	flags &= openFlags
	writes := flags&(unix.O_ACCMODE|unix.O_TRUNC) != 0
	if writes || flags&unix.O_CREAT != 0 {
		c.Jail.names.Lock()
		defer c.Jail.names.Unlock()
	} else {
		c.Jail.names.RLock()
		defer c.Jail.names.RUnlock()
	}
	exclusive := flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0
	how := 0
	if exclusive || flags&unix.O_NOFOLLOW != 0 {
		how = unix.AT_SYMLINK_NOFOLLOW
	}
	path, err := c.readText(r, at.address)
	if err != nil {
		return result(err)
	}
	if flags&unix.O_CREAT != 0 {
		if how |= withFolder; strings.HasSuffix(path, "/") {
			how = nameOnly
		}
	}
	n, err := c.resolveText(r, at.dir, path, how)
	if err != nil {
		return result(err)
	}
	defer n.close()

	var fd int
	switch zone := c.Rules.ZoneFor(n.path); {
	case flags&unix.O_TMPFILE == unix.O_TMPFILE:
		fd, err = c.openUnnamed(r, zone, n, flags, mode)
	case how == nameOnly:
		err = cmp.Or(n.wayError(), error(unix.EISDIR))
	case flags&unix.O_CREAT != 0 && !n.exists():
		fd, err = c.create(r, n, flags, mode)
	case n.link != "" && !exclusive && (n.anonymous || c.judge(zone, n, writes) != nil):
		return c.reopen(r, n, flags, cloexec)
	case zone.Kind == guard.KindDevice && !exclusive || n.is(unix.S_IFIFO) && !exclusive:
		return c.openSpecial(r, zone, n, flags, cloexec)
	case writes || exclusive:
		fd, err = c.openToChange(n, flags)
	default:
		fd, err = c.openToRead(r, zone, n, flags)
	}
	return file(fd, cloexec, err)
}

// openExisting never waits, even if the host has just put a FIFO at the path.
func openExisting(n *node, flags int) (int, error) {
	switch {
	case !n.exists():
		return -1, n.err
	case flags&unix.O_CREAT != 0 && n.is(unix.S_IFDIR):
		return -1, unix.EISDIR
	}
	flags &^= unix.O_CREAT
	fd, err := nolink.Open(n.path, flags|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err == nil && flags&unix.O_NONBLOCK == 0 {
		if _, err = unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags); err != nil {
			unix.Close(fd)
		}
	}
	return fd, err
}

func (c *Call) openToRead(r *request, zone guard.Zone, n *node, flags int) (int, error) {
	if denial := c.judge(zone, n, false); denial != nil {
		err := c.refuse(zone, denial)
		switch {
		case !n.is(unix.S_IFDIR):
		case zone.Kind == guard.KindProject || zone.Kind == guard.KindSealed && nolink.Within(n.path, c.Rules.Workspace):
			// A hidden folder lists as empty, so that find, tar and cp -r get through the workspace.
			return nolink.Open(c.Jail.Empty, unix.O_RDONLY|unix.O_DIRECTORY, 0)
		case c.Jail.Namespaces && zone.Kind == guard.KindShut && c.Rules.Above(n.path) && !c.ShowsHost:
			// Some runtimes open each folder above their own. Here those hold only the way down.
			return openExisting(n, flags)
		}
		return -1, err
	}
	fd, err := openExisting(n, flags)
	if err != nil || !n.is(unix.S_IFREG) {
		return fd, err
	}
	shown, differs := c.Rules.Redacted(n.path)
	if !differs && strings.HasSuffix(n.path, "/index") && runsGit(r) { // only git needs the marks, and they guard nothing
		shown, differs = c.Rules.MarkedIndex(n.path)
	}
	if !differs {
		return fd, nil
	}
	unix.Close(fd)
	memory, err := memoryFile(shown, n.stat.Mode)
	if err != nil {
		return -1, err
	}
	defer unix.Close(memory)
	if err := unix.UtimesNano(nolink.Descriptor(memory), []unix.Timespec{n.stat.Atim, n.stat.Mtim}); err != nil {
		return -1, err
	}
	return unix.Open(nolink.Descriptor(memory), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

func runsGit(r *request) bool {
	program, _ := readlink(procPath(r.tid(), "exe"))
	_, name := nolink.Split("/" + program)
	return strings.HasPrefix(name, "git") || strings.HasPrefix(name, ".git") // Nix wraps it as .git-wrapped
}

func (c *Call) openToChange(n *node, flags int) (int, error) {
	t, err := c.permitChange(n)
	switch {
	case err != nil:
		return -1, err
	case !n.exists():
		return -1, n.err
	case flags&unix.O_CREAT != 0 && flags&unix.O_EXCL != 0:
		return -1, unix.EEXIST
	case !n.is(unix.S_IFREG):
		return openExisting(n, flags)
	case t.role.Kind == guard.Config:
		return -1, c.denyGit(n.path, errors.New("use git config to change it"))
	case t.role.Vetted():
		return c.openDraft(t, flags, n.stat.Mode)
	case t.role.Kind != guard.Ordinary:
		return -1, c.denyGit(n.path, errControlFile)
	case c.holdsCredentials(t):
		return -1, c.denyGit(n.path, errCredentials)
	}
	if err := c.keep(t.zone, journal.Change{Op: journal.OpWrite, Path: n.path}); err != nil {
		return -1, err
	}
	return openExisting(n, flags)
}

func (c *Call) create(r *request, n *node, flags int, mode uint64) (int, error) {
	t, err := c.permitCreation(n, unix.S_IFREG)
	if err != nil {
		return -1, err
	}
	permissions := c.creationMode(r, mode)
	// O_EXCL, so that a file which the host has just made is not taken for the command's own.
	var fd int
	err = n.inParent(func(dir int, name string) (err error) {
		fd, err = nolink.OpenAt(dir, name, flags|unix.O_EXCL|unix.O_NOCTTY, permissions)
		return err
	})
	if err != nil {
		return -1, err
	}
	c.created(t)
	if t.role.Vetted() {
		unix.Close(fd)
		return c.openDraft(t, flags, permissions)
	}
	if unix.Fstat(fd, &n.stat) == nil {
		c.newest = newestFile{fileID{n.stat.Dev, n.stat.Ino}, n.path}
	}
	return fd, nil
}

// openUnnamed serves O_TMPFILE. The file changes nothing until it is linked.
func (c *Call) openUnnamed(r *request, zone guard.Zone, n *node, flags int, mode uint64) (int, error) {
	sharedRoot := zone.Kind == guard.KindShared && n.path == zone.Path
	if !sharedRoot && !c.Rules.LeadsToWrite(n.path) {
		if err := c.check(zone, n, true); err != nil {
			return -1, err
		}
	}
	if !n.exists() {
		return -1, n.err
	}
	return nolink.Open(n.path, flags, c.creationMode(r, mode))
}

// reopen serves /dev/stdout, /dev/fd/N and their kin where the object is not
// within the policy. The caller gets no more access than it already has.
func (c *Call) reopen(r *request, n *node, flags int, cloexec bool) answer {
	mode := flags & unix.O_ACCMODE
	pipe := n.is(unix.S_IFIFO) && n.path[0] != '/'
	if !pipe && (n.is(unix.S_IFDIR) || flags&unix.O_TRUNC != 0 && mode == unix.O_RDONLY || !n.heldFor(mode)) {
		return result(c.deny(&guard.Denial{Rule: guard.Outside, Target: n.path, Write: mode != unix.O_RDONLY}, unix.EACCES))
	}
	object, err := unix.FcntlInt(uintptr(n.object), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return result(err)
	}
	return c.openWaiting(r, object, flags, cloexec)
}

// openSpecial opens a device or a FIFO, which has no content to keep.
func (c *Call) openSpecial(r *request, zone guard.Zone, n *node, flags int, cloexec bool) answer {
	if err := c.check(zone, n, flags&unix.O_ACCMODE != unix.O_RDONLY); err != nil {
		return result(err)
	}
	if zone.Kind == guard.KindDevice {
		fd, err := c.Jail.terminals.open(r.tid(), n, flags)
		return file(fd, cloexec, err)
	}
	object, err := nolink.Open(n.path, unix.O_PATH, 0)
	if err != nil {
		return result(err)
	}
	if stat := new(unix.Stat_t); unix.Fstat(object, stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFIFO {
		unix.Close(object)
		return result(unix.ENOENT)
	}
	return c.openWaiting(r, object, flags, cloexec)
}

func (c *Call) truncate(r *request) answer {
	return c.changing(r, r.here(0), 0, func(n *node) error {
		if n.exists() && !n.is(unix.S_IFDIR) && (!n.is(unix.S_IFREG) || n.anonymous) {
			return unix.EINVAL
		}
		fd, err := c.openToChange(n, unix.O_WRONLY)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		return unix.Ftruncate(fd, int64(r.args[1]))
	})
}

// execute explains a refusal, and stops a plain attempt to run a file that is
// hidden or in the host's /tmp. The kernel reads the path again, so only
// Landlock's limit on what can be executed is binding.
func (c *Call) execute(r *request, at location, flags int) answer {
	c.Jail.names.RLock()
	defer c.Jail.names.RUnlock()
	n, err := c.resolve(r, at, flags&(unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW))
	if err != nil {
		return result(err)
	}
	defer n.close()
	if !n.anonymous {
		if err := c.check(c.Rules.Zone(n.path), n, false); err != nil {
			return result(err)
		}
	}
	return proceed
}

// memoryFile returns a file in memory with the content and the permissions.
func memoryFile(content []byte, mode uint32) (int, error) {
	fd, err := unix.MemfdCreate("marex", unix.MFD_CLOEXEC)
	if err != nil {
		return -1, err
	}
	if err = writeAll(fd, content); err == nil {
		err = unix.Fchmod(fd, mode&0o666|0o600)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

func writeAll(fd int, content []byte) error {
	for len(content) > 0 {
		n, err := unix.Write(fd, content)
		if err != nil {
			return err
		}
		content = content[n:]
	}
	return nil
}

package supervisor

import (
	"errors"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/journal"
)

// changing resolves a path and runs the change on it, with the jail's names held.
func (c *Call) changing(r *request, at location, flags int, change func(*node) error) answer {
	c.Jail.names.Lock()
	defer c.Jail.names.Unlock()
	n, err := c.resolve(r, at, flags)
	if err != nil {
		return result(err)
	}
	defer n.close()
	return result(change(n))
}

// permitCreation clears the way for a new file of the given type, and journals it.
func (c *Call) permitCreation(n *node, kind uint32) (t target, err error) {
	if zone := c.Rules.ZoneFor(n.path); kind == unix.S_IFDIR && zone.Kind != guard.KindProject && c.Rules.LeadsToWrite(n.path) {
		t = target{node: n, zone: guard.Zone{Path: n.path, Kind: guard.KindProject, Write: true}, onTheWay: true}
	} else if t, err = c.permitChange(n); err != nil {
		return t, err
	}
	switch {
	case n.exists():
		return t, unix.EEXIST
	case !n.creatable:
		return t, n.err
	case n.slash && kind != unix.S_IFDIR:
		return t, n.err
	}
	if err := c.permitArrival(t, kind); err != nil {
		return t, err
	}
	return t, c.keep(t.zone, journal.Change{Op: journal.OpCreate, Path: n.path})
}

// permitArrival judges a file of the given type that is about to get the
// target's name. The caller still has to vet the content of a control file.
func (c *Call) permitArrival(t target, kind uint32) error {
	if kind == unix.S_IFLNK && (t.hiddenName || c.Rules.Above(t.path)) {
		return c.deny(&guard.Denial{Rule: guard.Hidden, Target: t.path, Write: true, Detail: "a link here would lead past the jail's rules"}, unix.EACCES)
	}
	if t.zone.Kind == guard.KindShared && c.Jail.marked(t.path) { // it was approved then, and is not guarded now
		return c.denyGit(t.path, errMarked)
	}
	if !t.zone.Guarded() || c.Rules.Revealed(t.path, true) {
		return nil
	}
	fits := t.role.Kind == guard.Ordinary || t.role.Kind != guard.Forbidden && kind == unix.S_IFDIR || t.role.Vetted() && kind == unix.S_IFREG
	if !fits {
		return c.denyGit(t.path, errControlFile)
	}
	if kind != unix.S_IFDIR && c.Jail.barred(t.path, kind == unix.S_IFLNK) {
		return c.denyGit(t.path, errMarked)
	}
	completes := guard.Completes(t.path)
	if kind == unix.S_IFLNK && !guard.IsLinkProbe(t.path, t.linkTo) {
		if _, inside := guard.InsideGitDir(t.zone, t.path); inside || completes {
			return c.denyGit(t.path, errors.New("a link in a git directory can redirect git"))
		}
	}
	if completes {
		return c.adopt(t)
	}
	return nil
}

func (c *Call) makeName(r *request, at location, kind uint32, act func(dir int, name string) error) answer {
	return c.changing(r, at, nameOnly, func(n *node) error { return c.makeNode(n, kind, act) })
}

func (c *Call) makeNode(n *node, kind uint32, act func(dir int, name string) error) error {
	// "mkdir -p" expects this of every folder on its way, inside the policy or not.
	if n.exists() && (n.is(unix.S_IFDIR) || c.judge(c.Rules.Zone(n.path), n, false) == nil) {
		return unix.EEXIST
	}
	t, err := c.permitCreation(n, kind)
	if err == nil {
		err = n.inParent(act)
	}
	if err == nil {
		c.created(t)
	}
	return err
}

func (c *Call) mkdir(r *request, at location, mode uint64) answer {
	return c.makeName(r, at, unix.S_IFDIR, func(dir int, name string) error {
		return unix.Mkdirat(dir, name, c.creationMode(r, mode))
	})
}

func (c *Call) mknod(r *request, at location, mode uint64) answer {
	kind := uint32(mode) & unix.S_IFMT
	if kind == 0 {
		kind = unix.S_IFREG
	}
	if kind != unix.S_IFREG && kind != unix.S_IFIFO && kind != unix.S_IFSOCK {
		return result(unix.EPERM)
	}
	return c.makeName(r, at, kind, func(dir int, name string) error {
		return unix.Mknodat(dir, name, kind|c.creationMode(r, mode), 0)
	})
}

func (c *Call) symlink(r *request, targetAddress uint64, at location) answer {
	content, err := c.readText(r, targetAddress)
	if err != nil {
		return result(err)
	}
	return c.changing(r, at, nameOnly, func(n *node) error {
		n.linkTo = content
		return c.makeNode(n, unix.S_IFLNK, func(dir int, name string) error { return unix.Symlinkat(content, dir, name) })
	})
}

// unlink removes a file or a folder. Removing git's own files arms nothing.
func (c *Call) unlink(r *request, at location, flags int) answer {
	if flags&^unix.AT_REMOVEDIR != 0 {
		return result(unix.EINVAL)
	}
	return c.changing(r, at, nameOnly, func(n *node) error {
		if zone := c.Rules.ZoneFor(n.path); !n.exists() && c.judge(zone, n, false) == nil {
			return n.err // "rm -f" of nothing is no change
		}
		n.removing = true
		t, err := c.permitChange(n)
		switch {
		case err != nil:
			return err
		case !n.exists():
			return n.err
		case n.is(unix.S_IFDIR) && flags == 0:
			return unix.EISDIR
		case !n.is(unix.S_IFDIR) && (flags != 0 || n.slash):
			return unix.ENOTDIR
		case n.isDots():
			return unix.EINVAL
		case t.role.Kind == guard.Forbidden && t.role.GitDir == "":
			return c.denyGit(n.path, errors.New("git's config depends on it, and it could not be put back"))
		case c.pinned(t):
			return unix.EBUSY
		}
		if err := c.markDismantled(t); err != nil {
			return err
		}
		if err := c.keep(t.zone, journal.Change{Op: journal.OpRemove, Path: n.path}); err != nil {
			return err
		}
		err = n.inParent(func(dir int, name string) error { return unix.Unlinkat(dir, name, flags) })
		if err == nil {
			c.removed(n.path)
		}
		return err
	})
}

// pinned reports whether the target is a folder that another zone, of this
// command or another, is mounted on or beneath.
func (c *Call) pinned(t target) bool {
	if t.zone.Kind != guard.KindTemp || !t.is(unix.S_IFDIR) {
		return false
	}
	return t.path == t.zone.Path || c.Jail.mounted[guard.TempTop(t.path)] != unmounted
}

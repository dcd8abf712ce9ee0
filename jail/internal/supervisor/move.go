package supervisor

import (
	"cmp"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/journal"
)

// sameRules reports whether a file keeps its rules when it moves between the
// zones. Where it would not, EXDEV makes programs copy it, which is checked.
func sameRules(a, b guard.Zone) bool { return a.Kind == b.Kind || !a.Guarded() && !b.Guarded() }

// changingTwo is changing for a call with a source and a destination.
func (c *Call) changingTwo(r *request, from, to location, fromFlags int, change func(from, to *node) error) answer {
	return c.changing(r, from, fromFlags, func(source *node) error {
		destination, err := c.resolve(r, to, nameOnly)
		if err != nil {
			return err
		}
		defer destination.close()
		return change(source, destination)
	})
}

// betweenParents runs an *at call on two names. Landlock ABI 1 refuses every
// move between folders, so there it runs outside the command's domain.
func (c *Call) betweenParents(from, to *node, act func(fromDir int, fromName string, toDir int, toName string) error) error {
	return to.inParent(func(toDir int, toName string) error {
		move := func(fromDir int, fromName string) (err error) {
			if c.Jail.ABI > 1 {
				return act(fromDir, fromName, toDir, toName)
			}
			unconfined(func() { err = act(fromDir, fromName, toDir, toName) })
			return err
		}
		if from.link != "" {
			return move(unix.AT_FDCWD, nolink.Descriptor(from.object))
		}
		return from.inParent(move)
	})
}

func (c *Call) rename(r *request, from, to location, flags uint) answer {
	if flags != 0 && flags != unix.RENAME_NOREPLACE && flags != unix.RENAME_EXCHANGE {
		return result(unix.EINVAL)
	}
	return c.changingTwo(r, from, to, nameOnly, func(source, destination *node) error {
		from, err := c.permitChange(source)
		if err != nil {
			return err
		}
		to, err := c.permitChange(destination)
		if err != nil {
			return err
		}
		if err := renameError(from, to, flags); err != nil || from.path == to.path {
			return err
		}
		if from.zone.Guarded() && c.Jail.shared.holds(from.path) != c.Jail.shared.holds(to.path) {
			return unix.EXDEV // the jail's own temp files were not guarded before they were approved
		}
		change := journal.Change{Op: journal.OpRename, Path: from.path, Dest: to.path}
		if err := c.permitMove(from, to); err != nil {
			return err
		}
		if flags == unix.RENAME_EXCHANGE {
			if from.role.Vetted() || to.role.Vetted() {
				return c.denyGit(to.path, errControlFile)
			}
			if err := c.permitMove(to, from); err != nil {
				return err
			}
			if err := c.permitMove(from, to); err != nil { // against what the way back has just marked
				return err
			}
			change.Op = journal.OpSwap
		}
		if to.role.Vetted() {
			return c.installFrom(from, to, change)
		}
		if err := c.keep(to.zone, change); err != nil {
			return err
		}
		err = c.betweenParents(source, destination, func(fromDir int, fromName string, toDir int, toName string) error {
			return unix.Renameat2(fromDir, fromName, toDir, toName, flags)
		})
		if err != nil {
			return err
		}
		if c.removed(from.path); from.is(unix.S_IFDIR) && flags != unix.RENAME_EXCHANGE {
			c.moved(from.path, to.path)
		}
		if c.created(to); flags == unix.RENAME_EXCHANGE {
			c.created(from)
		}
		return nil
	})
}

// renameError returns the failures that are certain, before anything is journaled.
func renameError(from, to target, flags uint) error {
	if err := cmp.Or(from.wayError(), to.wayError()); err != nil {
		return err
	}
	// What a name with a slash after it must turn out to be.
	arriving, leaving := from.is(unix.S_IFDIR), from.is(unix.S_IFDIR)
	if flags == unix.RENAME_EXCHANGE {
		arriving = to.is(unix.S_IFDIR)
	}
	switch {
	case !sameRules(from.zone, to.zone):
		return unix.EXDEV
	case from.isDots() || to.isDots():
		return unix.EBUSY
	case !from.exists() || !to.exists() && flags == unix.RENAME_EXCHANGE:
		return unix.ENOENT
	case to.exists() && flags == unix.RENAME_NOREPLACE:
		return unix.EEXIST
	case to.slash && !arriving || from.slash && !leaving:
		return unix.ENOTDIR
	}
	return nil
}

// permitMove refuses a move that would unhide something, or arm git.
func (c *Call) permitMove(from, to target) error {
	if err := c.markDismantled(from); err != nil {
		return err
	}
	if !from.is(unix.S_IFDIR) {
		if err := c.permitNewName(from, to); err != nil {
			return err
		}
		return c.permitArrival(to, from.stat.Mode&unix.S_IFMT)
	}
	if c.Rules.Above(from.path) || c.Rules.Above(to.path) || c.pinned(from) || c.pinned(to) {
		return c.deny(&guard.Denial{Rule: guard.Hidden, Target: from.path, Write: true, Detail: "a protected path lies beneath it"}, unix.EACCES)
	}
	if !from.zone.Guarded() {
		return c.permitArrival(to, unix.S_IFDIR)
	}
	if err := c.Rules.VetFolderMove(from.path, to.path); err != nil {
		return c.denyGit(to.path, err)
	}
	if denial := c.Rules.HiddenBeneath(from.path, c.own); denial != nil {
		return c.deny(denial, unix.EACCES)
	}
	if err := c.markMove(from, to); err != nil {
		return c.denyGit(to.path, err)
	}
	return nil
}

// permitNewName judges giving a file that is not a folder another name.
func (c *Call) permitNewName(from, to target) error {
	switch {
	case from.role.Kind == guard.Forbidden || from.role.Kind == guard.Config || from.role.Kind == guard.Pointer:
		return c.denyGit(from.path, errControlFile)
	case c.holdsCredentials(from):
		return c.denyGit(from.path, errCredentials)
	case to.hiddenName && from.stat.Nlink > 1:
		return c.denySecondName(to)
	}
	return nil
}

// denySecondName refuses a second name for a hidden file: the user may put a secret in it later.
func (c *Call) denySecondName(t target) error {
	return c.deny(&guard.Denial{Rule: guard.Hidden, Target: t.path, Write: true, Detail: guard.DetailEnv}, unix.EACCES)
}

func (c *Call) link(r *request, from, to location, flags int) answer {
	if flags&^(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return result(unix.EINVAL)
	}
	how := flags & unix.AT_EMPTY_PATH
	if flags&unix.AT_SYMLINK_FOLLOW == 0 {
		how |= unix.AT_SYMLINK_NOFOLLOW
	}
	return c.changingTwo(r, from, to, how, func(source, destination *node) error {
		to, err := c.permitChange(destination)
		if err != nil {
			return err
		}
		if !source.anonymous {
			if err := c.check(c.Rules.ZoneFor(source.path), source, false); err != nil {
				return err
			}
		}
		switch err := cmp.Or(source.err, to.wayError()); {
		case err != nil:
			return err
		case to.exists():
			return unix.EEXIST
		case to.slash:
			return to.err
		case to.role.Kind != guard.Ordinary:
			return c.denyGit(to.path, errControlFile)
		}
		change := journal.Change{Op: journal.OpCreate, Path: to.path}
		// A file with no name at all can be linked only if it came from O_TMPFILE.
		if !source.anonymous || source.stat.Nlink > 0 {
			if err := c.permitLinkFrom(source, to); err != nil {
				return err
			}
			change = journal.Change{Op: journal.OpLink, Path: source.path, Dest: to.path}
		}
		if err := c.permitArrival(to, source.stat.Mode&unix.S_IFMT); err != nil {
			return err
		}
		if err := c.keep(to.zone, change); err != nil {
			return err
		}
		follow := 0
		if source.link != "" {
			follow = unix.AT_SYMLINK_FOLLOW
		}
		err = c.betweenParents(source, destination, func(fromDir int, fromName string, toDir int, toName string) error {
			return unix.Linkat(fromDir, fromName, toDir, toName, follow)
		})
		if err == nil {
			c.created(to)
		}
		return err
	})
}

// permitLinkFrom allows a hard link only to a file that the command could change anyway.
func (c *Call) permitLinkFrom(source *node, to target) error {
	switch zone := c.Rules.ZoneFor(source.path); {
	case source.anonymous || !zone.Write || !sameRules(zone, to.zone):
		return unix.EXDEV
	case source.is(unix.S_IFDIR):
		return unix.EPERM
	}
	from, err := c.permitChange(source)
	switch {
	case err != nil:
		return err
	case from.role.Kind != guard.Ordinary:
		return c.denyGit(from.path, errControlFile)
	case from.hiddenName:
		return c.denySecondName(from)
	case to.hiddenName:
		return c.denySecondName(to)
	}
	return c.permitNewName(from, to)
}

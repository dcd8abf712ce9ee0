package supervisor

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/journal"
)

// A command never holds one of git's control files open for writing. New content
// is vetted and then installed as a fresh copy, which no descriptor or link of
// the command's can reach.

const maxDrafts = 256

// vet returns what to install at the target in place of what is there.
func (c *Call) vet(t target, content []byte) ([]byte, error) {
	old, err := nolink.ReadFile(t.path, guard.MaxIndex)
	u := guard.Update{Path: t.path, Role: t.role, Content: content, Old: old, Own: c.own}
	if err == nil || errors.Is(err, unix.ENOENT) {
		u.Content, err = c.Rules.Vet(u)
	}
	if err == nil {
		err = c.markUpdate(t.zone, u)
	}
	if err != nil {
		return nil, c.denyGit(t.path, err)
	}
	return u.Content, nil
}

func sizeLimit(role guard.Role) int64 {
	if role.Kind == guard.Index {
		return guard.MaxIndex
	}
	return guard.MaxControlFile
}

// install replaces the file with one that has the content, and the mode and time of like.
// git compares the time of its index with those of the files in it.
func install(path string, content []byte, like *unix.Stat_t) error {
	n := &node{path: path}
	defer n.close()
	return n.inParent(func(dir int, name string) error {
		temp := name + "." + strconv.FormatUint(rand.Uint64(), 36) + guard.TempSuffix
		fd, err := unix.Openat(dir, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, like.Mode&0o777)
		if err != nil {
			return err
		}
		if err = writeAll(fd, content); err == nil {
			err = unix.UtimesNanoAt(dir, temp, []unix.Timespec{like.Atim, like.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
		}
		if err = errors.Join(err, unix.Close(fd)); err == nil {
			err = unix.Renameat(dir, temp, dir, name)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, temp, 0)
		}
		return err
	})
}

// installFrom carries out the rename of a lock file onto a control file.
func (c *Call) installFrom(from, to target, change journal.Change) error {
	content, err := nolink.ReadFile(from.path, sizeLimit(to.role))
	if err != nil {
		return c.denyGit(to.path, fmt.Errorf("its new content cannot be checked: %w", err))
	}
	if content, err = c.vet(to, content); err != nil {
		return err
	}
	if err := c.keep(to.zone, change); err != nil {
		return err
	}
	if err := install(to.path, content, &from.stat); err != nil {
		return err
	}
	c.removed(from.path)
	return from.inParent(func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
}

// adopt vets the folder that creating the target turns into a git directory.
func (c *Call) adopt(t target) error {
	dir, name := nolink.Split(t.path)
	if strings.EqualFold(name, "commondir") {
		return c.denyGit(t.path, errControlFile)
	}
	updates, err := c.Rules.Adopt(dir, c.own)
	if err != nil {
		return c.denyGit(t.path, fmt.Errorf("it would make a git directory of its folder: %w", err))
	}
	for _, u := range updates {
		if err := c.markUpdate(t.zone, u); err != nil {
			return c.denyGit(u.Path, err)
		}
		var like unix.Stat_t
		if err := nolink.Stat(u.Path, &like); err != nil {
			return err
		}
		if err := c.keep(t.zone, journal.Change{Op: journal.OpWrite, Path: u.Path}); err != nil {
			return err
		}
		if err := install(u.Path, u.Content, &like); err != nil {
			return err
		}
	}
	return nil
}

// A draft is a control file that is being written in place, as git does with
// the small ones. The command writes to memory, and the result is vetted once
// it has closed the file: at its next supervised call, or at its end.
type draft struct {
	target
	memory int
	// inode and mode are those of the file that the draft is to replace.
	inode uint64
	mode  uint32
}

// closedLock is a lock on the command's description of a draft. The kernel drops it on the last close.
func closedLock() *unix.Flock_t { return &unix.Flock_t{Type: unix.F_WRLCK, Start: 1 << 62, Len: 1} }

// openDraft starts a draft of the target, whose file exists by now.
func (c *Call) openDraft(t target, flags int, mode uint32) (int, error) {
	if len(c.drafts) >= maxDrafts {
		return -1, unix.EMFILE
	}
	var stat unix.Stat_t
	var content []byte
	err := nolink.Stat(t.path, &stat)
	if err == nil && t.exists() {
		err = c.keep(t.zone, journal.Change{Op: journal.OpWrite, Path: t.path})
	}
	if err == nil && t.exists() && flags&unix.O_TRUNC == 0 {
		content, err = nolink.ReadFile(t.path, sizeLimit(t.role))
	}
	if err != nil {
		return -1, err
	}
	memory, err := memoryFile(content, mode)
	if err != nil {
		return -1, err
	}
	fd, err := unix.Open(nolink.Descriptor(memory), unix.O_RDWR|flags&unix.O_APPEND|unix.O_CLOEXEC, 0)
	if err == nil {
		if err = unix.FcntlFlock(uintptr(fd), unix.F_OFD_SETLK, closedLock()); err != nil {
			unix.Close(fd)
		}
	}
	if err != nil {
		unix.Close(memory)
		return -1, err
	}
	t.node = &node{path: t.path, err: t.err} // without the handles, which are about to be closed
	c.drafts = append(c.drafts, &draft{t, memory, stat.Ino, mode})
	return fd, nil
}

func (c *Call) settleDrafts(all bool) {
	c.drafts = slices.DeleteFunc(c.drafts, func(d *draft) bool {
		lock := closedLock()
		if !all && (unix.FcntlFlock(uintptr(d.memory), unix.F_OFD_GETLK, lock) != nil || lock.Type != unix.F_UNLCK) {
			return false
		}
		c.Jail.Exclusively(func() { c.settle(d) })
		unix.Close(d.memory)
		return true
	})
}

func (c *Call) settle(d *draft) {
	var now, like unix.Stat_t
	if nolink.Stat(d.path, &now) != nil || now.Ino != d.inode || unix.Fstat(d.memory, &like) != nil {
		return // it has been removed or replaced meanwhile
	}
	like.Mode = d.mode
	content, err := nolink.ReadObject(d.memory, sizeLimit(d.role))
	if err == nil {
		if content, err = c.vet(d.target, content); err != nil {
			if !d.exists() { // the command made it, and leaves no empty one behind
				defer d.close()
				_ = d.inParent(func(dir int, name string) error { return unix.Unlinkat(dir, name, 0) })
			}
			return
		}
		err = install(d.path, content, &like)
	}
	if err != nil {
		_ = c.denyGit(d.path, fmt.Errorf("its new content could not be installed: %w", err))
	}
}

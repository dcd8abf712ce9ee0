package supervisor

import (
	"encoding/binary"
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/journal"
)

// Landlock does not govern modes, owners, times or extended attributes, so for
// these the supervisor is the only guard in landlock mode.

const maxAttribute = 64 << 10

// A subject is what a metadata call names: a path, or with byDescriptor the descriptor at.dir.
type subject struct {
	at           location
	flags        int
	byDescriptor bool
	// touch is set if the call only sets the times to now.
	touch bool
}

func (r *request) descriptor() subject {
	return subject{at: location{dir: r.int(0)}, byDescriptor: true}
}

// alter runs the change on a handle of the checked object.
func (c *Call) alter(r *request, s subject, change func(object int, n *node) error) answer {
	if s.flags&^(unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH) != 0 {
		return result(unix.EINVAL)
	}
	apply := func(n *node) error {
		if zone := c.Rules.Zone(n.path); s.touch && zone.Kind == guard.KindDevice && c.judge(zone, n, true) == nil {
			return n.err // scripts touch a log file that may be /dev/null; the host's device is left as it is
		}
		if err := c.permitAlteration(n); err != nil {
			return err
		}
		if n.link != "" {
			return change(n.object, n)
		}
		object, err := nolink.Open(n.path, unix.O_PATH, 0)
		if err != nil {
			return err
		}
		defer unix.Close(object)
		return change(object, n)
	}
	if !s.byDescriptor {
		return c.changing(r, s.at, s.flags, apply)
	}
	c.Jail.names.Lock()
	defer c.Jail.names.Unlock()
	n, err := c.resolveDescriptor(r, s.at.dir)
	if err != nil {
		return result(err)
	}
	defer n.close()
	return result(apply(n))
}

func (c *Call) permitAlteration(n *node) error {
	if n.newest { // its creation was permitted, and is in the journal
		return nil
	}
	if n.anonymous {
		// Pipes, sockets and files with no name left matter to nobody else. A file
		// that lost this name but has another is the command's if it may write it.
		if n.path[0] != '/' || n.stat.Nlink == 0 ||
			strings.HasSuffix(n.path, deletedSuffix) && n.is(unix.S_IFREG) && n.heldFor(unix.O_WRONLY) {
			return nil
		}
		return c.deny(&guard.Denial{Rule: guard.Outside, Target: n.path, Write: true}, unix.EPERM)
	}
	t, err := c.permitChange(n)
	switch {
	case err != nil:
		return err
	case !n.exists():
		return n.err
	case t.role.Kind == guard.Forbidden: // making a hook executable arms it
		return c.denyGit(n.path, errControlFile)
	}
	return c.keep(t.zone, journal.Change{Op: journal.OpMeta, Path: n.path})
}

func (c *Call) chmod(r *request, s subject, mode uint64) answer {
	return c.alter(r, s, func(object int, n *node) error {
		gained := uint32(mode) &^ n.stat.Mode
		switch {
		case n.is(unix.S_IFLNK):
			return unix.EOPNOTSUPP
		case gained&(unix.S_ISUID|unix.S_ISGID) != 0 && !n.is(unix.S_IFDIR) && !c.Rules.Revealed(n.path, true):
			return unix.EPERM // it would lend the user's identity beyond the jail
		}
		if unix.Fchmodat(object, "", uint32(mode)&0o7777, unix.AT_EMPTY_PATH) == nil { // since Linux 6.6
			return nil
		}
		return unix.Chmod(nolink.Descriptor(object), uint32(mode)&0o7777)
	})
}

func (c *Call) chown(r *request, s subject, user, group int) answer {
	return c.alter(r, s, func(object int, _ *node) error {
		err := unix.Fchownat(object, "", user, group, unix.AT_EMPTY_PATH)
		if errors.Is(err, unix.EINVAL) {
			return unix.EPERM // an id that the user namespace does not map is somebody else's
		}
		return err
	})
}

// How a call spells its two times: the size of a unit of the fraction in nanoseconds, or 0 for none.
const (
	wholeSeconds = 0
	microseconds = 1000
	nanoseconds  = 1
)

func (c *Call) setTimes(r *request, s subject, address uint64, unit int64) answer {
	times := []unix.Timespec{{Nsec: unix.UTIME_NOW}, {Nsec: unix.UTIME_NOW}}
	if address != 0 {
		size := 16
		if unit == wholeSeconds {
			size = 8
		}
		raw := make([]byte, 32)
		if err := r.read(address, raw[:2*size]); err != nil {
			return result(err)
		}
		for i := range times {
			times[i].Sec = int64(binary.NativeEndian.Uint64(raw[i*size:]))
			times[i].Nsec = int64(binary.NativeEndian.Uint64(raw[i*size+8:])) * unit
		}
	}
	s.touch = address == 0
	if s.at.address == 0 && s.at.dir != unix.AT_FDCWD { // futimens
		s.byDescriptor = true
	}
	return c.alter(r, s, func(object int, _ *node) error {
		return unix.UtimesNanoAt(object, "", times, unix.AT_EMPTY_PATH)
	})
}

func (c *Call) setAttribute(r *request, s subject) answer {
	name, err := c.readText(r, r.args[1])
	if err != nil {
		return result(err)
	}
	if r.args[3] > maxAttribute {
		return result(unix.E2BIG)
	}
	value := make([]byte, r.args[3])
	if err := r.read(r.args[2], value); err != nil {
		return result(err)
	}
	return c.alter(r, s, func(object int, _ *node) error {
		return unix.Setxattr(nolink.Descriptor(object), name, value, r.int(4))
	})
}

func (c *Call) removeAttribute(r *request, s subject) answer {
	name, err := c.readText(r, r.args[1])
	if err != nil {
		return result(err)
	}
	return c.alter(r, s, func(object int, _ *node) error { return unix.Removexattr(nolink.Descriptor(object), name) })
}

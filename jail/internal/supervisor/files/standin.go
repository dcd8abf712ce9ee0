package files

import (
	"cmp"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/internal/supervisor/notify"
)

// A standIn is what a reader gets in place of a regular file.
type standIn struct {
	// content is followed by zero bytes, up to size.
	content []byte
	size    int64
	// like is the real file.
	like unix.Stat_t
}

// openHidden serves a read of a hidden file, for which the guard has a stand-in.
func openHidden(op *operation, n *node, flags int, denial guard.Denial) (int, error) {
	switch {
	case flags&unix.O_DIRECTORY != 0:
		return -1, unix.ENOTDIR
	case gitIsCaller(op): // it would commit or stash the stand-in, and later check that out over the real file
		denial.Shown = ""
		return -1, op.Deny(denial, unix.EACCES)
	}
	_ = op.Deny(denial, 0) // the result says what the file read as
	return openStandIn(op, n, standIn{guard.StandIn(denial, n.stat.Size), n.stat.Size, n.stat})
}

// denyBlank keeps a blank copy from a command that could put it in a hidden file's place.
func denyBlank(op *operation, n *node) error {
	if n.is(unix.S_IFREG) {
		if denial := op.Rules.RefusesBlank(n.path, n.stat.Size); denial != nil {
			return op.Deny(*denial, unix.EACCES)
		}
	}
	return nil
}

// openStandIn returns a descriptor to hand over.
//
// cp skips a file if what it has opened is not the inode that stat found. So it first gets the real inode, opened for
// neither reading nor writing. Its next step is to open the copy, and the stand-in then takes that descriptor's place.
func openStandIn(op *operation, n *node, s standIn) (int, error) {
	if op.isCopier() {
		// The kernel asks for permission to both read and write, so this fails for a file of mode 0400.
		if fd, err := nolink.Open(n.path, unix.O_ACCMODE|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err == nil {
			op.placeholder = &s
			return fd, nil
		}
	}
	return s.open(op)
}

// isCopier reports whether the caller is cp or its like.
func (op *operation) isCopier() bool {
	name := op.program()
	return name == "cp" || name == "gnucp" || name == "install" // not mv, which goes on to remove the original
}

// program returns the name of the caller's executable. A command can choose it, so it must decide no access.
func (op *operation) program() string {
	path, _ := nolink.Readlink(unix.AT_FDCWD, op.ProcPath("exe"))
	_, name := nolink.Split("/" + path)
	return name
}

// A placeholder is a descriptor of a thread's that is waiting for its stand-in.
type placeholder struct {
	number  int
	cloexec bool
	standIn
}

// returnFile makes fd the result of an open.
func (op *operation) returnFile(fd int, cloexec bool) error {
	if op.placeholder == nil {
		return op.ReturnFile(fd, cloexec)
	}
	defer unix.Close(fd)
	s := *op.placeholder
	op.placeholder = nil // the open may be tried again
	number, err := op.AddFile(fd, cloexec)
	if err != nil {
		return err
	}
	op.placeholders.set(op.TID(), placeholder{number, cloexec, s})
	return op.Return(number)
}

// fillPlaceholder comes before each request. If it fails, the caller's read does.
func (s *Server) fillPlaceholder(r *notify.Request) {
	p, waiting := s.placeholders.get(r.TID())
	if !waiting {
		return
	}
	s.placeholders.remove(r.TID())
	op := &operation{Request: r, Server: s}
	if n, err := op.resolveDescriptor(p.number); err != nil || idOf(&n.stat) != idOf(&p.like) {
		return // it has been closed
	}
	if fd, err := op.Own(p.open(op)); err == nil {
		_ = op.ReplaceFile(p.number, fd, p.cloexec)
	}
}

func (s standIn) open(op *operation) (int, error) {
	memory, err := op.Own(memoryFile(s.content, s.like.Mode))
	if err == nil {
		err = cmp.Or(unix.Ftruncate(memory, s.size), unix.UtimesNano(nolink.Descriptor(memory), []unix.Timespec{s.like.Atim, s.like.Mtim}))
	}
	if err != nil {
		return -1, err
	}
	return unix.Open(nolink.Descriptor(memory), unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

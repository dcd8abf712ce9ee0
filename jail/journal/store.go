package journal

import (
	"errors"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Store is the folder of one turn, where each kept content is a file named by its number.
type Store struct{ fd int }

const partialName = "copy"

func (c Content) name() string { return strconv.FormatUint(uint64(c), 10) }

// Has reports whether the content is kept. A link to a file that is still in use does not count.
func (s Store) Has(content Content) bool {
	state, err := lookAt(s.fd, content.name())
	return err == nil && state.Kind == File && state.Links == 1
}

// Open opens a kept content for reading.
func (s Store) Open(content Content) (*os.File, error) { return openOwn(s.fd, content.name()) }

// Sum returns what [Tree.Sum] gave when the kept content of state lay at path.
func (s Store) Sum(path string, state State) uint64 {
	return sumAt(s.fd, state.Content.name(), path, state)
}

// Keep puts the file at path, which is in the given state, in the store as state.Content. If the
// file is unlinking, that is, about to lose its name, and nothing else can write to it, a link does.
func (s Store) Keep(tree *Tree, path string, state State, unlinking bool) (linked bool, err error) {
	dir, name, err := tree.At(path)
	if err != nil {
		return false, err
	}
	if unlinking && state.Links == 1 && noWriters(dir, name) && unix.Linkat(dir, name, s.fd, state.Content.name(), 0) == nil {
		return true, nil
	}
	return false, s.copy(dir, name, state.Content)
}

// noWriters reports whether no process has the file open or mapped for writing, which is when the
// kernel grants a read lease.
func noWriters(dir int, name string) bool {
	fd, err := openFD(dir, name, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return err == nil
}

// detach replaces a link in the store by a copy, because the file lives on after all.
func (s Store) detach(content Content) error { return s.copy(s.fd, content.name(), content) }

// copy stores a copy, which appears whole or not at all.
func (s Store) copy(dir int, name string, content Content) error {
	source, err := openOwn(dir, name)
	if err != nil {
		return err
	}
	defer source.Close()
	partial, err := openAt(s.fd, partialName, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC)
	if err != nil {
		return err
	}
	if err = errors.Join(Copy(partial, source), partial.Close()); err == nil {
		err = unix.Renameat(s.fd, partialName, s.fd, content.name())
	}
	if err != nil {
		_ = unix.Unlinkat(s.fd, partialName, 0)
	}
	return err
}

// Copy gives the empty file to the bytes, holes and user attributes of from, by reflink where the
// file system has them. If it is cut short, to holds the first of the bytes.
func Copy(to, from *os.File) error {
	copyAttributes(int(to.Fd()), int(from.Fd()))
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) == nil {
		return nil
	}
	size, err := from.Seek(0, io.SeekEnd)
	for end := int64(0); err == nil && end < size; {
		end, err = copyExtent(to, from, end)
		if errors.Is(err, unix.ENXIO) { // only a hole is left
			return to.Truncate(size)
		}
	}
	return err
}

// copyExtent copies the first run of data at or after offset, and returns where it ends.
func copyExtent(to, from *os.File, offset int64) (end int64, err error) {
	start, err := from.Seek(offset, unix.SEEK_DATA)
	if err != nil {
		return 0, err
	}
	if end, err = from.Seek(start, unix.SEEK_HOLE); err != nil {
		return 0, err
	}
	for _, file := range [...]*os.File{from, to} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return 0, err
		}
	}
	_, err = io.Copy(to, io.LimitReader(from, end-start))
	return end, err
}

// copyAttributes does what it can: the two file systems need not support the same attributes.
func copyAttributes(to, from int) {
	buffer := buffers.Get().(*[64 << 10]byte) // the kernel's limit for a list and for a value
	defer buffers.Put(buffer)
	n, err := unix.Flistxattr(from, buffer[:])
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		if !strings.HasPrefix(name, "user.") {
			continue
		}
		if n, err := unix.Fgetxattr(from, name, buffer[:]); err == nil {
			_ = unix.Fsetxattr(to, name, buffer[:n], 0)
		}
	}
}

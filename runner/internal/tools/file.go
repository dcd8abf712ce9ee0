package tools

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"golang.org/x/sys/unix"
)

// hashedBytes is the size up to which a file's version is a hash of its
// content. A larger file's comes from its metadata, so that Read need not read it all.
const hashedBytes = 1 << 20

// absent is the version of a file that does not exist.
const absent Version = "absent"

// descriptor reads from an open file without the system calls that package os adds to each open.
type descriptor int

func (d descriptor) Read(p []byte) (int, error) {
	for {
		switch n, err := unix.Read(int(d), p); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case n == 0 && len(p) > 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func (d descriptor) close() { unix.Close(int(d)) }

// file is a regular file that is open for reading.
type file struct {
	descriptor
	stat unix.Stat_t
}

// open opens a regular file. It never waits for a FIFO or wakes a device, and
// follows no link that has replaced the file since its path was resolved.
func (p location) open() (*file, error) {
	f := &file{}
	if unix.Lstat(p.path, &f.stat) == nil && !f.isRegular() {
		return nil, p.irregular(f.stat.Mode)
	}
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open(p.path, flags, 0)
	for errors.Is(err, unix.EINTR) {
		fd, err = unix.Open(p.path, flags, 0)
	}
	if err != nil {
		return nil, p.failed("read", err)
	}
	f.descriptor = descriptor(fd)
	if err := unix.Fstat(fd, &f.stat); err != nil || !f.isRegular() {
		f.close()
		return nil, errors.Join(p.irregular(f.stat.Mode), err)
	}
	return f, nil
}

func (f *file) isRegular() bool { return f.stat.Mode&unix.S_IFMT == unix.S_IFREG }

func (p location) irregular(mode uint32) error {
	kind := "a device"
	switch mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return fmt.Errorf("%s is a folder, not a file: ListDir shows what it holds", p)
	case unix.S_IFLNK:
		return fmt.Errorf("%s has become a symbolic link since the call was made: make the call again", p)
	case unix.S_IFIFO:
		kind = "a named pipe (FIFO)"
	case unix.S_IFSOCK:
		kind = "a socket"
	}
	return fmt.Errorf("%s is %s, not a regular file", p, kind)
}

// head reads to the end of the file, or until it has more than limit bytes.
func (f *file) head(limit int) ([]byte, error) {
	data := make([]byte, 0, min(f.stat.Size, int64(limit))+512)
	for len(data) <= limit {
		if len(data) == cap(data) { // the file has grown, or does not know its size
			data = append(data, 0)[:len(data)]
		}
		n, err := f.Read(data[len(data):cap(data)])
		if data = data[:len(data)+n]; errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
	}
	return data, nil
}

// versionOf is given the file's content, or more than hashedBytes of it.
func versionOf(stat *unix.Stat_t, content []byte) Version {
	if len(content) > hashedBytes {
		return Version(fmt.Sprintf("%d-%d-%d", stat.Ino, stat.Size, stat.Mtim.Nano()))
	}
	sum := sha256.Sum256(content)
	return Version(hex.EncodeToString(sum[:16]))
}

// snapshot is a file as it was found before a change.
type snapshot struct {
	// file is nil if there is none.
	*file
	content []byte
	version Version
}

// snapshot reads the whole file, if there is one. The caller must release it.
func (p location) snapshot() (snapshot, error) {
	f, err := p.open()
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot{version: absent}, nil
	} else if err != nil {
		return snapshot{}, err
	}
	var content []byte
	if f.stat.Size <= maxFileBytes {
		if content, err = f.head(maxFileBytes); err != nil {
			f.close()
			return snapshot{}, p.failed("read", err)
		}
	}
	if max(f.stat.Size, int64(len(content))) > maxFileBytes {
		f.close()
		return snapshot{}, fmt.Errorf("%s is over %s, the most that Write and Edit change: use Bash", p, size(maxFileBytes))
	}
	return snapshot{f, content, versionOf(&f.stat, content)}, nil
}

func (s snapshot) release() {
	if s.file != nil {
		s.close()
	}
}

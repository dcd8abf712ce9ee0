package tools

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail"
)

// errKeepInode says that no new file can stand in for the old one.
var errKeepInode = errors.New("the file cannot be replaced")

// save gives the file its new content. A complete copy is renamed into place
// where it can be, so that no failure or kill leaves half a file. That also leaves its
// other hard links as they were. A file whose owner or attributes cannot be copied is overwritten.
func (p location) save(before snapshot, content []byte) error {
	if suffix := jail.TempName(""); strings.HasSuffix(p.path, suffix) {
		return fmt.Errorf("cannot write %s: names that end in %s are for files that are being saved; choose another", p, suffix)
	}
	var err error
	if before.file == nil {
		err = create(p.path, content)
	} else {
		err = substitute(p.path, before, content)
	}
	if errors.Is(err, errKeepInode) {
		err = overwrite(p.path, before, content)
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errMoved):
		return p.stale()
	case errors.Is(err, errDamaged):
		return fmt.Errorf("cannot write %s: %w", p, err)
	}
	return fmt.Errorf("%w; nothing was changed", p.failed("write", err))
}

var (
	errMoved   = errors.New("the file changed during the call")
	errDamaged = errors.New("its old content could not be put back either, so check the file")
)

func create(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	d, err := newTempFile(path, 0o666)
	if err != nil {
		return err
	}
	defer d.discard()
	if err := d.fill(content); err != nil {
		return err
	}
	if !d.named {
		err = d.link(path)
	} else if _, err = os.Lstat(path); err == nil {
		err = fs.ErrExist
	} else {
		err = d.rename()
	}
	if errors.Is(err, fs.ErrExist) {
		return errMoved
	}
	return err
}

func substitute(path string, before snapshot, content []byte) error {
	d, err := newTempFile(path, 0o600)
	if err != nil {
		return keepInodeOn(err, unix.EACCES, unix.EPERM, unix.EROFS, unix.ENAMETOOLONG)
	}
	defer d.discard()
	if err := d.fill(content); err != nil {
		return err
	}
	if d.copyMetadata(before.file) != nil {
		return errKeepInode
	}
	if !d.named {
		if err := d.claimTemp(func() error { return d.link(jail.TempName(path)) }); err != nil {
			return keepInodeOn(err, unix.ENAMETOOLONG, unix.EXDEV)
		}
	}
	var now unix.Stat_t
	if unix.Lstat(path, &now) != nil || !sameState(&now, &before.stat) {
		return errMoved
	}
	return keepInodeOn(d.rename(), unix.EBUSY, unix.EXDEV) // the file is a mount point
}

func keepInodeOn(err error, causes ...error) error {
	for _, cause := range causes {
		if errors.Is(err, cause) {
			return errKeepInode
		}
	}
	return err
}

func sameState(a, b *unix.Stat_t) bool {
	return a.Dev == b.Dev && a.Ino == b.Ino && a.Size == b.Size && a.Mtim == b.Mtim
}

// overwrite writes into the file itself. It makes the file longer first, so
// that a full disk stops it before an old byte has changed, and after any
// failure it puts the old bytes back.
func overwrite(path string, before snapshot, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	var now unix.Stat_t
	err = unix.Fstat(int(f.Fd()), &now)
	if before.stat.Nlink > 1 { // the jail has just given the name a copy of its own
		now.Ino = before.stat.Ino
	}
	if err != nil || !sameState(&now, &before.stat) {
		return errMoved
	}
	old := before.content
	start, _ := commonEnds(old, content)
	shared, written := min(len(old), len(content)), 0
	if _, err = f.WriteAt(content[shared:], int64(shared)); err == nil {
		if _, err = f.Seek(int64(start), io.SeekStart); err == nil {
			written, err = f.Write(content[start:shared]) // WriteAt does not count a write that fails part-way
		}
	}
	if err == nil {
		if err = f.Truncate(int64(len(content))); err == nil {
			_ = f.Sync() // the change is made, whether or not the file system can sync it
			return nil
		}
	}
	if _, undoErr := f.WriteAt(old[start:start+written], int64(start)); errors.Join(undoErr, f.Truncate(int64(len(old)))) != nil {
		return fmt.Errorf("%w, and %w", err, errDamaged)
	}
	return err
}

// tempFile is new content on its way to a path. It has no name until it is
// complete, unless the file system lacks O_TMPFILE.
type tempFile struct {
	*os.File
	path string
	// named reports whether the temporary file stands at the path's temporary name.
	named bool
}

func newTempFile(path string, mode fs.FileMode) (*tempFile, error) {
	d := &tempFile{path: path}
	var err error
	d.File, err = os.OpenFile(filepath.Dir(path), os.O_WRONLY|unix.O_TMPFILE, mode)
	if err != nil {
		err = d.claimTemp(func() (err error) {
			d.File, err = os.OpenFile(jail.TempName(path), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
			return err
		})
	}
	return d, err
}

// claimTemp creates the temporary name, in place of one that a killed call left.
func (d *tempFile) claimTemp(create func() error) error {
	err := create()
	if errors.Is(err, fs.ErrExist) {
		if err = unix.Unlink(jail.TempName(d.path)); err == nil {
			err = create()
		}
	}
	d.named = err == nil
	return err
}

func (d *tempFile) fill(content []byte) error {
	if _, err := d.Write(content); err != nil {
		return err
	}
	if err := d.Sync(); !errors.Is(err, unix.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

// copyMetadata gives the temporary file the owner, extended attributes (and so ACL) and mode of the original.
func (d *tempFile) copyMetadata(original *file) error {
	fd := int(d.Fd())
	var own unix.Stat_t
	if err := unix.Fstat(fd, &own); err != nil {
		return err
	}
	if own.Uid != original.stat.Uid || own.Gid != original.stat.Gid {
		if err := unix.Fchown(fd, int(original.stat.Uid), int(original.stat.Gid)); err != nil {
			return err
		}
	}
	if original.stat.Mode&0o200 == 0 {
		return fs.ErrPermission // whether we may write it is for open to decide
	}
	wanted, inherited := attributes(int(original.descriptor)), attributes(fd)
	for name := range inherited {
		if _, ok := wanted[name]; !ok {
			return errKeepInode
		}
	}
	for name, value := range wanted {
		if has, ok := inherited[name]; !ok || has != value {
			if err := unix.Fsetxattr(fd, name, []byte(value), 0); err != nil {
				return err
			}
		}
	}
	return unix.Fchmod(fd, original.stat.Mode&0o7777)
}

// attributes returns the extended attributes that can be read.
func attributes(fd int) map[string]string {
	if n, err := unix.Flistxattr(fd, nil); n <= 0 || err != nil {
		return nil
	}
	buffer := make([]byte, 64<<10) // the kernel's limit, for the list and for a value
	n, err := unix.Flistxattr(fd, buffer)
	if err != nil {
		return nil
	}
	values := map[string]string{}
	for name := range strings.SplitSeq(string(buffer[:n]), "\x00") {
		if n, err := unix.Fgetxattr(fd, name, buffer); err == nil {
			values[name] = string(buffer[:n])
		}
	}
	return values
}

func (d *tempFile) link(path string) error {
	return unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(d.Fd())), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW)
}

func (d *tempFile) rename() error {
	err := os.Rename(jail.TempName(d.path), d.path)
	d.named = err != nil
	return err
}

func (d *tempFile) discard() {
	d.Close()
	if d.named {
		_ = unix.Unlink(jail.TempName(d.path)) // the next write of the path would remove it too
	}
}

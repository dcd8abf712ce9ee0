package journal

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Tree reaches files by their absolute paths and follows no link on the way. It holds the last
// folder open, so that neighbours cost one system call each. It is not safe for concurrent use.
type Tree struct {
	root   int
	folder string // the path of fd; empty when none is open
	fd     int
}

// NewTree returns the tree beneath root, a descriptor of "/" that stays the caller's.
func NewTree(root int) *Tree { return &Tree{root: root} }

// At returns the folder that holds path, and the name in it. The descriptor is good until the
// tree is next used.
func (t *Tree) At(path string) (dir int, name string, err error) {
	folder, name := filepath.Split(path)
	if folder != t.folder {
		t.Forget()
		if t.fd, err = t.openFolder(folder); err != nil {
			return -1, "", pathError("open", folder, err)
		}
		t.folder = folder
	}
	return t.fd, name, nil
}

func (t *Tree) openFolder(path string) (int, error) {
	const flags = unix.O_PATH | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat2(t.root, "."+path, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if !errors.Is(err, unix.ENOSYS) && !errors.Is(err, unix.ENAMETOOLONG) {
		return fd, err
	}
	// Inside the jail there is no openat2, and it takes no path past PATH_MAX, so go one name at a time.
	fd = t.root
	for name := range strings.SplitSeq("."+strings.TrimSuffix(path, "/"), "/") {
		parent := fd
		fd, err = unix.Openat(parent, name, flags, 0)
		if parent != t.root {
			unix.Close(parent)
		}
		if err != nil {
			break
		}
	}
	return fd, err
}

// Forget closes the folder that the tree holds. Call it when done, and whenever folders may have moved.
func (t *Tree) Forget() {
	if t.folder != "" {
		unix.Close(t.fd)
		t.folder = ""
	}
}

// Do makes one system call on path, and names the step in its error.
func (t *Tree) Do(step, path string, call func(dir int, name string) error) error {
	dir, name, err := t.At(path)
	if err != nil {
		return err
	}
	return pathError(step, path, call(dir, name))
}

// Look returns the state of path. Whatever lies beyond a link or a file is [Absent].
func (t *Tree) Look(path string) (state State, err error) {
	err = t.Do("stat", path, func(dir int, name string) error {
		state, err = lookAt(dir, name)
		return err
	})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return State{Kind: Absent}, nil
	}
	return state, err
}

func lookAt(dir int, name string) (State, error) {
	var stat unix.Stat_t
	switch err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err {
	case nil:
	case unix.ENOENT:
		return State{Kind: Absent}, nil
	default:
		return State{}, err
	}
	state := stateOf(&stat)
	if state.Kind == Link {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, target)
		if err != nil {
			return State{}, err
		}
		state.Target = string(target[:n])
	}
	return state, nil
}

// Open opens the file at path. It does not wait for a FIFO's other end. A file that it creates is private.
func (t *Tree) Open(path string, flags int) (*os.File, error) {
	dir, name, err := t.At(path)
	if err != nil {
		return nil, err
	}
	return openAt(dir, name, flags)
}

func openFD(dir int, name string, flags int) (int, error) {
	return unix.Openat(dir, name, flags|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0o600)
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := openFD(dir, name, flags)
	if err != nil {
		return nil, pathError("open", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// Exists reports whether something can be seen at path.
func (t *Tree) Exists(path string) bool {
	state, err := t.Look(path)
	return err == nil && state.Kind != Absent
}

// ReadFile returns at most limit bytes of the regular file at path.
func (t *Tree) ReadFile(path string, limit int64) ([]byte, error) {
	if state, err := t.Look(path); err != nil || state.Kind != File {
		return nil, pathError("read", path, fs.ErrNotExist)
	}
	file, err := t.Open(path, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit))
}

// holdsMore counts the paths beneath a folder off room, and reports whether that ran out.
func (t *Tree) holdsMore(path string, room *int) bool {
	folder, err := t.Open(path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	entries, _ := folder.ReadDir(*room + 1)
	folder.Close()
	*room -= len(entries)
	return *room < 0 || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.IsDir() && t.holdsMore(path+"/"+entry.Name(), room)
	})
}

// List returns the names in the folder at path.
func (t *Tree) List(path string) ([]string, error) {
	dir, name, err := t.At(path)
	if err != nil {
		return nil, err
	}
	return listAt(dir, name)
}

func listAt(dir int, name string) ([]string, error) {
	folder, err := openAt(dir, name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return folder.Readdirnames(-1)
}

// Walk calls visit for all that can be seen beneath the folder at path. It enters a folder if visit returns true.
func (t *Tree) Walk(path string, visit func(path string, state State) bool) {
	names, _ := t.List(path)
	for _, name := range names {
		child := path + "/" + name
		if state, err := t.Look(child); err == nil && visit(child, state) && state.Kind == Folder {
			t.Walk(child, visit)
		}
	}
}

// Chmod sets the mode of path, which the caller has seen not to be a link.
func (t *Tree) Chmod(path string, mode uint32) error {
	return t.Do("chmod", path, func(dir int, name string) error { return unix.Fchmodat(dir, name, mode, 0) })
}

func pathError(step, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: step, Path: path, Err: err}
}

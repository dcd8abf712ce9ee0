package view

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

// Mount puts an object of the host's at a path of the view.
type Mount struct {
	Path string
	// Source is an O_PATH descriptor, or Empty.
	Source     int
	Dir        bool
	Write      bool
	HasDevices bool
}

// Empty is the Source of a new folder in memory, for further mounts to go in. It ends up read-only.
const Empty = -1

// Build returns a descriptor of a new mount namespace. links lists, in pairs,
// symbolic links to make and their targets.
func Build(mounts []Mount, links []string) (namespace int, err error) {
	mounts = slices.Clone(mounts)
	slices.SortStableFunc(mounts, func(a, b Mount) int { return len(a.Path) - len(b.Path) })
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked: the thread ends in the new namespace
		namespace, err = build(mounts, links)
	}()
	<-done
	return namespace, err
}

func build(mounts []Mount, links []string) (int, error) {
	// Copies are taken first: the kernel copies only from the caller's own namespace.
	trees := make([]int, len(mounts))
	for i, m := range mounts {
		tree, err := detachedCopy(m)
		if err != nil {
			return -1, fmt.Errorf("copy the mount of %s: %w", m.Path, err)
		}
		defer unix.Close(tree)
		trees[i] = tree
	}
	if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS); err != nil {
		return -1, fmt.Errorf("unshare: %w", err)
	}

	// The new root covers the old one, which nothing without CAP_SYS_ADMIN can uncover.
	root, ownRoot := trees[0], mounts[0].Path != "/"
	if ownRoot {
		var err error
		if root, err = emptyFolder(); err != nil {
			return -1, fmt.Errorf("mount a new root: %w", err)
		}
		defer unix.Close(root)
	}
	if err := unix.MoveMount(root, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return -1, fmt.Errorf("mount a new root: %w", err)
	}
	for i, m := range mounts {
		if trees[i] == root {
			continue
		}
		if err := attach(root, trees[i], m); err != nil {
			return -1, fmt.Errorf("mount %s: %w", m.Path, err)
		}
	}
	for pair := range slices.Chunk(links, 2) {
		// A link that lies in a mounted folder is there already.
		dir, name := nolink.Split(pair[0])
		if parent, err := openMountPoint(root, dir, true); err == nil {
			_ = unix.Symlinkat(pair[1], parent, name)
			unix.Close(parent)
		}
	}
	if ownRoot {
		if err := makeReadOnly(root); err != nil {
			return -1, fmt.Errorf("make the root read-only: %w", err)
		}
	}
	for i, m := range mounts {
		if m.Source != Empty {
			continue
		}
		if err := makeReadOnly(trees[i]); err != nil {
			return -1, fmt.Errorf("make %s read-only: %w", m.Path, err)
		}
	}
	return unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
}

// makeReadOnly leaves the mounts beneath as they are.
func makeReadOnly(mount int) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

func detachedCopy(m Mount) (int, error) {
	if m.Source == Empty {
		return emptyFolder()
	}
	const whole = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	tree, err := unix.OpenTree(m.Source, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|whole)
	if err != nil {
		return -1, err
	}
	attributes := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID}
	if !m.Write {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if !m.HasDevices {
		attributes.Attr_set |= unix.MOUNT_ATTR_NODEV
	}
	if err := unix.MountSetattr(tree, "", whole, &attributes); err != nil {
		unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func emptyFolder() (int, error) {
	tmpfs, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(tmpfs)
	if err := errors.Join(unix.FsconfigSetString(tmpfs, "mode", "0755"), unix.FsconfigCreate(tmpfs)); err != nil {
		return -1, err
	}
	return unix.Fsmount(tmpfs, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

func attach(root, tree int, m Mount) error {
	point, err := openMountPoint(root, m.Path, m.Dir)
	if err != nil {
		return err
	}
	defer unix.Close(point)
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// openMountPoint opens a path of the view, and makes it if it is missing. It follows no
// symlink: the path may lead through the jail's /tmp, where a command can plant one.
func openMountPoint(root int, path string, isDir bool) (int, error) {
	flags, mode := unix.O_PATH, uint32(unix.S_IFREG)
	if isDir {
		flags |= unix.O_DIRECTORY
	}
	fd, err := nolink.OpenAt(root, "."+path, flags, 0)
	if !errors.Is(err, unix.ENOENT) || path == "/" {
		return fd, err
	}
	dir, name := nolink.Split(path)
	parent, err := openMountPoint(root, dir, true)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if isDir {
		err = unix.Mkdirat(parent, name, 0o755)
	} else {
		err = unix.Mknodat(parent, name, mode, 0)
	}
	if err != nil {
		return -1, err
	}
	return nolink.OpenAt(parent, name, flags, 0)
}

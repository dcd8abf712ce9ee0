package files

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/internal/supervisor/notify"
)

// esbuild, Bun and others open every directory above their own, and stop if one fails. Without a view,
// those are the host's, whose listings would name the user's other files. So the caller gets a directory
// of a mirror instead: a tree that has only the directories on the way down, and ends in a symlink to each
// zone. The symlinks serve the calls that are not trapped, such as fstatat and chdir.

// A mirror is the root of one command's tree, which is made on first use.
type mirror struct {
	once sync.Once
	root string
	err  error
	// numbering is held while a descriptor is given its number.
	numbering sync.Mutex
}

// openAbove opens a directory that lists the way down from the node to the zones beneath it, if there are any.
func openAbove(op *operation, zone guard.Zone, n *node, flags int) (fd int, found bool) {
	if !op.Rules.Above(n.path) {
		return -1, false
	}
	// In a view the directory itself holds nothing else.
	needsMirror := !op.FS.Namespaces || zone.Kind != guard.KindShut || op.ShowsHost
	if needsMirror {
		m := &op.mirror
		m.once.Do(func() {
			m.err = notify.Unconfined(func() (err error) {
				m.root, err = op.FS.makeMirror(op.Rules)
				return err
			})
		})
		if m.err != nil {
			return -1, false
		}
		n = &node{path: m.root + n.path, stat: n.stat}
	}
	fd, err := openExisting(n, flags)
	if err == nil && needsMirror {
		op.mirrored = fd
	}
	return fd, err == nil
}

// makeMirror writes only in Mirrors, which no command can change. Commands with the same zones share a tree.
func (fs *FS) makeMirror(rules *guard.Rules) (root string, err error) {
	var ends []string
	for _, zone := range rules.AllZones() {
		parent, _ := nolink.Split(zone.Path)
		if around := rules.Zone(parent); zone.Open() && (!around.Open() || around.Kind == guard.KindShared) && unix.Access(zone.Path, unix.F_OK) == nil {
			ends = append(ends, zone.Path)
		}
	}
	sum := sha256.Sum256([]byte(strings.Join(ends, "\x00")))
	base, name := nolink.Split(fs.Mirrors)
	name += "/" + hex.EncodeToString(sum[:8])
	within, err := os.OpenRoot(base)
	if err != nil {
		return "", err
	}
	defer within.Close()
	for _, path := range ends { // the deepest first, so that none is made through another's symlink
		parent, _ := nolink.Split(path)
		if err := within.MkdirAll(name+parent, 0o755); err != nil {
			return "", err
		}
		if err := within.Symlink(path, name+path); err != nil && !errors.Is(err, unix.EEXIST) {
			return "", err
		}
	}
	return base + "/" + name, nil
}

// unmirror returns the directory that one of a mirror stands for, and any other as it is.
func (fs *FS) unmirror(dir string) string {
	if root := guard.TopOf(fs.Mirrors, dir); root != "" {
		return "/" + strings.TrimPrefix(dir[len(root):], "/")
	}
	return dir
}

package journal

import (
	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

// Kind says what is at a path. Its value is its letter in the log.
type Kind byte

// The kinds.
const (
	Absent  Kind = '-'
	File    Kind = 'f'
	Folder  Kind = 'd'
	Link    Kind = 'l'
	Pipe    Kind = 'p'
	Special Kind = 's' // a socket or a device, which can be removed but not made again
	// Unknown is the state of a path that could not be looked at when its command ended. What is
	// there now is the command's work if it has not changed since Ctime.
	Unknown Kind = '?'
)

// Inode identifies a file, whatever its names.
type Inode struct{ Device, Number uint64 }

// Content numbers the contents of files within a turn. States with the same number hold the same bytes.
type Content uint32

// State is what a path held at one moment.
type State struct {
	Kind     Kind
	Mode     uint32 // the permission, set-id and sticky bits
	UID, GID uint32
	Size     int64
	// Mtime and Ctime are in nanoseconds since 1970.
	Mtime, Ctime int64
	Inode        Inode
	Links        uint64
	Content      Content
	// Sum is the result of [Tree.Sum], or 0 where that was not taken.
	Sum uint64
	// Target is where a link points.
	Target string

	// onDisk is the room that a file takes, which holes make less than its size. It is not logged.
	onDisk int64
}

func stateOf(stat *unix.Stat_t) State {
	kind := Special
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		kind = File
	case unix.S_IFDIR:
		kind = Folder
	case unix.S_IFLNK:
		kind = Link
	case unix.S_IFIFO:
		kind = Pipe
	}
	return State{
		Kind: kind, Mode: stat.Mode &^ unix.S_IFMT, UID: stat.Uid, GID: stat.Gid, Size: stat.Size,
		Mtime: stat.Mtim.Nano(), Ctime: stat.Ctim.Nano(),
		Inode:  Inode{stat.Dev, stat.Ino},
		Links:  uint64(stat.Nlink), //nolint:unconvert // 32 bits on arm64
		onDisk: stat.Blocks * 512,
	}
}

// Shared reports whether the state is that of a file with several names.
func (s State) Shared() bool { return s.Kind == File && s.Links > 1 }

// Untouched reports whether two looks saw one inode, which the kernel had not changed in between.
func (s State) Untouched(other State) bool {
	return s.Inode == other.Inode && s.Ctime == other.Ctime && s.Mtime == other.Mtime && s.Size == other.Size
}

// Alike reports whether two states agree in all that undo restores, the bytes of a file aside.
func (s State) Alike(other State) bool {
	return s.Kind == other.Kind && s.Mode == other.Mode && s.Target == other.Target
}

// Entry is what a turn did to one path.
type Entry struct {
	Path          string
	Before, After State
	// Built is set if a build tool wrote the file, and Log if a job kept adding to it.
	Built, Log bool
}

// Move is the rename of a folder whose paths have no entries.
type Move struct{ From, To string }

// Covers reports whether path is the folder or lies in it, under either name.
func (m Move) Covers(path string) bool {
	return nolink.Within(path, m.From) || nolink.Within(path, m.To)
}

// Changed reports whether the turn left the path other than it found it. Times do not count.
func (e *Entry) Changed() bool {
	relinked := e.Before.Inode != e.After.Inode && (e.Before.Shared() || e.After.Shared())
	return !e.Before.Alike(e.After) || e.Before.Content != e.After.Content || relinked
}

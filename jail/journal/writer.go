package journal

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// turnWriter writes one turn of the journal. It holds a shared lock on its log, which keeps the
// turn from eviction and tells readers that its recorder is alive.
type turnWriter struct {
	tree    *Tree
	journal int
	store   Store
	log     logWriter

	// used is what the turn has been charged, logCharged the part of that for its log, and
	// reserved what it has taken from the usage file.
	quota, used, logCharged, reserved int64

	paths map[string]*tracked
	// originals holds the files that the turn found, and names the known paths of files that have several.
	originals map[Inode]*original
	names     map[Inode][]*tracked
	// held lists the files that commands from before the last Begin can write to unannounced.
	held        []*tracked
	lastContent Content
}

// tracked is a path that the turn has touched.
type tracked struct {
	Entry
	// users lists the running commands that have touched the path since After was taken.
	users []*Call
	held  bool
	// fresh is set while the path holds nothing that the turn found, so that no change can lose anything.
	fresh bool
	// unlogged is set until the log has heard of the path.
	unlogged bool
	// noted is the last file among whose names the path was listed.
	noted Inode
}

// original is a file as the turn found it. Its bytes are kept only once they are about to be lost.
type original struct {
	state  State
	unseen uint64 // how many of its names the turn has not touched
	// kept is set once the bytes are in the store, and linked while they are there as a link.
	kept, linked bool
	// overwritten is set once the inode may hold other bytes.
	overwritten bool
}

// newTurnWriter makes the folder and the log of a turn in the journal at dir.
func newTurnWriter(tree *Tree, dir, name string, quota int64) (*turnWriter, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	journal, err := unix.Openat2(tree.root, dir, &how)
	for errors.Is(err, unix.EAGAIN) { // a rename somewhere on the host
		journal, err = unix.Openat2(tree.root, dir, &how)
	}
	if err != nil {
		return nil, pathError("open", dir, err)
	}
	w := &turnWriter{
		tree: tree, journal: journal, store: Store{-1}, log: logWriter{fd: -1}, quota: quota, logCharged: turnOverhead / 2,
		paths: map[string]*tracked{}, originals: map[Inode]*original{}, names: map[Inode][]*tracked{},
	}
	if err := w.create(name); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *turnWriter) create(name string) error {
	// The usage file's lock keeps an eviction from meeting the folder before its log is locked.
	usage, err := lockUsage(w.journal)
	if err != nil {
		return err
	}
	defer usage.unlock()
	if w.resume(turnFolder(usage.read(fieldSerial)), name) {
		return nil
	}
	// A quota too small even for a log still lets through the changes that lose nothing.
	if err := usage.reserve(turnOverhead, w.quota); err != nil && !errors.Is(err, ErrQuota) {
		return err
	}
	serial, err := usage.nextSerial()
	if err != nil {
		return err
	}
	folder := turnFolder(serial)
	if err = unix.Mkdirat(w.journal, folder, 0o700); err == nil {
		w.store.fd, err = openFD(w.journal, folder, unix.O_PATH|unix.O_DIRECTORY)
	}
	if err == nil {
		w.log.fd, err = openFD(w.store.fd, logName, unix.O_RDWR|unix.O_APPEND|unix.O_CREAT|unix.O_EXCL)
	}
	if err == nil {
		err = lock(w.log.fd, unix.LOCK_SH)
	}
	w.log.add(record{verb: verbHeader, subject: name, number: Version})
	return pathError("create", "a turn in the journal", err)
}

func (w *turnWriter) close() {
	for _, fd := range [...]int{w.log.fd, w.store.fd, w.journal} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// takenOver reports whether an undo has written to the log, after which the turn must not grow.
func (w *turnWriter) takenOver() bool {
	size, err := unix.Seek(w.log.fd, 0, io.SeekEnd)
	return err == nil && size != w.log.size
}

// charge finds room for size more bytes.
func (w *turnWriter) charge(size int64) error {
	if w.used+size > w.quota {
		return ErrQuota
	}
	if lack := w.used + size - w.reserved; lack > 0 {
		usage, err := lockUsage(w.journal)
		if err != nil {
			return err
		}
		defer usage.unlock()
		lack = max(lack, min(max(reservation, w.used/8), w.quota/256))
		if err := usage.reserve(lack, w.quota); err != nil {
			return err
		}
		w.reserved += lack
	}
	w.used += size
	return nil
}

// beat sets the log's time to now, which bounds the turn's work if the recorder dies.
func (w *turnWriter) beat() {
	now := unix.NsecToTimespec(time.Now().UnixNano())
	_ = unix.UtimesNanoAt(w.store.fd, logName, []unix.Timespec{now, now}, 0)
}

// track returns the record of path, which is now in the given state, and logs that it is about to change.
func (w *turnWriter) track(path string, now State) *tracked {
	t := w.paths[path]
	switch {
	case t == nil:
		t = &tracked{Entry: Entry{Path: path}}
		w.paths[path] = t
	case t.unlogged: // a second command may outlast the folder's
		t.unlogged = false
		w.log.add(record{verb: verbBefore, subject: path, state: t.Before})
		return t
	case len(t.users) > 0 || t.held || !w.editedSince(t, now):
		w.log.add(record{verb: verbTouch, subject: path})
		return t
	default:
		// Someone else changed the path between two commands. Undo goes back no further than their work.
		delete(w.originals, now.Inode)
	}
	t.Before = w.capture(now)
	t.After, t.fresh = t.Before, now.Kind == Absent
	w.noteName(t, t.Before)
	w.log.add(record{verb: verbBefore, subject: path, state: t.Before})
	return t
}

// editedSince reports whether a path that no command is using holds something else than it was left with.
func (w *turnWriter) editedSince(t *tracked, now State) bool {
	switch {
	case t.After.Kind == Unknown || now.Untouched(t.After):
		return false
	case now.Kind != File || t.After.Kind != File:
		return !now.Alike(t.After)
	case t.After.Sum == 0:
		return now.Size != t.After.Size || now.Mtime != t.After.Mtime
	}
	sum := w.tree.Sum(t.Path, now)
	return sum != 0 && sum != t.After.Sum
}

// capture numbers the content of a file that the turn meets. If it has met the file under another
// name, it returns the state that the file had then.
func (w *turnWriter) capture(now State) State {
	if now.Kind != File {
		return now
	}
	if o := w.originals[now.Inode]; o != nil && o.unseen > 0 {
		o.unseen--
		return o.state
	}
	now.Content = w.newContent()
	w.originals[now.Inode] = &original{state: now, unseen: now.Links - 1}
	return now
}

func (w *turnWriter) newContent() Content {
	w.lastContent++
	return w.lastContent
}

// keep stores the file at path if it still holds bytes that the turn found.
func (w *turnWriter) keep(path string, now State, unlinking bool) (*original, error) {
	o := w.originals[now.Inode]
	if now.Kind != File || o == nil || o.overwritten {
		return nil, nil
	}
	var err error
	switch {
	case o.linked && !unlinking:
		err = w.store.detach(o.state.Content)
		o.linked = err != nil
	case !o.kept:
		if err = w.charge(now.onDisk); err != nil {
			break
		}
		now.Content = o.state.Content
		if o.linked, err = w.store.Keep(w.tree, path, now, unlinking); err != nil {
			w.used -= now.onDisk
		}
		o.kept = err == nil
	}
	return o, err
}

// noteShared logs that a file is about to change under names that the turn does not know, if it has any.
func (w *turnWriter) noteShared(path string, now State) {
	if o := w.originals[now.Inode]; now.Kind == File && o != nil && o.unseen > 0 && !o.overwritten {
		w.log.add(record{verb: verbShared, subject: path, number: uint64(o.state.Content)})
	}
}

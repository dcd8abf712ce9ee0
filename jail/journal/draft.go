package journal

import (
	"errors"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

// draft is the turn that a recorder is writing. It holds a shared lock on its log, which keeps the
// turn from eviction and tells readers that its recorder is alive.
type draft struct {
	tree    *Tree
	journal int
	shelf   Shelf
	log     logWriter

	// used is what the turn has been charged, logCharged the part of that for its log, and
	// reserved what it has taken from the ledger.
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
	// kept is set once the bytes are on the shelf, and linked while they are there as a link.
	kept, linked bool
	// spoiled is set once the inode may hold other bytes.
	spoiled bool
}

// newDraft makes the folder and the log of a turn in the journal at dir.
func newDraft(tree *Tree, dir, name string, quota int64) (*draft, error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	journal, err := unix.Openat2(tree.root, dir, &how)
	for errors.Is(err, unix.EAGAIN) { // a rename somewhere on the host
		journal, err = unix.Openat2(tree.root, dir, &how)
	}
	if err != nil {
		return nil, pathError("open", dir, err)
	}
	d := &draft{
		tree: tree, journal: journal, shelf: Shelf{-1}, log: logWriter{fd: -1}, quota: quota, logCharged: turnOverhead / 2,
		paths: map[string]*tracked{}, originals: map[Inode]*original{}, names: map[Inode][]*tracked{},
	}
	if err := d.create(name); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *draft) create(name string) error {
	// The ledger's lock keeps an eviction from meeting the folder before its log is locked.
	ledger, err := lockLedger(d.journal)
	if err != nil {
		return err
	}
	defer ledger.unlock()
	if d.resume(turnFolder(ledger.read(fieldSerial)), name) {
		return nil
	}
	// A quota too small even for a log still lets through the changes that lose nothing.
	if err := ledger.reserve(turnOverhead, d.quota); err != nil && !errors.Is(err, ErrQuota) {
		return err
	}
	serial, err := ledger.nextSerial()
	if err != nil {
		return err
	}
	folder := turnFolder(serial)
	if err = unix.Mkdirat(d.journal, folder, 0o700); err == nil {
		d.shelf.fd, err = openFD(d.journal, folder, unix.O_PATH|unix.O_DIRECTORY)
	}
	if err == nil {
		d.log.fd, err = openFD(d.shelf.fd, logName, unix.O_RDWR|unix.O_APPEND|unix.O_CREAT|unix.O_EXCL)
	}
	if err == nil {
		err = lock(d.log.fd, unix.LOCK_SH)
	}
	d.log.add(record{verb: verbHeader, subject: name, number: Version})
	return pathError("create", "a turn in the journal", err)
}

func (d *draft) close() {
	for _, fd := range [...]int{d.log.fd, d.shelf.fd, d.journal} {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
}

// takenOver reports whether an undo has written to the log, after which the turn must not grow.
func (d *draft) takenOver() bool {
	size, err := unix.Seek(d.log.fd, 0, io.SeekEnd)
	return err == nil && size != d.log.size
}

// charge finds room for size more bytes.
func (d *draft) charge(size int64) error {
	if d.used+size > d.quota {
		return ErrQuota
	}
	if lack := d.used + size - d.reserved; lack > 0 {
		ledger, err := lockLedger(d.journal)
		if err != nil {
			return err
		}
		defer ledger.unlock()
		lack = max(lack, min(max(reservation, d.used/8), d.quota/256))
		if err := ledger.reserve(lack, d.quota); err != nil {
			return err
		}
		d.reserved += lack
	}
	d.used += size
	return nil
}

// beat sets the log's time to now, which bounds the turn's work if the recorder dies.
func (d *draft) beat() {
	now := unix.NsecToTimespec(time.Now().UnixNano())
	_ = unix.UtimesNanoAt(d.shelf.fd, logName, []unix.Timespec{now, now}, 0)
}

// track returns the record of path, which is now in the given state, and logs that it is about to change.
func (d *draft) track(path string, now State) *tracked {
	t := d.paths[path]
	switch {
	case t == nil:
		t = &tracked{Entry: Entry{Path: path}}
		d.paths[path] = t
	case t.unlogged: // a second command may outlast the folder's
		t.unlogged = false
		d.log.add(record{verb: verbBefore, subject: path, state: t.Before})
		return t
	case len(t.users) > 0 || t.held || !d.editedSince(t, now):
		d.log.add(record{verb: verbTouch, subject: path})
		return t
	default:
		// Someone else changed the path between two commands. Undo goes back no further than their work.
		delete(d.originals, now.Inode)
	}
	t.Before = d.capture(now)
	t.After, t.fresh = t.Before, now.Kind == Absent
	d.noteName(t, t.Before)
	d.log.add(record{verb: verbBefore, subject: path, state: t.Before})
	return t
}

// editedSince reports whether a path that no command is using holds something else than it was left with.
func (d *draft) editedSince(t *tracked, now State) bool {
	switch {
	case t.After.Kind == Unknown || now.Untouched(t.After):
		return false
	case now.Kind != File || t.After.Kind != File:
		return !now.Alike(t.After)
	case t.After.Sum == 0:
		return now.Size != t.After.Size || now.Mtime != t.After.Mtime
	}
	sum := d.tree.Sum(t.Path, now)
	return sum != 0 && sum != t.After.Sum
}

// capture numbers the content of a file that the turn meets. If it has met the file under another
// name, it returns the state that the file had then.
func (d *draft) capture(now State) State {
	if now.Kind != File {
		return now
	}
	if o := d.originals[now.Inode]; o != nil && o.unseen > 0 {
		o.unseen--
		return o.state
	}
	now.Content = d.newContent()
	d.originals[now.Inode] = &original{state: now, unseen: now.Links - 1}
	return now
}

func (d *draft) newContent() Content {
	d.lastContent++
	return d.lastContent
}

// keep shelves the file at path if it still holds bytes that the turn found.
func (d *draft) keep(path string, now State, doomed bool) (*original, error) {
	o := d.originals[now.Inode]
	if now.Kind != File || o == nil || o.spoiled {
		return nil, nil
	}
	var err error
	switch {
	case o.linked && !doomed:
		err = d.shelf.detach(o.state.Content)
		o.linked = err != nil
	case !o.kept:
		if err = d.charge(now.onDisk); err != nil {
			break
		}
		now.Content = o.state.Content
		if o.linked, err = d.shelf.Keep(d.tree, path, now, doomed); err != nil {
			d.used -= now.onDisk
		}
		o.kept = err == nil
	}
	return o, err
}

// noteShared logs that a file is about to change under names that the turn does not know, if it has any.
func (d *draft) noteShared(path string, now State) {
	if o := d.originals[now.Inode]; now.Kind == File && o != nil && o.unseen > 0 && !o.spoiled {
		d.log.add(record{verb: verbShared, subject: path, number: uint64(o.state.Content)})
	}
}

package journal

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"
)

// resume carries on the turn in folder if it has the given name and its recorder has died. That way
// a turn stays whole when its jail is replaced midway.
func (w *turnWriter) resume(folder, name string) bool {
	log, err := openAt(w.journal, folder+"/"+logName, unix.O_RDWR|unix.O_APPEND)
	if err != nil {
		return false
	}
	defer log.Close()
	if name == "" || !hasHeader(log, name) || lock(int(log.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	turn, err := load(folder, log, false)
	if err != nil || turn.Ended == 0 || log.Truncate(turn.logSize) != nil || lock(int(log.Fd()), unix.LOCK_SH) != nil {
		return false
	}
	store, err := openFD(w.journal, folder, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	fd, err := unix.FcntlInt(log.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		unix.Close(store)
		return false
	}
	w.store, w.log, w.logCharged = Store{store}, logWriter{fd: fd, size: turn.logSize}, turn.logSize
	w.recall(turn)
	return true
}

func hasHeader(log *os.File, name string) bool {
	header := record{verb: verbHeader, subject: name, number: Version}
	want := header.appendTo(nil)
	got := make([]byte, len(want))
	_, err := log.ReadAt(got, 0)
	return err == nil && bytes.Equal(got, want)
}

// recall fills the writer with what the turn has done so far.
func (w *turnWriter) recall(turn *Turn) {
	// live holds the contents that lie in the tree; 0 stands for whatever was never seen.
	live := map[Content]bool{}
	for _, entry := range turn.Entries {
		w.paths[entry.Path] = &tracked{Entry: *entry}
		w.lastContent = max(w.lastContent, entry.Before.Content, entry.After.Content)
		if entry.After.Kind == File || entry.After.Kind == Unknown {
			live[entry.After.Content] = true
		}
		if entry.After.Kind == Unknown { // its deadline comes from the log's time, which writing moves
			w.log.add(record{verb: verbAfter, subject: entry.Path, state: entry.After})
		}
	}
	for _, entry := range turn.Entries {
		if first := entry.Before; first.Kind == File {
			kept := w.store.Has(first.Content)
			w.originals[first.Inode] = &original{state: first, kept: kept, overwritten: kept || !live[first.Content] && !live[0]}
		}
	}
}

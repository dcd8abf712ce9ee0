package journal

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// ErrQuota is wrapped by the error for a change that would take one turn past the whole quota.
var ErrQuota = errors.New("the undo journal's quota is too small")

const (
	usageName = "usage"
	// reservation is the least room that a turn takes from the usage file at once.
	reservation = 64 << 10
	// turnOverhead is charged for a turn's folder and log.
	turnOverhead = 8 << 10
)

// usageFile is the journal's locked usage file. Its number is an estimate that errs on the high side,
// so the turns are measured only when it passes the quota.
type usageFile struct{ journal, fd int }

func lockUsage(journal int) (usageFile, error) {
	fd, err := openFD(journal, usageName, unix.O_RDWR|unix.O_CREAT)
	if err == nil {
		if err = lock(fd, unix.LOCK_EX); err != nil {
			unix.Close(fd)
		}
	}
	return usageFile{journal, fd}, pathError("lock", "the journal's usage", err)
}

func lock(fd, how int) error {
	for {
		if err := unix.Flock(fd, how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (l usageFile) unlock() { unix.Close(l.fd) }

// The usage file's fields, each a line of fixed width.
const (
	fieldUsed = iota
	fieldSerial
	fieldWidth = 20
	// unmeasured stands for a field that is missing or not to be trusted.
	unmeasured = -1
)

func (l usageFile) read(field int64) int64 {
	var text [fieldWidth - 1]byte
	_, _ = unix.Pread(l.fd, text[:], field*fieldWidth)
	value, err := strconv.ParseInt(string(text[:]), 10, 64)
	if err != nil {
		return unmeasured
	}
	return value
}

func (l usageFile) write(field, value int64) error {
	_, err := unix.Pwrite(l.fd, fmt.Appendf(nil, "%019d\n", value), field*fieldWidth)
	return pathError("write", "the journal's usage", err)
}

// nextSerial returns the time, or a higher number if the clock has been set back since the last turn.
func (l usageFile) nextSerial() (int64, error) {
	serial := max(time.Now().UnixNano(), l.read(fieldSerial)+1)
	return serial, l.write(fieldSerial, serial)
}

// reserve takes room for size bytes. To find it, it evicts the oldest turns that are not in use.
func (l usageFile) reserve(size, quota int64) error {
	used := l.read(fieldUsed)
	if used < 0 || used+size > quota {
		// Some room to spare keeps a full journal from being measured at every change.
		used = l.evictTo(quota - size - quota/64)
	}
	if used+size > quota {
		return errors.Join(ErrQuota, l.write(fieldUsed, used))
	}
	return l.write(fieldUsed, used+size)
}

// evictTo measures the turns, evicts until they fit in room, and returns what is left.
func (l usageFile) evictTo(room int64) (used int64) {
	names, _ := listAt(l.journal, ".")
	names = turnNames(names)
	sizes := make([]int64, len(names))
	for i, name := range names {
		sizes[i] = turnOverhead
		l.eachFile(name, func(dir int, file string) {
			state, _ := lookAt(dir, file)
			sizes[i] += state.onDisk
		})
		used += sizes[i]
	}
	for i := 0; i < len(names) && used > room; i++ {
		if l.evict(names[i]) {
			used -= sizes[i]
		}
	}
	return used
}

// evict removes a turn unless its log is locked. The log goes first, so that half a turn is never offered.
func (l usageFile) evict(name string) bool {
	if log, err := openFD(l.journal, name+"/"+logName, unix.O_RDWR); err == nil {
		defer unix.Close(log)
		if lock(log, unix.LOCK_EX|unix.LOCK_NB) != nil || unix.Unlinkat(l.journal, name+"/"+logName, 0) != nil {
			return false
		}
	}
	l.eachFile(name, func(dir int, file string) { _ = unix.Unlinkat(dir, file, 0) })
	return unix.Unlinkat(l.journal, name, unix.AT_REMOVEDIR) == nil
}

func (l usageFile) eachFile(turn string, visit func(dir int, file string)) {
	dir, err := openFD(l.journal, turn, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return
	}
	defer unix.Close(dir)
	files, _ := listAt(dir, ".")
	for _, file := range files {
		visit(dir, file)
	}
}

// turnPrefix starts the name of a turn's folder. A serial number of fixed width follows.
const turnPrefix = "turn-"

func turnFolder(serial int64) string { return fmt.Sprintf("%s%019d", turnPrefix, serial) }

// turnNames picks the turns out of a listing of the journal, oldest first.
func turnNames(names []string) []string {
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, turnPrefix) })
	slices.Sort(names)
	return names
}

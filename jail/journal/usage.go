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

const (
	usageName = "usage"
	// turnOverhead is counted for a turn's folder and log.
	turnOverhead = 8 << 10
)

// usageFile is the journal's locked usage file. Its number is an estimate of the journal's size,
// so that the turns are measured only when it passes the quota.
type usageFile struct{ fd int }

func lockUsage(journal int) (usageFile, error) {
	fd, err := openFD(journal, usageName, unix.O_RDWR|unix.O_CREAT)
	if err == nil {
		if err = lock(fd, unix.LOCK_EX); err != nil {
			unix.Close(fd)
		}
	}
	return usageFile{fd}, pathError("lock", "the journal's usage", err)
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

// add raises the estimate, and returns it.
func (l usageFile) add(size int64) int64 {
	used := l.read(fieldUsed)
	if used < 0 {
		return unmeasured
	}
	used = max(0, used+size)
	_ = l.write(fieldUsed, used) // it is measured again in the end
	return used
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

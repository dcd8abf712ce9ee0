package jail

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"marex/jail/internal/spawn"
	"marex/jail/internal/tag"
	"marex/jail/internal/warden"
	"marex/jail/internal/wire"
)

// prepared holds the result of [Prepare] until an [Open] takes it.
var prepared atomic.Pointer[func() (*link, error)]

// Prepare starts the helper process of the next [Open], which then takes less time.
// It returns at once. A helper that is never used ends with this process.
func Prepare() {
	if prepared.Load() == nil {
		prepared.Store(new(firstWarden()))
	}
}

// firstWarden starts a warden in namespaces, unless one is prepared, and returns a function that waits for it.
func firstWarden() func() (*link, error) {
	if started := prepared.Swap(nil); started != nil {
		return *started
	}
	started := sync.OnceValues(func() (*link, error) { return startWarden(true) })
	go started() //nolint:errcheck // the caller gets it
	return started
}

// startWarden starts a warden, in namespaces of its own or not. Its own session keeps the
// terminal's signals, and a kill of the owner's process group, from ending it before it has cleaned up.
func startWarden(namespaces bool) (*link, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("socketpair: %w", err)
	}
	l := &link{
		conn: wire.New(ends[0]), tag: tag.NewJail(), done: make(chan struct{}), reaped: make(chan struct{}),
		replies: map[uint32]chan wire.Packet{}, processes: map[uint32]*Process{},
	}
	log, err := unix.MemfdCreate("warden", unix.MFD_CLOEXEC)
	if err != nil {
		unix.Close(ends[1])
		l.conn.Close()
		return nil, fmt.Errorf("memfd_create: %w", err)
	}
	l.crashLog = os.NewFile(uintptr(log), "warden")

	helper, step := spawn.Helper{Name: warden.Name, Log: log, Socket: ends[1]}, "start the warden"
	if namespaces {
		helper.Namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS
		helper.Capabilities, step = warden.Capabilities(), "create namespaces"
	}
	l.pid, err = spawn.StartHelper(helper)
	unix.Close(ends[1])
	if err != nil {
		l.conn.Close()
		l.crashLog.Close()
		return nil, fmt.Errorf("%s: %w", step, err)
	}
	go l.listen()
	if namespaces {
		if err := mapIDs(l.pid); err != nil {
			l.close()
			return nil, fmt.Errorf("map ids into the namespace: %w", err)
		}
	}
	return l, nil
}

// mapIDs gives the warden this user's ids. Root maps every id that it has, where it
// may, so that other users' files keep their owners.
func mapIDs(pid int) error {
	write := func(name, text string) error {
		fd, err := unix.Open("/proc/"+strconv.Itoa(pid)+"/"+name, unix.O_WRONLY|unix.O_CLOEXEC, 0)
		if err == nil {
			_, err = unix.Write(fd, []byte(text))
			unix.Close(fd)
		}
		return os.NewSyscallError(name, err)
	}
	mapOne := func(name string, id int) error {
		if os.Geteuid() == 0 && write(name, identityMap(name)) == nil {
			return nil
		}
		return write(name, fmt.Sprintf("%d %d 1\n", id, id))
	}
	if err := write("setgroups", "deny"); err != nil {
		return err
	}
	if err := mapOne("uid_map", os.Geteuid()); err != nil {
		return err
	}
	return mapOne("gid_map", os.Getegid())
}

// identityMap maps each range of this process's own map to itself.
func identityMap(name string) string {
	var ranges strings.Builder
	for line := range strings.Lines(readSetting("/proc/self/" + name)) {
		if fields := strings.Fields(line); len(fields) == 3 {
			ranges.WriteString(fields[0] + " " + fields[0] + " " + fields[2] + "\n")
		}
	}
	return ranges.String()
}

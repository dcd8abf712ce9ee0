package jail

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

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
	unmapped := namespaces
	if namespaces && os.Geteuid() == 0 && errors.Is(err, unix.EACCES) {
		l.pid, err = startMapped(helper)
		unmapped = false
	}
	unix.Close(ends[1])
	if err != nil {
		l.conn.Close()
		l.crashLog.Close()
		return nil, fmt.Errorf("%s: %w", step, err)
	}
	go l.listen()
	if unmapped {
		if err := mapIDs(l.pid); err != nil {
			l.close()
			return nil, fmt.Errorf("map ids into the namespace: %w", err)
		}
	}
	return l, nil
}

// startMapped is the slower start, for root, that maps the ids before exec. Until
// then root has no power over files, and cannot run one that is private to another user.
func startMapped(h spawn.Helper) (pid int, err error) {
	log := uintptr(h.Log)
	return syscall.ForkExec("/proc/self/exe", []string{h.Name}, &syscall.ProcAttr{
		Dir: "/", Files: []uintptr{log, log, log, uintptr(h.Socket)},
		Sys: &syscall.SysProcAttr{
			Setsid: true, Cloneflags: h.Namespaces,
			UidMappings: identityMap("uid_map"), GidMappings: identityMap("gid_map"),
		},
	})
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
		if os.Geteuid() == 0 && write(name, mapText(identityMap(name)...)) == nil {
			return nil
		}
		return write(name, mapText(syscall.SysProcIDMap{ContainerID: id, HostID: id, Size: 1}))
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
func identityMap(name string) (ranges []syscall.SysProcIDMap) {
	for line := range strings.Lines(readSetting("/proc/self/" + name)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			ranges = append(ranges, syscall.SysProcIDMap{ContainerID: first, HostID: first, Size: size})
		}
	}
	return ranges
}

func mapText(ranges ...syscall.SysProcIDMap) string {
	var text strings.Builder
	for _, r := range ranges {
		fmt.Fprintln(&text, r.ContainerID, r.HostID, r.Size)
	}
	return text.String()
}

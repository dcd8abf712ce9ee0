package jail

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"marex/jail/internal/helper"
)

// linkInNamespaces waits for a warden in namespaces of its own, and gives it its ids.
func linkInNamespaces(pending helper.Pending) (*link, error) {
	warden, err := pending()
	mapped := os.Geteuid() == 0 && errors.Is(err, unix.EACCES)
	if mapped {
		warden, err = helper.StartMapped(identityMap("uid_map"), identityMap("gid_map"))()
	}
	if err != nil {
		return nil, fmt.Errorf("create namespaces: %w", err)
	}
	l := newLink(warden)
	if mapped {
		return l, nil
	}
	if err := mapIDs(l.pid); err != nil {
		l.close()
		return nil, fmt.Errorf("map ids into the namespace: %w", err)
	}
	return l, nil
}

func linkWithoutNamespaces() (*link, error) {
	warden, err := helper.Start(false)()
	if err != nil {
		return nil, fmt.Errorf("start the warden: %w", err)
	}
	return newLink(warden), nil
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

package jail

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/launch"
)

// connectInNamespaces waits for a warden in namespaces of its own, and gives it its ids.
func connectInNamespaces(pending launch.Pending) (*client, error) {
	warden, err := pending()
	var unmapped error
	switch {
	case err == nil:
		unmapped = mapIDs(warden.PID)
	case os.Geteuid() == 0 && errors.Is(err, unix.EACCES):
		warden, err = launch.StartWarden(true, func(pid int) { unmapped = mapIDs(pid) })()
	}
	if err != nil {
		return nil, fmt.Errorf("create namespaces: %w", cmp.Or(unmapped, err))
	}
	c := newClient(warden)
	if unmapped != nil {
		c.close()
		return nil, fmt.Errorf("map ids into the namespace: %w", unmapped)
	}
	return c, nil
}

func connectWithoutNamespaces() (*client, error) {
	warden, err := launch.StartWarden(false, nil)()
	if err != nil {
		return nil, fmt.Errorf("start the warden: %w", err)
	}
	return newClient(warden), nil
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
		return write(name, fmt.Sprintln(id, id, 1))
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
	var text strings.Builder
	for line := range strings.Lines(readSetting("/proc/self/" + name)) {
		var first, outside, size int
		if _, err := fmt.Sscan(line, &first, &outside, &size); err == nil {
			fmt.Fprintln(&text, first, first, size)
		}
	}
	return text.String()
}

// inContainer reports whether process 1 may be something other than the host's init.
func inContainer() bool {
	const firstPIDNamespace = "pid:[4026531836]" // the kernel's PID_NS_INIT_INO
	name, _ := os.Readlink("/proc/self/ns/pid")
	return name != firstPIDNamespace
}

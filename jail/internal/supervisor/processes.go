package supervisor

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/tag"
)

// The calls here take their target in a register, which no other thread can
// change. So once it is checked, the kernel may carry them out itself.

// onProcess lets a call act on the caller (0) or on a process of the same command.
func (c *Call) onProcess(pid int) answer {
	if pid == 0 || c.Tag.Covers(pid) {
		return proceed
	}
	return result(c.denyProcess(pid))
}

func (c *Call) denyProcess(pid int) error {
	if pid > 0 && errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return unix.ESRCH
	}
	return c.deny(&guard.Denial{Rule: guard.Process, Target: strconv.Itoa(pid), Write: true}, unix.EPERM)
}

// onGroup serves a call that takes a kind of target and an id. A command's own
// process group lies within its session, and so within the command.
func (c *Call) onGroup(kind, id int) answer {
	const process, group = 0, 1
	if kind == process || kind == group {
		return c.onProcess(id)
	}
	return result(unix.EPERM)
}

func (c *Call) limit(r *request) answer {
	if r.int(1) == unix.RLIMIT_LOCKS && r.args[2] != 0 {
		return result(unix.EPERM)
	}
	return c.onProcess(r.int(0))
}

// kill also reaches the jail's other commands, so that a later one can stop a background job's server.
func (c *Call) kill(r *request) answer {
	pid, signal := r.int(0), unix.Signal(r.int(1))
	switch {
	case pid == 0 || pid != -1 && c.Tag.Covers(max(pid, -pid)):
		return proceed
	case pid > 0 && c.Jail.Tag.Covers(pid):
		return result(c.Jail.Tag.Signal(pid, signal))
	case pid > 0:
		return result(c.denyProcess(pid))
	}
	scope, caller := c.Jail.Tag, r.process()
	if pid == -1 {
		scope = c.Tag
	}
	members, _ := scope.Processes() // those that are missed go unsignalled
	err := error(unix.ESRCH)
	for _, member := range members {
		group, _ := unix.Getpgid(member)
		if (pid == -1 && member != caller || pid != -1 && group == -pid) && scope.Signal(member, signal) == nil {
			err = nil
		}
	}
	return result(err)
}

// eachDescriptor calls visit with every descriptor of the jail's processes and what it leads to.
func eachDescriptor(jail tag.Tag, visit func(link, target string)) error {
	pids, err := jail.Processes()
	for _, pid := range pids {
		dir := procPath(pid, "fd/")
		for _, name := range listProc(dir) {
			if target, err := readlink(dir + name); err == nil {
				visit(dir+name, target)
			}
		}
	}
	return err
}

func listProc(path string) (names []string) {
	dir, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil // the process has exited
	}
	defer unix.Close(dir)
	for buffer := make([]byte, 8192); ; {
		n, _ := unix.Getdents(dir, buffer)
		if n <= 0 {
			return names
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

// OpenForWriting lists the files that the jail's processes can change with no
// further supervised call: through a descriptor or a shared mapping.
func (j *Jail) OpenForWriting() (paths []string, err error) {
	add := func(path string) {
		if strings.HasPrefix(path, "/") && !strings.HasSuffix(path, deletedSuffix) {
			paths = append(paths, path)
		}
	}
	err = eachDescriptor(j.Tag, func(link, target string) {
		// The link's own mode shows the descriptor's.
		if stat := new(unix.Stat_t); unix.Lstat(link, stat) == nil && stat.Mode&unix.S_IWUSR != 0 {
			add(target)
		}
	})
	pids, _ := j.Tag.Processes()
	for _, pid := range pids {
		maps, _ := os.ReadFile(procPath(pid, "maps"))
		for line := range strings.Lines(string(maps)) {
			if at := strings.IndexByte(line, '/'); at >= 0 && strings.Contains(line[:at], " rw-s ") {
				add(strings.TrimSuffix(line[at:], "\n"))
			}
		}
	}
	return paths, err
}

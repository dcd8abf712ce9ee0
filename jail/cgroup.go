package jail

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "marex-jail-"
	maxTasks     = 8192
	// A jail may take this share of the machine's memory, in percent.
	memoryShare = 80
)

// capResources moves the warden, before it has started anything, into a new
// cgroup that caps tasks and memory. It returns that cgroup's folder, or "" if
// none is delegated to this user: the caps guard the machine, not a promise.
func capResources(warden int) string {
	var mount unix.Statfs_t
	if unix.Statfs(cgroupRoot, &mount) != nil || mount.Type != unix.CGROUP2_SUPER_MAGIC || mount.Flags&unix.ST_RDONLY != 0 {
		return ""
	}
	_, path, found := strings.Cut("\n"+readSetting("/proc/self/cgroup"), "\n0::")
	path, _, _ = strings.Cut(path, "\n")
	own := filepath.Join(cgroupRoot, path)
	// A cgroup with processes cannot have capped children, unless it is the root. So the jail's is mostly a sibling.
	parent := own
	if own != cgroupRoot {
		parent = filepath.Dir(own)
	}
	controllers := strings.Fields(readSetting(parent + "/cgroup.subtree_control"))
	if !found || !slices.Contains(controllers, "pids") || !slices.Contains(controllers, "memory") || !delegated(parent) {
		return ""
	}
	var machine unix.Sysinfo_t
	if unix.Sysinfo(&machine) != nil {
		return ""
	}
	stale, _ := filepath.Glob(parent + "/" + cgroupPrefix + "*")
	for _, dir := range stale {
		if pid, _ := strconv.Atoi(strings.TrimPrefix(filepath.Base(dir), cgroupPrefix)); unix.Kill(pid, 0) != nil {
			removeCgroup(dir)
		}
	}

	dir := parent + "/" + cgroupPrefix + strconv.Itoa(warden)
	if os.Mkdir(dir, 0o755) != nil {
		return ""
	}
	// Leaving the owner's cgroup must not lift a cap that it has.
	capped := func(setting string, limit uint64) bool {
		if ours, err := strconv.ParseUint(readSetting(own+"/"+setting), 10, 64); err == nil {
			limit = min(limit, ours)
		}
		return os.WriteFile(dir+"/"+setting, []byte(strconv.FormatUint(limit, 10)), 0) == nil
	}
	if capped("pids.max", maxTasks) && capped("memory.max", machine.Totalram*uint64(machine.Unit)/100*memoryShare) &&
		os.WriteFile(dir+"/cgroup.procs", []byte(strconv.Itoa(warden)), 0) == nil {
		return dir
	}
	removeCgroup(dir)
	return ""
}

// delegated reports whether the cgroup has been handed to this user. Root owns
// every cgroup, so for root it takes the mark that systemd sets.
func delegated(dir string) bool {
	if os.Geteuid() == 0 {
		_, err := unix.Getxattr(dir, "user.delegate", nil)
		return err == nil
	}
	var stat unix.Stat_t
	return unix.Stat(dir+"/cgroup.procs", &stat) == nil && int(stat.Uid) == os.Geteuid()
}

func readSetting(path string) string {
	text, _ := os.ReadFile(path) // a missing setting is an empty one
	return strings.TrimSpace(string(text))
}

// removeCgroup leaves one that still has processes, for a later jail to remove.
func removeCgroup(dir string) {
	if dir != "" {
		_ = unix.Rmdir(dir)
	}
}

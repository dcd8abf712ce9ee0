package journal

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// EachOpenFile visits the files that a process can write to through a descriptor or a shared mapping.
// It fails if the process is alive and cannot be looked into.
func EachOpenFile(pid int, visit func(path string, inode uint64)) error {
	proc := "/proc/" + strconv.Itoa(pid)
	folder, err := os.Open(proc + "/fd")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) || err != nil && hasExited(proc) {
		return nil
	}
	if err != nil {
		return err
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(-1) // it may be exiting
	target := make([]byte, unix.PathMax)
	for _, name := range names {
		// The link's own mode shows how the descriptor was opened.
		var stat unix.Stat_t
		if unix.Fstatat(int(folder.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IWUSR == 0 {
			continue
		}
		n, err := unix.Readlinkat(int(folder.Fd()), name, target)
		// The cached attributes do, and spare a wait for a network file system.
		var file unix.Statx_t
		if err == nil && target[0] == '/' && unix.Statx(int(folder.Fd()), name, unix.AT_STATX_DONT_SYNC, unix.STATX_INO, &file) == nil {
			visit(string(target[:n]), file.Ino)
		}
	}
	maps, _ := os.ReadFile(proc + "/maps")
	for line := range strings.Lines(string(maps)) {
		// ADDRESSES rw-s OFFSET DEVICE INODE PATH
		if at := strings.IndexByte(line, '/'); at >= 0 && strings.Contains(line[:at], " rw-s ") {
			fields := strings.Fields(line[:at])
			inode, _ := strconv.ParseUint(fields[len(fields)-1], 10, 64)
			visit(strings.TrimSuffix(line[at:], "\n"), inode)
		}
	}
	return nil
}

// hasExited reports whether a process has let go of its memory, after which /proc shows it as root's.
func hasExited(proc string) bool {
	pages, err := os.ReadFile(proc + "/statm")
	return err != nil || strings.HasPrefix(string(pages), "0 ")
}

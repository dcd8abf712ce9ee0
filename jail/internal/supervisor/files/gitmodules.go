package files

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
	"marex/jail/journal"
)

// git looks for the submodule NAME at modules/NAME in the git directory, and follows a file there as it does a .git file.
// .gitmodules can name any file beneath modules/, even a pack, which git must write directly. So these
// files are checked when a command ends, and one that would lead git elsewhere is removed.

// noteModuleFile records a path in a git directory that a command may write.
func (s *Server) noteModuleFile(path string) {
	if strings.Contains(strings.ToLower(path), "/modules/") {
		s.FS.moduleFiles.set(path, struct{}{})
	}
}

// noteModuleFiles records what is in a folder that is becoming a git directory.
func (s *Server) noteModuleFiles(dir string) error {
	return filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		s.noteModuleFile(path)
		return err
	})
}

// noteModulesMoved follows the recorded files through a folder's move.
func (s *Server) noteModulesMoved(from, to string) {
	var moved []string
	for path := range s.FS.moduleFiles.all() {
		if nolink.Within(path, from) {
			moved = append(moved, to+path[len(from):])
		}
	}
	for _, path := range moved {
		s.noteModuleFile(path)
	}
}

// sweepModules removes the recorded files that git would follow, and forgets those that no command can still change unseen.
func (s *Server) sweepModules() (denials []guard.Denial) {
	for path := range s.FS.moduleFiles.all() {
		zone := s.Rules.Zone(path)
		if !zone.Write { // it is left to the command that can write it
			continue
		}
		s.FS.Exclusively(func() {
			leads, settled, err := inspectModuleFile(path)
			if errors.Is(err, unix.EACCES) {
				openUp(zone, path)
				leads, settled, err = inspectModuleFile(path)
			}
			if err == nil && leads && guard.InModules(path) {
				openUp(zone, path)
				detail := "git would follow it to another git directory, so it was removed"
				if err = s.record(zone, journal.Change{Op: journal.OpRemove, Path: path}, true, func() error { return nolink.Unlink(path) }); err != nil {
					detail = "git would follow it to another git directory; remove it by hand: " + err.Error()
				}
				denials = append(denials, guard.Denial{Rule: guard.Git, Target: path, Write: true, Detail: detail})
			}
			if settled && err == nil {
				s.FS.moduleFiles.remove(path)
			}
		})
	}
	return denials
}

// inspectModuleFile reports whether the file starts as a .git file does, and whether it has neither a writer nor another name.
func inspectModuleFile(path string) (leads, settled bool, err error) {
	var stat unix.Stat_t
	if err = nolink.Stat(path, &stat); errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return false, true, nil
	}
	fd, err := nolink.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return false, false, err
	}
	defer unix.Close(fd)
	_, busy := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK) // the kernel refuses it while the file is open for writing
	start := make([]byte, len("gitdir: "))
	_, err = unix.Pread(fd, start, 0)
	return string(start) == "gitdir: ", busy == nil && stat.Nlink == 1, err
}

// openUp undoes a chmod with which a command may have put the file out of the supervisor's reach.
func openUp(zone guard.Zone, path string) {
	for end := len(zone.Path); end <= len(path); end++ {
		if end < len(path) && path[end] != '/' {
			continue
		}
		need := uint32(unix.S_IXUSR)
		if end == len(path) {
			need = unix.S_IRUSR
		} else if !strings.Contains(path[end+1:], "/") {
			need |= unix.S_IWUSR
		}
		if handle, err := nolink.Open(cmp.Or(path[:end], "/"), unix.O_PATH, 0); err == nil {
			var stat unix.Stat_t
			if unix.Fstat(handle, &stat) == nil && stat.Mode&need != need {
				_ = nolink.Chmod(handle, stat.Mode&0o7777|need) // what stays shut is not the command's doing
			}
			unix.Close(handle)
		}
	}
}

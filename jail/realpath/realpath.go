// Package realpath follows the symlinks in a path, to give the symlink-free
// form that a jail's policy is written in.
package realpath

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// MaxSymlinks is the kernel's limit on the symlinks that one path may lead through.
const MaxSymlinks = 40

// Resolve follows path as the kernel would from dir, which is absolute and has
// no symlink in it. Unlike [filepath.EvalSymlinks], it keeps names that do not
// exist or cannot be searched, so its result does not reveal what exists.
//
// follow, unless it is nil, is told of each symlink on the way. If it returns
// false, that symlink is kept as an ordinary name.
//
// The only error is ELOOP, which comes with the path as far as it was resolved.
func Resolve(dir, path string, follow func(symlink, target string) bool) (string, error) {
	if filepath.IsAbs(path) {
		dir = "/"
	}
	for followed := 0; path != ""; {
		var name string
		name, path, _ = strings.Cut(path, "/")
		next := filepath.Join(dir, name)
		if name == "" || name == "." || name == ".." {
			dir = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil || follow != nil && !follow(next, target) {
			dir = next
			continue
		}
		if followed++; followed > MaxSymlinks {
			return filepath.Join(next, path), syscall.ELOOP
		}
		if path = target + "/" + path; filepath.IsAbs(target) {
			dir = "/"
		}
	}
	return dir, nil
}

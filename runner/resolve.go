package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's own limit.
const maxLinks = 40

// locate returns the real path that a call's path leads to. A relative path
// starts at the workspace, and "~" is the user's home folder.
func (r *Runner) locate(path string) (string, error) {
	switch {
	case len(path) >= unix.PathMax:
		return "", fmt.Errorf("a path is longer than %d bytes", unix.PathMax-1)
	case strings.ContainsRune(path, 0):
		return "", errors.New("a path cannot hold a NUL byte")
	}
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && r.home != "" {
		path = r.home + "/" + rest
	}
	return resolve(r.workspace, path, func(string) bool { return true })
}

// resolve follows the links in path as the kernel would from the real folder
// dir, but only those that follow accepts. It also resolves what does not exist
// yet, and its errors do not tell what does.
func resolve(dir, path string, follow func(link string) bool) (string, error) {
	rest, links := path, 0
	if filepath.IsAbs(rest) {
		dir = "/"
	}
	for rest != "" {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(dir, name)
		if name == "" || name == "." || name == ".." || !follow(next) {
			dir = next
			continue
		}
		target, err := os.Readlink(next)
		if err != nil {
			dir = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s: %w", path, unix.ELOOP)
		}
		if rest = target + "/" + rest; filepath.IsAbs(target) {
			dir = "/"
		}
	}
	return dir, nil
}

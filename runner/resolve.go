package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/realpath"
)

// MaxPaths is the most paths that one command may ask for.
const MaxPaths = 64

// resolve returns the real path that a call's path leads to. A relative path
// starts at [Runner.Dir], and "~" is the user's home folder.
func (r *Runner) resolve(path string) (string, error) {
	switch {
	case len(path) >= unix.PathMax:
		return "", fmt.Errorf("a path is longer than %d bytes", unix.PathMax-1)
	case strings.ContainsRune(path, 0):
		return "", errors.New("a path cannot hold a NUL byte")
	}
	target, err := realpath.Resolve(r.dir, r.expandHome(path), nil)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return target, nil
}

func (r *Runner) expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && r.home != "" {
		return r.home + "/" + rest
	}
	return path
}

// addPaths resolves the paths that a command asks for.
func (r *Runner) addPaths(to *needs, read, write []string) error {
	if len(read)+len(write) > MaxPaths {
		return fmt.Errorf("a command may ask for at most %d paths; name the folder that holds them", MaxPaths)
	}
	for i, given := range slices.Concat(write, read) {
		target, err := r.resolve(given)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(to.paths, func(other access) bool { return other.target == target }) {
			to.paths = append(to.paths, access{given: given, target: target, write: i < len(write)})
		}
	}
	return nil
}

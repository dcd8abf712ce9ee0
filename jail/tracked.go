package jail

import (
	"slices"

	"marex/jail/internal/git"
)

// TrackedPaths returns the paths in the content of a git index, sorted.
func TrackedPaths(index []byte) (paths []string, err error) {
	_, err = git.Tracked(index, func(path []byte) bool {
		paths = append(paths, string(path))
		return false
	})
	if err != nil {
		return nil, err
	}
	slices.Sort(paths)
	return paths, nil
}

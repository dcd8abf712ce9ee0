package restore

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"marex/runner/internal/tools"
)

// countTime is the longest that a prompt waits for a count.
const countTime = time.Second

// Tally is the answer to a [Count].
type Tally struct {
	Files, Bytes int64
	// Partial is set if time ran out, so that there is at least this much.
	Partial bool
}

// Count counts the files that lie under absolute patterns. A .git folder counts only if it is named.
var Count = tools.Body[[]Path, Tally]{Name: "marex-count", Func: count}

// Covers reports whether path is, or lies beneath, a match of the pattern. As in a shell, a
// wildcard does not match a leading dot. Both are absolute.
func Covers(pattern, path string) bool {
	patterns, names := strings.Split(strings.TrimSuffix(pattern, "/"), "/"), strings.Split(path, "/")
	if len(names) < len(patterns) {
		return false
	}
	for i, part := range patterns {
		matched, _ := filepath.Match(part, names[i])
		if part != names[i] && (!matched || strings.HasPrefix(names[i], ".") && !strings.HasPrefix(part, ".")) {
			return false
		}
	}
	return true
}

func count(patterns []Path) (Tally, error) {
	var tally Tally
	deadline := time.Now().Add(countTime)
	seen := map[string]bool{}
	visit := func(path string, entry fs.DirEntry, err error) error {
		if tally.Partial = time.Now().After(deadline); tally.Partial {
			return fs.SkipAll
		}
		if err == nil && entry.IsDir() && entry.Name() == ".git" && !slices.Contains(patterns, Path(path)) {
			return fs.SkipDir
		}
		if err == nil && !entry.IsDir() && !seen[path] {
			seen[path] = true
			tally.Files++
			if info, err := entry.Info(); err == nil {
				tally.Bytes += info.Size()
			}
		}
		return nil
	}
	for _, path := range patterns {
		pattern := string(path)
		matches := []string{pattern}
		if _, err := os.Lstat(pattern); err != nil {
			matches, _ = filepath.Glob(pattern)
		}
		for _, match := range matches {
			if Covers(pattern, match) {
				_ = filepath.WalkDir(match, visit) // visit returns no error
			}
		}
	}
	return tally, nil
}

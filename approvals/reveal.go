package approvals

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

func parseReveal(text string) (string, error) {
	path := strings.TrimSpace(text)
	if !filepath.IsLocal(path) || filepath.Clean(path) == "." || strings.HasPrefix(path, "~/") || strings.Contains(path, "*") {
		return "", fmt.Errorf("%q is not the path of one file, relative to the workspace, such as .env", text)
	}
	return filepath.Clean(path), nil
}

// parseGlob reads a glob as the hide setting does: one without a slash matches a name at any depth.
func parseGlob(text string) (string, error) {
	glob := strings.TrimSuffix(strings.TrimSpace(text), "/")
	if !strings.Contains(glob, "/") {
		glob = "**/" + glob
	}
	if strings.TrimSpace(text) == "" || !doublestar.ValidatePattern(glob) {
		return "", fmt.Errorf("%q is not a glob", text)
	}
	return strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/"), nil
}

// matchesGlob reports whether the glob matches the path or a folder above it.
func matchesGlob(path, glob string) bool { return doublestar.MatchUnvalidated(glob+"/**", path) }

// hides reports whether an entry of the hide setting covers a path from the workspace. It may also be written from "/", "~/" or "../".
func (p Places) hides(text, path string) bool {
	glob, err := parseGlob(text)
	if err != nil {
		return false
	}
	from, inWorkspace := "/", glob
	if rest, ok := strings.CutPrefix(glob, "~/"); ok {
		from, glob = p.Home, rest
	} else if !filepath.IsAbs(strings.TrimSpace(text)) {
		from = p.Workspace
	}
	dir, rest := doublestar.SplitPattern(glob)
	rel, err := filepath.Rel(realPath(filepath.Join(from, dir)), filepath.Join(p.Workspace, path))
	return matchesGlob(path, inWorkspace) || err == nil && filepath.IsLocal(rel) && matchesGlob(rel, rest)
}

func (g *Grants) vetReveal(path string) error {
	if slices.ContainsFunc(g.bounds.Hidden, func(text string) bool { return g.places.hides(text, path) }) {
		return fmt.Errorf("%q opens only for one call at a time: %w", path, ErrBounds)
	}
	if g.places.Workspace == "" {
		return fmt.Errorf("%q is not honoured: there is no workspace", path)
	}
	// A command could otherwise point a link at another hidden file. An entry that is itself
	// a link only lets it be followed: a hidden file at its end needs an entry of its own.
	if folder := filepath.Dir(filepath.Join(g.places.Workspace, path)); realPath(folder) != folder {
		return fmt.Errorf("%q is not honoured: it passes through a symbolic link, to %s", path, realPath(folder))
	}
	return nil
}

// OfferReveal returns what [Always] would remember for reading a hidden file, or nil if access to
// it stays one-off. It takes the file's real path, and those of any symlinks by which it is read.
func (g *Grants) OfferReveal(paths ...string) *Grant {
	grant := Grant{List: Reveal, Here: true}
	for _, full := range paths {
		path, inside := strings.CutPrefix(full, g.places.Workspace+"/")
		if entry, err := g.Check(Reveal, path); !inside || err != nil || entry != path {
			return nil
		}
		grant.Entries = append(grant.Entries, path)
	}
	return &grant
}

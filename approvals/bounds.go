package approvals

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"marex/risk"
)

// ErrBounds is wrapped by the error for something that an administrator does not let users approve.
var ErrBounds = errors.New("the administrator's policy does not allow it")

// Bounds is what an administrator lets users approve. It only ever tightens:
// it grants nothing, and a field that is not set bounds nothing.
type Bounds struct {
	// MaxLevel is the most permissive level that may be chosen.
	MaxLevel risk.PermissionLevel
	// Paths lists the absolute folders, with or without "/*", within which
	// outside paths may be approved; "~" is each user's home. An empty list
	// that is not nil allows none.
	Paths []string
	// Hosts lists, as networkAllow does, the hosts that may be approved. An
	// empty list that is not nil allows none.
	Hosts []string
	// Entries bounds the other [Lists] in the same way. For one that restricts, it adds to the user's.
	Entries Entries
	// Hidden lists globs of workspace files that no saved grant reveals.
	Hidden []string
}

// Of returns the administrator's entries for a list, or nil if there is no bound.
func (b Bounds) Of(key Key) []string {
	if key == NetworkAllow {
		return b.Hosts
	}
	return b.Entries[key]
}

// Set gives a list its bound.
func (b *Bounds) Set(key Key, entries []string) {
	switch {
	case key == NetworkAllow:
		b.Hosts = entries
	case b.Entries == nil:
		b.Entries = Entries{key: entries}
	default:
		b.Entries[key] = entries
	}
}

// permit reports whether a parsed entry lies within the bounds.
func (b Bounds) permit(list List, entry string) bool {
	bounds := b.Of(list.Key)
	return list.Restricts || bounds == nil ||
		slices.ContainsFunc(parseAll(bounds, list.bound), func(bound string) bool { return list.within(entry, bound) })
}

// Validate reports the entries that are malformed. Such entries allow nothing.
func (b Bounds) Validate() error {
	var errs []error
	if b.MaxLevel != "" {
		_, err := risk.ParsePermissionLevel(string(b.MaxLevel))
		errs = append(errs, err)
	}
	for _, path := range b.Paths {
		if !filepath.IsAbs(path) && !strings.HasPrefix(path+"/", "~/") {
			errs = append(errs, fmt.Errorf("%q is not an absolute folder", path))
		}
	}
	for _, list := range Lists {
		for _, text := range b.Of(list.Key) {
			_, err := list.bound(text)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Cap returns level, or MaxLevel if that is stricter.
func (b Bounds) Cap(level risk.PermissionLevel) risk.PermissionLevel {
	if b.MaxLevel == "" {
		return level
	}
	return level.Stricter(b.MaxLevel)
}

// CheckPath returns an error if the administrator does not let an outside path be opened.
func (g *Grants) CheckPath(path string) error {
	if g.bounds.Paths == nil || slices.ContainsFunc(g.bounds.Paths, func(bound string) bool {
		return Within(path, g.places.expand(strings.TrimSuffix(bound, "*")))
	}) {
		return nil
	}
	return fmt.Errorf("%s cannot be opened: %w", path, ErrBounds)
}

// CheckHost returns an error if the administrator does not let a host be reached.
func (g *Grants) CheckHost(host Host) error {
	if list, _ := FindList(NetworkAllow); g.bounds.permit(list, host.String()) {
		return nil
	}
	return fmt.Errorf("%s cannot be reached: %w", host, ErrBounds)
}

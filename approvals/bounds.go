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
	for _, host := range b.Hosts {
		_, err := ParseHost(host)
		errs = append(errs, err)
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
	if g.bounds.Hosts == nil || slices.ContainsFunc(g.bounds.Hosts, func(text string) bool {
		bound, err := ParseHost(text)
		return err == nil && bound.Covers(host)
	}) {
		return nil
	}
	return fmt.Errorf("%s cannot be reached: %w", host, ErrBounds)
}

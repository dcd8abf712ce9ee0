package approvals

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"marex/risk"
)

// Grants holds what has been approved for longer than one call. It is safe for concurrent use.
type Grants struct {
	store  Store
	places Places
	bounds Bounds

	mu    sync.Mutex
	tools map[string]risk.Level
}

// NewGrants returns the grants in store, less those that places or bounds rule out.
func NewGrants(store Store, places Places, bounds Bounds) *Grants {
	return &Grants{store: store, places: places.real(), bounds: bounds, tools: map[string]risk.Level{}}
}

// Bounds returns what the administrator lets users approve.
func (g *Grants) Bounds() Bounds { return g.bounds }

// Standing is the saved grants that are honoured at one moment.
type Standing struct {
	Folders []Folder
	Hosts   []Host
	// Ignored says why each of the other entries is not, or why none could be loaded.
	Ignored []error
}

// Folder returns a folder that opens the absolute, clean path for reading, or for writing too.
func (s Standing) Folder(path string, write bool) (Folder, bool) {
	for _, folder := range s.Folders {
		if Within(path, folder.Path) && (folder.Write || !write) {
			return folder, true
		}
	}
	return Folder{}, false
}

// Reaches reports whether the host is approved.
func (s Standing) Reaches(host Host) bool {
	return slices.ContainsFunc(s.Hosts, func(allowed Host) bool { return allowed.Covers(host) })
}

// Standing loads the saved grants. A store that fails grants nothing.
func (g *Grants) Standing() Standing {
	saved, err := g.store.Load()
	if err != nil {
		return Standing{Ignored: []error{err}}
	}
	var standing Standing
	readOnly := g.folderSet(saved.ExternalDirReadOnly)
	for _, pattern := range saved.ExternalDirAllow {
		if path, err := g.folder(pattern); err != nil {
			standing.Ignored = append(standing.Ignored, fmt.Errorf("externalDirAllow: %w", err))
		} else {
			standing.Folders = append(standing.Folders, Folder{Path: path, Write: !readOnly[path]})
		}
	}
	for _, text := range saved.NetworkAllow {
		if host, err := g.host(text); err != nil {
			standing.Ignored = append(standing.Ignored, fmt.Errorf("networkAllow: %w", err))
		} else {
			standing.Hosts = append(standing.Hosts, host)
		}
	}
	return standing
}

func (g *Grants) folder(pattern string) (string, error) {
	path, err := g.places.Folder(pattern)
	if err != nil {
		return "", err
	}
	if target := realPath(path); target != path {
		return "", fmt.Errorf("%q is not honoured: it passes through a symbolic link; if you mean %s, write that", pattern, Folder{Path: target}.Pattern())
	}
	return path, g.CheckPath(path)
}

func (g *Grants) host(text string) (Host, error) {
	host, err := ParseHost(text)
	if err != nil {
		return Host{}, err
	}
	return host, g.CheckHost(host)
}

// key is the same for all spellings of a pattern. It forgives a missing "/*",
// so that a slip in externalDirReadOnly leaves no folder writable.
func (g *Grants) key(pattern string) string {
	return g.places.expand(strings.TrimSuffix(strings.TrimSpace(pattern), "*"))
}

func (g *Grants) folderSet(patterns []string) map[string]bool {
	set := make(map[string]bool, len(patterns))
	for _, pattern := range patterns {
		set[g.key(pattern)] = true
	}
	return set
}

// Covers reports whether a grant settles the request without asking. A grant
// covers only requests of its own kind.
func (g *Grants) Covers(request Request) bool {
	switch request.Kind {
	case KindTool:
		g.mu.Lock()
		defer g.mu.Unlock()
		return request.Level >= risk.Low && request.Level <= g.tools[request.Tool]
	case KindOutside:
		_, ok := g.Standing().Folder(request.Target, request.Write)
		return ok
	case KindHost:
		host, err := ParseHost(request.Host)
		return err == nil && g.Standing().Reaches(host)
	default:
		return false
	}
}

// OfferTool returns what [Always] would remember for a call of the tool, or nil if it is dangerous.
func OfferTool(tool string, level risk.Level) *Grant {
	if level < risk.Low || level >= risk.Dangerous {
		return nil
	}
	return &Grant{Tool: tool, Level: level}
}

// OfferFolder returns what [Always] would remember for a folder, or nil if access there stays one-off.
func (g *Grants) OfferFolder(folder Folder) *Grant {
	if path, err := g.folder(folder.Pattern()); err != nil || path != folder.Path {
		return nil
	}
	return &Grant{Pattern: folder.Pattern(), Write: folder.Write}
}

// OfferHost returns what [Always] would remember for a connection to the host.
func (g *Grants) OfferHost(host Host) *Grant {
	if whole := host.remembered(); g.CheckHost(whole) == nil {
		host = whole
	}
	return &Grant{Host: host.String()}
}

// Add remembers a grant, unless it is one that would not be honoured.
func (g *Grants) Add(grant Grant) error {
	switch {
	case grant.Pattern != "":
		return g.addFolder(grant)
	case grant.Host != "":
		host, err := g.host(grant.Host)
		if err != nil {
			return err
		}
		return g.store.Update(func(saved *Saved) {
			if !slices.Contains(saved.NetworkAllow, host.String()) {
				saved.NetworkAllow = append(saved.NetworkAllow, host.String())
			}
		})
	case grant.Tool == "" || OfferTool(grant.Tool, grant.Level) == nil:
		return errors.New("only a folder, a host or a tool below the dangerous level can be granted")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tools[grant.Tool] = max(g.tools[grant.Tool], grant.Level)
	return nil
}

func (g *Grants) addFolder(grant Grant) error {
	path, err := g.folder(grant.Pattern)
	if err != nil {
		return err
	}
	pattern := Folder{Path: path}.Pattern()
	return g.store.Update(func(saved *Saved) {
		listed := slices.ContainsFunc(saved.ExternalDirAllow, func(other string) bool {
			folder, _ := g.places.Folder(other)
			return folder == path
		})
		if !listed {
			saved.ExternalDirAllow = append(saved.ExternalDirAllow, pattern)
		}
		if grant.Write {
			saved.ExternalDirReadOnly = g.without(saved.ExternalDirReadOnly, pattern)
		} else if !listed {
			saved.ExternalDirReadOnly = append(g.without(saved.ExternalDirReadOnly, pattern), pattern)
		}
	})
}

func (g *Grants) without(patterns []string, pattern string) []string {
	return slices.DeleteFunc(patterns, func(other string) bool { return g.key(other) == g.key(pattern) })
}

// List returns the tool grants, then every saved entry as it is written, honoured or not.
func (g *Grants) List() ([]Grant, error) {
	var list []Grant
	g.mu.Lock()
	for _, tool := range slices.Sorted(maps.Keys(g.tools)) {
		list = append(list, Grant{Tool: tool, Level: g.tools[tool]})
	}
	g.mu.Unlock()
	saved, err := g.store.Load()
	readOnly := g.folderSet(saved.ExternalDirReadOnly)
	for _, pattern := range saved.ExternalDirAllow {
		list = append(list, Grant{Pattern: pattern, Write: !readOnly[g.key(pattern)]})
	}
	for _, host := range saved.NetworkAllow {
		list = append(list, Grant{Host: host})
	}
	return list, err
}

// Revoke forgets a grant that [Grants.List] returned.
func (g *Grants) Revoke(grant Grant) error {
	if grant.Tool != "" {
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.tools, grant.Tool)
		return nil
	}
	return g.store.Update(func(saved *Saved) {
		saved.ExternalDirAllow = g.without(saved.ExternalDirAllow, grant.Pattern)
		saved.ExternalDirReadOnly = g.without(saved.ExternalDirReadOnly, grant.Pattern)
		saved.NetworkAllow = slices.DeleteFunc(saved.NetworkAllow, func(host string) bool { return host == grant.Host })
	})
}

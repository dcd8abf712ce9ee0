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

// shellTool is the tool whose requests hold a shell command.
const shellTool = "Bash"

// Grants holds what has been approved for longer than one call. It is safe for concurrent use.
type Grants struct {
	store  Store
	places Places
	bounds Bounds

	mu         sync.Mutex
	tools      map[string]risk.Level
	lastLoaded Saved
	parsed     map[written]string
}

// NewGrants returns the grants in store, less those that places or bounds rule out.
func NewGrants(store Store, places Places, bounds Bounds) *Grants {
	return &Grants{store: store, places: places.real(), bounds: bounds, tools: map[string]risk.Level{}, parsed: map[written]string{}}
}

// Bounds returns what the administrator lets users approve.
func (g *Grants) Bounds() Bounds { return g.bounds }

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
	if request.EachTime {
		return false
	}
	switch request.Kind {
	case KindTool:
		g.mu.Lock()
		granted := g.tools[request.Tool]
		g.mu.Unlock()
		return request.Level >= risk.Low && request.Level <= granted ||
			request.Tool == shellTool && request.Level < risk.Dangerous && g.Standing().Allows(request.Command)
	case KindProtected:
		return !request.Write && slices.Contains(g.Standing().Revealed, request.Target)
	case KindOutside:
		_, ok := g.Standing().Folder(request.Target, request.Write)
		return ok
	case KindCredential:
		return slices.Contains(g.Standing().Entries[Credentials], request.Credential)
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
	return &Grant{Host: host.String(), Here: true}
}

// OfferCommand returns what [AlwaysCommand] would remember for a shell command, or nil if no entries would cover it.
func (g *Grants) OfferCommand(command string) *Grant {
	grant := Grant{List: CommandAllow, Here: true}
	honoured := g.Standing().Entries[CommandAllow]
	for _, pattern := range risk.PatternsFor(command) {
		entry, err := g.Check(CommandAllow, pattern.String())
		if err != nil {
			return nil
		}
		if !slices.Contains(honoured, entry) {
			grant.Entries = append(grant.Entries, entry)
		}
	}
	if len(grant.Entries) == 0 {
		return nil
	}
	return &grant
}

// Add remembers a grant, unless it is one that would not be honoured.
func (g *Grants) Add(grant Grant) error {
	switch {
	case grant.Pattern != "":
		return g.addFolder(grant)
	case grant.Host != "" || grant.List != "":
		return g.addEntries(grant)
	case grant.Tool == "" || OfferTool(grant.Tool, grant.Level) == nil:
		return errors.New("only a folder, an entry of a list, or a tool below the dangerous level can be granted")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.tools[grant.Tool] = max(g.tools[grant.Tool], grant.Level)
	return nil
}

func (g *Grants) addEntries(grant Grant) error {
	list, texts, err := grant.list()
	if err != nil {
		return err
	}
	entries := make([]string, len(texts))
	for i, text := range texts {
		if entries[i], err = g.check(list, text); err != nil {
			return err
		}
	}
	return g.store.Update(func(saved *Saved) {
		list.change(saved, grant.Here, func(listed []string) []string {
			for _, entry := range entries {
				if !slices.Contains(listed, entry) {
					listed = append(listed, entry)
				}
			}
			return listed
		})
	})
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
	for _, kind := range Lists {
		if everywhere := kind.Everywhere(&saved); everywhere != nil {
			for _, entry := range *everywhere {
				list = append(list, kind.Grant(entry, false))
			}
		}
		for _, entry := range saved.Here[kind.Key] {
			list = append(list, kind.Grant(entry, true))
		}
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
	if grant.Pattern != "" {
		return g.store.Update(func(saved *Saved) {
			saved.ExternalDirAllow = g.without(saved.ExternalDirAllow, grant.Pattern)
			saved.ExternalDirReadOnly = g.without(saved.ExternalDirReadOnly, grant.Pattern)
		})
	}
	list, entries, err := grant.list()
	if err != nil {
		return err
	}
	return g.store.Update(func(saved *Saved) {
		list.change(saved, grant.Here, func(listed []string) []string {
			return slices.DeleteFunc(listed, func(entry string) bool { return slices.Contains(entries, entry) })
		})
	})
}

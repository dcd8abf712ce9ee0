package approvals

import (
	"fmt"
	"slices"
	"strings"

	"marex/risk"
)

// Grant is one remembered answer. Exactly one of Tool, Pattern, Host and List is set.
type Grant struct {
	// Tool is allowed up to Level, until the process exits.
	Tool  string     `json:"tool,omitempty"`
	Level risk.Level `json:"level,omitzero"`
	// Pattern is an entry of externalDirAllow, which is also in
	// externalDirReadOnly unless Write is set.
	Pattern string `json:"pattern,omitempty"`
	Write   bool   `json:"write,omitempty"`
	// Host is an entry of networkAllow.
	Host string `json:"host,omitempty"`
	// List names another of [Lists], which has Entries.
	List    Key      `json:"list,omitempty"`
	Entries []string `json:"entries,omitempty"`
	// Here is set if Host or Entries hold in this workspace alone.
	Here bool `json:"here,omitempty"`
}

// Grant returns the grant of one entry, for this workspace or for all.
func (l List) Grant(entry string, here bool) Grant {
	if l.Key == NetworkAllow {
		return Grant{Host: entry, Here: here}
	}
	return Grant{List: l.Key, Entries: []string{entry}, Here: here}
}

// Listed returns the row of [Lists] that the grant belongs to, with its entries. A tool or a folder has none.
func (g Grant) Listed() (list List, entries []string, ok bool) {
	if g.Host != "" {
		g.List, g.Entries = NetworkAllow, []string{g.Host}
	}
	list, ok = FindList(g.List)
	return list, g.Entries, ok
}

// list is Listed for a grant that is to be saved or revoked.
func (g Grant) list() (List, []string, error) {
	list, entries, ok := g.Listed()
	switch {
	case !ok:
		return List{}, nil, fmt.Errorf("there is no list of grants named %q", g.List)
	case !g.Here && list.everywhere == nil:
		return List{}, nil, fmt.Errorf("an entry of %s is for one workspace, not for all", list.Key)
	}
	return list, entries, nil
}

// String says exactly what is remembered, and where.
func (g Grant) String() string {
	list, entries, listed := g.Listed()
	switch {
	case g.Tool != "":
		return fmt.Sprintf("%s up to %s, until marex exits", g.Tool, g.Level)
	case listed:
		meanings := make([]string, len(entries))
		for i, entry := range entries {
			meanings[i] = fmt.Sprintf(list.meaning, entry)
		}
		scope := "every"
		if g.Here {
			scope = "this"
		}
		return fmt.Sprintf("%s, in %s for %s workspace", strings.Join(meanings, " and "), list.Key, scope)
	case g.Write:
		return g.Pattern + " for reading and writing, in externalDirAllow"
	default:
		return g.Pattern + " for reading, in externalDirAllow"
	}
}

// Saved holds the grants that outlast the process, as the configuration lists them.
type Saved struct {
	ExternalDirAllow    []string
	ExternalDirReadOnly []string
	NetworkAllow        []string
	CommandAllow        []string
	CommandDeny         []string
	// Here holds the entries for this workspace alone.
	Here Entries
	// Above holds those of the workspaces that this one lies in. Only the ones that restrict count here, and no update changes them.
	Above Entries
}

// Store keeps the saved grants.
type Store interface {
	// Load returns the grants as they are now. It is called for most tool
	// calls, so that a revocation counts at once, and should be quick.
	Load() (Saved, error)
	// Update applies change to the grants as they are now and saves the
	// result, without losing what another process saves at the same time.
	Update(change func(*Saved)) error
}

// Clone returns a deep copy.
func (s Saved) Clone() Saved {
	s.ExternalDirAllow, s.ExternalDirReadOnly = slices.Clone(s.ExternalDirAllow), slices.Clone(s.ExternalDirReadOnly)
	for _, list := range Lists {
		if entries := list.Everywhere(&s); entries != nil {
			*entries = slices.Clone(*entries)
		}
	}
	s.Here, s.Above = s.Here.Clone(), s.Above.Clone()
	return s
}

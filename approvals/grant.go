package approvals

import (
	"fmt"
	"slices"

	"marex/risk"
)

// Grant is one remembered answer. Exactly one of Tool, Pattern and Host is set.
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
}

// String says exactly what is remembered, and where.
func (g Grant) String() string {
	switch {
	case g.Tool != "":
		return fmt.Sprintf("%s up to %s, until marex exits", g.Tool, g.Level)
	case g.Host != "":
		return g.Host + ", in networkAllow"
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

func (s Saved) clone() Saved {
	return Saved{slices.Clone(s.ExternalDirAllow), slices.Clone(s.ExternalDirReadOnly), slices.Clone(s.NetworkAllow)}
}

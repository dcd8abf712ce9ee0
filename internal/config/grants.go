package config

import (
	"bytes"
	"slices"
	"sync"

	"marex/approvals"
)

// GrantStore keeps saved grants in the config file. It is an [approvals.Store].
type GrantStore struct {
	file File

	mu sync.Mutex
	// replaced holds the lists that variables give in place of the file's, and is nil in the others.
	replaced approvals.Saved
	// text is the file as it was last read, and saved the lists in it.
	text  []byte
	saved approvals.Saved
}

// grantList is one of the three settings that hold grants.
type grantList struct {
	name string
	in   func(*approvals.Saved) *[]string
}

var grantLists = []grantList{
	{ExternalDirAllow, func(s *approvals.Saved) *[]string { return &s.ExternalDirAllow }},
	{ExternalDirReadOnly, func(s *approvals.Saved) *[]string { return &s.ExternalDirReadOnly }},
	{NetworkAllow, func(s *approvals.Saved) *[]string { return &s.NetworkAllow }},
}

// Grants returns a copy of the three lists of grants.
func (s *Settings) Grants() approvals.Saved {
	return approvals.Saved{
		ExternalDirAllow:    slices.Clone(s.ExternalDirAllow),
		ExternalDirReadOnly: slices.Clone(s.ExternalDirReadOnly),
		NetworkAllow:        slices.Clone(s.NetworkAllow),
	}
}

// GrantStore returns the store of the config's file.
func (c *Config) GrantStore() *GrantStore {
	g := &GrantStore{file: c.File}
	inForce := c.Grants()
	for _, list := range grantLists {
		if c.Overridden(list.name) != "" {
			*list.in(&g.replaced) = append([]string{}, *list.in(&inForce)...)
		}
	}
	return g
}

// Load reads the file each time, so that what another process revokes is gone at the next call.
func (g *GrantStore) Load() (approvals.Saved, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	text, _, err := readText(string(g.file))
	switch {
	case absent(string(g.file), err):
		return g.overlay(approvals.Saved{}), nil
	case err != nil:
		return approvals.Saved{}, err
	case g.text == nil || !bytes.Equal(text, g.text):
		c, err := g.file.parse(text)
		if err != nil {
			return approvals.Saved{}, err
		}
		g.text, g.saved = text, c.settings.Grants()
	}
	return g.overlay(g.saved), nil
}

// overlay returns a copy of the file's lists, with the variables' in their place.
func (g *GrantStore) overlay(saved approvals.Saved) approvals.Saved {
	for _, list := range grantLists {
		if replaced := *list.in(&g.replaced); replaced != nil {
			*list.in(&saved) = replaced
		}
		*list.in(&saved) = slices.Clone(*list.in(&saved))
	}
	return saved
}

// Update changes the file. A list that a variable replaces is changed too, for this process,
// but none of the variable's entries is saved.
func (g *GrantStore) Update(change func(*approvals.Saved)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var inForce approvals.Saved
	err := g.file.Update(func(draft *Draft) error {
		before, after := draft.Saved.Grants(), draft.Saved.Grants()
		inForce = g.overlay(before)
		change(&inForce)
		change(&after)
		for _, list := range grantLists {
			if entries := *list.in(&after); !slices.Equal(entries, *list.in(&before)) {
				draft.document.set(list.name, marshal(append([]string{}, entries...)))
			}
		}
		return nil
	})
	for _, list := range grantLists {
		if err == nil && *list.in(&g.replaced) != nil {
			*list.in(&g.replaced) = append([]string{}, *list.in(&inForce)...)
		}
	}
	return err
}

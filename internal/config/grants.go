package config

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"unicode/utf8"

	"marex/approvals"
)

// GrantStore keeps the saved grants of one workspace in the config file. It is an [approvals.Store].
type GrantStore struct {
	file            File
	workspace, home string
	// overridden names the settings that variables give in place of the file's.
	overridden []string

	mu sync.Mutex
	// replaced holds the values of those settings.
	replaced approvals.Saved
	// text is the file as it was last read, and saved the grants in it.
	text  []byte
	saved approvals.Saved
}

// topLists returns the lists of saved that are settings of their own, by name.
func topLists(saved *approvals.Saved) map[string]*[]string {
	lists := map[string]*[]string{ExternalDirAllow: &saved.ExternalDirAllow, ExternalDirReadOnly: &saved.ExternalDirReadOnly}
	for _, kind := range approvals.Lists {
		if entries := kind.Everywhere(saved); entries != nil {
			lists[string(kind.Key)] = entries
		}
	}
	return lists
}

// HoldsGrants reports whether the setting with that name is a list of grants, or workspaces.
func HoldsGrants(name string) bool {
	return name == Workspaces || topLists(&approvals.Saved{})[name] != nil
}

// Grants returns a copy of the grants for a workspace, given its real path and that of the home folder.
func (s *Settings) Grants(workspace, home string) approvals.Saved {
	saved := approvals.Saved{
		ExternalDirAllow: s.ExternalDirAllow, ExternalDirReadOnly: s.ExternalDirReadOnly,
		NetworkAllow: s.NetworkAllow, CommandAllow: s.CommandAllow, CommandDeny: s.CommandDeny,
		Here: approvals.Entries{}, Above: approvals.Entries{},
	}
	for _, key := range keysFor(s.Workspaces, workspace, home) {
		for list, entries := range s.Workspaces[key].Entries {
			saved.Here[list] = append(saved.Here[list], entries...)
		}
	}
	for key, w := range s.Workspaces {
		for _, kind := range approvals.Lists {
			// A restriction also holds under a path with a link in it, where a grant does not.
			if folder := folderOf(key, home); kind.Restricts && len(w.Entries[kind.Key]) > 0 && folder != workspace && approvals.Within(workspace, realPath(folder)) {
				saved.Above[kind.Key] = append(saved.Above[kind.Key], w.Entries[kind.Key]...)
			}
		}
	}
	return saved.Clone()
}

// GrantStore returns the store for the workspace with that real path.
func (c *Config) GrantStore(workspace string) *GrantStore {
	g := &GrantStore{file: c.File, workspace: workspace, home: c.Home()}
	g.replaced = c.Grants(workspace, g.home)
	for name := range c.origins {
		if HoldsGrants(name) {
			g.overridden = append(g.overridden, name)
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
		g.text, g.saved = text, c.settings.Grants(g.workspace, g.home)
	}
	return g.overlay(g.saved), nil
}

// overlay returns a copy of the file's grants, with the variables' in their place.
func (g *GrantStore) overlay(saved approvals.Saved) approvals.Saved {
	for _, name := range g.overridden {
		if name == Workspaces {
			saved.Here, saved.Above = g.replaced.Here, g.replaced.Above
		} else {
			*topLists(&saved)[name] = *topLists(&g.replaced)[name]
		}
	}
	return saved.Clone()
}

// Update changes the file. A list that a variable replaces is changed too, for this process,
// but none of the variable's entries is saved.
func (g *GrantStore) Update(change func(*approvals.Saved)) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	var inForce approvals.Saved
	err := g.file.Update(func(draft *Draft) error {
		before := draft.Saved.Grants(g.workspace, g.home)
		after := before.Clone()
		inForce = g.overlay(before)
		change(&inForce)
		change(&after)
		return g.save(draft, before, after)
	})
	if err == nil {
		g.replaced = inForce
	}
	return err
}

func (g *GrantStore) save(draft *Draft, before, after approvals.Saved) (err error) {
	set := func(entries []string, path ...string) {
		// JSON would hold another name, and the grant would go to whatever has that one.
		if i := slices.IndexFunc(slices.Concat(path, entries), func(text string) bool { return !utf8.ValidString(text) }); i >= 0 {
			err = errors.Join(err, fmt.Errorf("%q is not UTF-8, which the config must be", slices.Concat(path, entries)[i]))
		}
		err = errors.Join(err, draft.document.set(marshal(append([]string{}, entries...)), path...))
	}
	old, changed := topLists(&before), topLists(&after)
	for _, setting := range All {
		if entries := changed[setting.Name]; entries != nil && !slices.Equal(*entries, *old[setting.Name]) {
			set(*entries, setting.Name)
		}
	}
	keys := keysFor(draft.Saved.Workspaces, g.workspace, g.home)
	if len(keys) == 0 {
		keys = []string{g.workspace}
	}
	for _, kind := range approvals.Lists {
		if slices.Equal(after.Here[kind.Key], before.Here[kind.Key]) {
			continue
		}
		// If the folder has several spellings, all its entries go under the first.
		set(after.Here[kind.Key], Workspaces, keys[0], string(kind.Key))
		for _, other := range keys[1:] {
			set(nil, Workspaces, other, string(kind.Key))
		}
	}
	return err
}

package approvals

import (
	"fmt"
	"path/filepath"
	"slices"

	"marex/risk"
)

// Standing is the saved grants that are honoured at one moment.
type Standing struct {
	Folders []Folder
	Hosts   []Host
	// Revealed holds the real paths of the hidden files that commands may read.
	Revealed []string
	// Entries holds the entries of each of [Lists], wherever they come from, in the form that is stored.
	Entries Entries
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

// Allows reports whether commandAllow covers all of a shell command. See [risk.Allowed].
func (s Standing) Allows(command string) bool {
	return risk.Allowed(command, parseAll(s.Entries[CommandAllow], risk.ParseAllow))
}

// Denies holds a shell command against commandDeny. See [risk.Denied].
func (s Standing) Denies(command string) (risk.Decision, risk.Pattern) {
	return risk.Denied(command, parseAll(s.Entries[CommandDeny], risk.ParseDeny))
}

// Standing loads the saved grants. A store that fails grants nothing, and what it last forbade stays forbidden.
func (g *Grants) Standing() Standing {
	saved, err := g.load()
	standing := Standing{Entries: Entries{}}
	if err != nil {
		standing.Ignored = []error{err}
	} else {
		g.addFolders(&standing, saved)
	}
	for _, list := range Lists {
		if err != nil && !list.Restricts {
			continue
		}
		var texts []string
		if everywhere := list.Everywhere(&saved); everywhere != nil {
			texts = *everywhere
		}
		if texts = slices.Concat(texts, saved.Here[list.Key]); list.Restricts {
			texts = slices.Concat(texts, saved.Above[list.Key], g.bounds.Of(list.Key))
		}
		for _, text := range texts {
			if entry, err := g.check(list, text); err != nil {
				standing.Ignored = append(standing.Ignored, fmt.Errorf("%s: %w", list.Key, err))
			} else {
				standing.Entries[list.Key] = append(standing.Entries[list.Key], entry)
			}
		}
	}
	standing.Hosts = parseAll(standing.Entries[NetworkAllow], ParseHost)
	for _, path := range standing.Entries[Reveal] {
		standing.Revealed = append(standing.Revealed, filepath.Join(g.places.Workspace, path))
	}
	return standing
}

// load returns what the store holds or, with its error, what it last held.
func (g *Grants) load() (Saved, error) {
	saved, err := g.store.Load()
	g.mu.Lock()
	defer g.mu.Unlock()
	if err == nil {
		g.lastLoaded = saved
	}
	return g.lastLoaded, err
}

func (g *Grants) addFolders(standing *Standing, saved Saved) {
	readOnly := g.folderSet(saved.ExternalDirReadOnly)
	for _, pattern := range saved.ExternalDirAllow {
		if path, err := g.folder(pattern); err != nil {
			standing.Ignored = append(standing.Ignored, fmt.Errorf("externalDirAllow: %w", err))
		} else {
			standing.Folders = append(standing.Folders, Folder{Path: path, Write: !readOnly[path]})
		}
	}
}

// Check returns an entry of a list in the form that is stored, or why it would not be honoured.
func (g *Grants) Check(key Key, text string) (string, error) {
	list, ok := FindList(key)
	if !ok {
		return "", fmt.Errorf("there is no list of grants named %q", key)
	}
	return g.check(list, text)
}

func (g *Grants) check(list List, text string) (string, error) {
	entry, err := g.parse(list, text)
	switch {
	case err != nil:
		return "", err
	case !g.bounds.permit(list, entry):
		return "", fmt.Errorf("the %s %s cannot be approved: %w", list.Noun, entry, ErrBounds)
	case list.vet != nil:
		return entry, list.vet(g, entry)
	}
	return entry, nil
}

// written is an entry as the store has it.
type written struct {
	key  Key
	text string
}

// parse remembers the entries that are sound, since each call loads them all and a command takes a shell parser.
func (g *Grants) parse(list List, text string) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	entry, known := g.parsed[written{list.Key, text}]
	if known {
		return entry, nil
	}
	entry, err := list.parse(text)
	if err == nil {
		g.parsed[written{list.Key, text}] = entry
	}
	return entry, err
}

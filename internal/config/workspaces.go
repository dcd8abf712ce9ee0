package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
)

const fromSubfolders = "fromSubfolders"

// Workspace is what the config says about one workspace.
type Workspace struct {
	Entries approvals.Entries
	// FromSubfolders says whether it is the workspace when marex starts in a folder below it. It is nil if not set.
	FromSubfolders *bool
	Servers        map[string]Server
	// answered has, by name, the fingerprint of each [Offer] that the user has answered.
	answered map[string]string
	// unknown names the keys that have no effect.
	unknown []string
}

// workspaceKeys returns the decoder of each key of a workspace.
func workspaceKeys(w *Workspace) map[string]func(json.RawMessage) error {
	keys := map[string]func(json.RawMessage) error{
		MCPServers:  servers(&w.Servers).decode,
		mcpAnswered: textMap(&w.answered, anyText),
		fromSubfolders: func(value json.RawMessage) error {
			w.FromSubfolders = new(bool)
			return boolean(w.FromSubfolders)(value)
		},
	}
	for _, kind := range approvals.Lists {
		keys[string(kind.Key)] = func(value json.RawMessage) error {
			var listed []string
			err := entries(&listed, kind.Key).decode(value)
			w.Entries[kind.Key] = listed
			return err
		}
	}
	return keys
}

// entries is a list of grants. Package approvals ignores a malformed grant and says why, which
// is safe. A malformed restriction would not hold, so it stops marex.
func entries(target *[]string, key approvals.Key) field {
	return list(target, func(entry string) error {
		if kind, _ := approvals.FindList(key); kind.Restricts {
			if _, err := kind.Parse(entry); err != nil {
				return fmt.Errorf("has a bad entry: %w", err)
			}
		}
		return nil
	})
}

func workspaces(target *map[string]Workspace) field {
	return field{
		decode: func(value json.RawMessage) error {
			if *target = nil; string(value) == "null" {
				return nil
			}
			*target = map[string]Workspace{}
			folders := map[string]string{}
			return eachMember(value, `must look like {"/home/me/shop": {"networkAllow": ["localhost:5432"]}}`, func(_ *document, m member) error {
				folder := filepath.Clean(m.name)
				if !filepath.IsAbs(folder) && !strings.HasPrefix(folder, "~/") {
					return fmt.Errorf("has %q, which is not an absolute path and does not start with ~/", m.name)
				}
				if other, twice := folders[folder]; twice {
					return fmt.Errorf("has %q and %q, which are the same folder", other, m.name)
				}
				folders[folder] = m.name
				w, err := decodeWorkspace(m.value)
				if (*target)[m.name] = w; err != nil {
					return fmt.Errorf("for %s: %w", m.name, err)
				}
				return nil
			})
		},
		encode: verbatim,
		show:   func() string { return strings.Join(slices.Sorted(maps.Keys(*target)), ", ") },
	}
}

func decodeWorkspace(value json.RawMessage) (Workspace, error) {
	w := Workspace{Entries: approvals.Entries{}}
	keys := workspaceKeys(&w)
	err := eachMember(value, `must look like {"networkAllow": ["localhost:5432"]}`, func(d *document, m member) error {
		if decode, known := keys[m.name]; known {
			if err := decode(m.value); err != nil {
				return fmt.Errorf("%s %w", m.name, err)
			}
			return nil
		}
		for meant := range keys {
			if resembles(m.name, meant) && !d.has(meant) {
				return fmt.Errorf("%q must be spelled %q", m.name, meant)
			}
		}
		w.unknown = append(w.unknown, m.name)
		return nil
	})
	return w, err
}

// nestedError is a mistake some lines into a setting's value.
type nestedError struct {
	error
	lines int
}

func linesInto(err error) int {
	nested, _ := errors.AsType[nestedError](err)
	return nested.lines
}

// eachMember visits the members of an object within a setting. shape is the error for any other value.
func eachMember(value json.RawMessage, shape string, visit func(*document, member) error) error {
	if !json.Valid(value) || value[0] != '{' {
		return errors.New(shape)
	}
	d, err := parseDocument("", value)
	if mistake, ok := errors.AsType[*FileError](err); ok {
		return nestedError{errors.New("has a key twice"), mistake.Line - 1}
	}
	for _, m := range d.members {
		if err := visit(d, m); err != nil {
			return nestedError{err, m.line - 1 + linesInto(err)}
		}
	}
	return nil
}

// folderOf returns the folder that a key of workspaces spells.
func folderOf(key, home string) string {
	if rest, ok := strings.CutPrefix(key, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return filepath.Clean(key)
}

// keysFor returns the keys of workspaces that spell the folder. "~/shop" and "/home/me/shop" may both be there.
func keysFor(all map[string]Workspace, folder, home string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(key string) bool { return folderOf(key, home) != folder })
}

// WorkspaceFolders returns the folders that have an entry in workspaces, sorted.
func (c *Config) WorkspaceFolders() []string {
	var folders []string
	home := c.Home()
	for key := range c.Workspaces {
		folders = append(folders, folderOf(key, home))
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

func (c *Config) workspaceNotices() (notices []string) {
	home, here := c.Home(), realPath(c.Sources.Workspace)
	for _, key := range slices.Sorted(maps.Keys(c.Workspaces)) {
		switch folder := folderOf(key, home); {
		case folder == here:
			for _, name := range c.Workspaces[key].unknown {
				notices = append(notices, fmt.Sprintf("%s: %q is not a setting of one workspace, and has no effect under %s", c.File, name, key))
			}
		case realPath(folder) == here:
			// A command could point the link at a folder of its own choice.
			notices = append(notices, fmt.Sprintf("%s: the grants for %s are not honoured, since that path has a symbolic link; write %s", c.File, key, here))
		}
	}
	return notices
}

// Enclosing returns the nearest folder above dir, which is a real path, for which the config sets
// fromSubfolders, and the value. It returns "" if there is none, or if the config cannot be read: [Load] reports that.
func Enclosing(getenv func(string) string, dir string) (folder string, use bool) {
	var settings Settings
	if typed := getenv(Setting{Name: Workspaces}.Variable()); typed != "" {
		_ = settings.Set(Workspaces, typed)
	} else if file, err := Locate(getenv); err == nil {
		// Every command comes here, and most files need no parsing.
		if text, _, _ := readText(string(file)); bytes.Contains(text, []byte(fromSubfolders)) {
			saved, _ := file.parse(text)
			settings = saved.settings
		}
	}
	for key, w := range settings.Workspaces {
		if w.FromSubfolders == nil {
			continue
		}
		if above := folderOf(key, realPath(getenv("HOME"))); approvals.Within(dir, above) && len(above) > len(folder) {
			folder, use = above, *w.FromSubfolders
		}
	}
	return folder, use
}

// RememberEnclosing saves whether a folder is the workspace when marex starts below it.
func (c *Config) RememberEnclosing(folder string, use bool) error {
	return c.File.Update(func(draft *Draft) error {
		key := append(keysFor(draft.Saved.Workspaces, folder, c.Home()), folder)[0]
		return draft.document.set(fmt.Append(nil, use), Workspaces, key, fromSubfolders)
	})
}

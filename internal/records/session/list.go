package session

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"time"

	"marex/internal/agent"
	"marex/internal/records/store"
)

const maxTitleRunes = 80

// Info describes a session. Its texts are not yet safe for a terminal.
type Info struct {
	ID string `json:"id"`
	// Title is the start of the first prompt.
	Title   string    `json:"title"`
	Started time.Time `json:"started,omitzero"`
	Updated time.Time `json:"updated,omitzero"`
	Turns   int       `json:"turns"`
	// Signed reports that all of it was written by this user on this machine.
	Signed bool `json:"signed"`
	// Problem says why it cannot be read.
	Problem string `json:"problem,omitempty"`
}

// List describes the workspace's sessions, the latest first. It creates nothing.
func List(s *store.Store) ([]Info, error) {
	folder, err := openFolder(s)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	var infos []Info
	for _, id := range folder.newestFirst() {
		// A marex that was killed before its first event leaves a file that holds none.
		if info := folder.describe(id); info != (Info{ID: id}) {
			infos = append(infos, info)
		}
	}
	return infos, nil
}

// Changed returns when each session's file was last written, by ID.
func Changed(s *store.Store) (map[string]time.Time, error) {
	folder, err := openFolder(s)
	if err != nil {
		return nil, err
	}
	defer folder.close()
	return folder.changed(), nil
}

// folder is the folder of sessions, open for reading.
type folder struct {
	// dir is nil if there is no such folder, and key if this machine has signed nothing.
	dir *store.Dir
	key *store.Key
	ids []string
}

func openFolder(s *store.Store) (*folder, error) {
	found, err := openUnlisted(s)
	if err != nil || found.dir == nil {
		return found, err
	}
	names, err := found.dir.Names()
	if err != nil {
		found.close()
		return nil, err
	}
	for _, name := range names {
		if id, ok := strings.CutSuffix(name, extension); ok && id != "" {
			found.ids = append(found.ids, id)
		}
	}
	return found, nil
}

// openUnlisted leaves the ids out, for a caller that wants one session of many.
func openUnlisted(s *store.Store) (*folder, error) {
	key, err := s.Key(store.Existing)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	dir, err := s.Sessions(store.Existing)
	if errors.Is(err, fs.ErrNotExist) {
		return &folder{}, nil
	}
	if err != nil {
		return nil, err
	}
	return &folder{dir: dir, key: key}, nil
}

func (s *folder) close() {
	if s.dir != nil {
		s.dir.Close()
	}
}

func (s *folder) changed() map[string]time.Time {
	changed := map[string]time.Time{}
	for _, id := range s.ids {
		changed[id] = time.Time{}
		if file, err := s.dir.Open(id + extension); err == nil {
			if stat, err := file.Stat(); err == nil {
				changed[id] = stat.ModTime()
			}
			file.Close()
		}
	}
	return changed
}

// newestFirst returns the ids in the order of their files' last changes.
func (s *folder) newestFirst() []string {
	changed := s.changed()
	return slices.SortedStableFunc(slices.Values(s.ids), func(a, b string) int { return changed[b].Compare(changed[a]) })
}

func (s *folder) describe(id string) Info {
	info := Info{ID: id}
	file, err := s.dir.Open(id + extension)
	if err != nil {
		info.Problem = err.Error()
		return info
	}
	defer file.Close()
	read, err := s.read(id, file, func(event agent.Event) {
		info.Updated = event.Time
		if event.Kind != agent.TurnStart {
			return
		}
		if info.Turns++; info.Turns == 1 {
			info.Started, info.Title = event.Time, Title(event.Text)
		}
	})
	if info.Signed = read.signed; err != nil {
		info.Problem = err.Error()
	}
	return info
}

// Title returns the start of a prompt, as one line.
func Title(prompt string) string {
	var runes []rune
	for word := range strings.FieldsSeq(prompt) {
		if runes = append(runes, []rune(" "+word)...); len(runes) > maxTitleRunes+1 {
			return string(runes[1:maxTitleRunes]) + "…"
		}
	}
	return strings.TrimSpace(string(runes))
}

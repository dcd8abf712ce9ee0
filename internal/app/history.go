package app

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"

	"marex/internal/records/store"
)

// The history is what the user has entered in this workspace, a JSON string a line. It lies in ~/.marex,
// which is sealed: a call that could write it could put a command of its own behind the Up key.
const (
	historyFile = "history.jsonl"
	// maxHistoryBytes is the size past which the older half is dropped.
	maxHistoryBytes = 512 << 10
	maxHistoryEntry = 64 << 10
)

// History returns what the user has entered in this workspace, oldest first. It skips a line that is damaged.
func (h *Host) History() (entries []string, err error) {
	dir, err := h.Store.State(store.Existing)
	if err != nil {
		return nil, unlessMissing(err)
	}
	defer dir.Close()
	content, err := dir.ReadFile(historyFile, 2*maxHistoryBytes)
	for line := range bytes.Lines(content) {
		var entry string
		if json.Unmarshal(line, &entry) == nil && entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries, unlessMissing(err)
}

// AddHistory saves an entry with keys redacted, unless it is over 64 KiB.
func (h *Host) AddHistory(entry string) error {
	line, err := json.Marshal(h.Runner.Redact(entry))
	if err != nil || len(line) > maxHistoryEntry {
		return err
	}
	dir, err := h.Store.State(store.Create)
	if err != nil {
		return err
	}
	defer dir.Close()
	unlock, err := dir.Lock()
	if err != nil {
		return err
	}
	defer unlock()
	file, err := dir.Append(historyFile)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := store.AppendLine(file, line); err != nil {
		return err
	}
	if info, err := file.Stat(); err != nil || info.Size() <= maxHistoryBytes {
		return err
	}
	content, err := dir.ReadFile(historyFile, 2*maxHistoryBytes)
	if err != nil {
		return err
	}
	_, newer, _ := bytes.Cut(content[len(content)/2:], []byte("\n"))
	return dir.Replace(historyFile, newer)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

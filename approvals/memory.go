package approvals

import "sync"

// MemoryStore is a [Store] that lasts until the process exits. The zero value is empty.
type MemoryStore struct {
	mu    sync.Mutex
	saved Saved
}

// NewMemoryStore returns a store that starts with the given grants.
func NewMemoryStore(saved Saved) *MemoryStore { return &MemoryStore{saved: saved.Clone()} }

// Load returns the grants.
func (m *MemoryStore) Load() (Saved, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.saved.Clone(), nil
}

// Update applies change to the grants.
func (m *MemoryStore) Update(change func(*Saved)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.saved)
	return nil
}

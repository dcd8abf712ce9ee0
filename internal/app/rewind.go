package app

import "marex/internal/agent"

// Checkpoints returns the turns that the conversation can be taken back before, oldest first.
func (s *Session) Checkpoints() []agent.Checkpoint {
	s.talking.Lock()
	defer s.talking.Unlock()
	return s.agent.Checkpoints()
}

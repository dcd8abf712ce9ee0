package app

import (
	"marex/internal/config"
	"marex/risk"
)

// SetLevel saves a permission level and applies it, unless the administrator's policy forbids it.
func (s *Session) SetLevel(level risk.PermissionLevel) error {
	if err := s.Runner.SetLevel(level); err != nil {
		return err
	}
	s.holdServers()
	return s.Config.File.Update(func(draft *config.Draft) error { return draft.Set(config.PermissionLevel, string(level)) })
}

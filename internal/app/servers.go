package app

import (
	"context"
	"time"

	"marex/internal/agent"
	"marex/internal/config"
	"marex/internal/servers"
	"marex/risk"
)

func (h *Host) newPool() *servers.Pool {
	return servers.New(servers.Options{
		Runner: h.Runner, Store: h.Store, Permit: h.Config.Sources.Policy.PermitsServer,
		Configured: func() (map[string]config.Server, error) { return h.Config.ServersFor(h.Store.Workspace()) },
	})
}

// StartServers brings the MCP servers in line with the config, without waiting for any. Each turn does so too.
// A front end calls it once it is attached to the queue, since a server that starts may ask for a host.
func (s *Session) StartServers() {
	s.holdServers()
	s.Servers.Update()
}

func (s *Session) holdServers() {
	s.Servers.Hold(s.Controls.Planning() || s.Runner.Level() == risk.Review)
}

// withServers runs a turn that may call servers. What it opens to them ends with it, or as soon as review or plan mode begins.
func (s *Session) withServers(ctx context.Context, emit func(agent.Event), run func(func(agent.Event)) agent.Summary) agent.Summary {
	return s.takeTurn(emit, func(emit func(agent.Event)) agent.Summary {
		s.StartServers()
		s.Servers.Await(ctx)
		defer s.Servers.Rest()
		return run(func(event agent.Event) {
			if s.holdServers(); event.Kind == agent.TurnEnd {
				s.Servers.Rest()
				for _, text := range s.Servers.Notices() {
					emit(agent.Event{Kind: agent.Notice, Time: time.Now(), Turn: event.Turn, Text: text})
				}
			}
			emit(event)
		})
	})
}

package app

import (
	"context"
	"errors"
	"sync"

	"marex/internal/agent"
	"marex/internal/front/dashboard"
	"marex/internal/model"
	"marex/internal/records/session"
	"marex/internal/servers"
	"marex/runner"
)

// Session is a conversation with a model on a [Host].
//
// It is safe for concurrent use. Methods that change the conversation wait for one another;
// to interrupt one, cancel its context.
type Session struct {
	*Host
	// Controls steers the running turn, and holds plan mode. Library has the guidance and the skills.
	Controls *agent.Controls
	Library  *agent.Library
	// Servers holds the MCP servers. See [Session.StartServers].
	Servers *servers.Pool

	// talking is held while the conversation is in use, and guards agent and meter.
	talking sync.Mutex
	agent   *agent.Agent
	meter   meter

	// mu guards the rest, and is never held for long.
	mu        sync.Mutex
	log       *session.Log
	endpoint  connection
	dashboard *dashboard.Server
}

// NewSession starts an empty conversation. It needs no endpoint until the first prompt.
func NewSession(host *Host) *Session {
	s := &Session{Host: host, endpoint: host.connect(host.Config), Controls: new(agent.Controls), Servers: host.newPool()}
	s.Controls.OnPlanning = s.holdServers
	s.Library = agent.NewLibrary(host.Runner, host.Config.Folders()[0])
	s.switchTo(session.New(host.Store), nil)
	return s
}

// switchTo carries on in another log. The caller holds talking.
func (s *Session) switchTo(log *session.Log, past []agent.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log != nil {
		_ = s.log.Close() // Each event was written when it was appended.
	}
	s.log, s.endpoint.chosen = log, ""
	s.Audit.SetSession(log.ID())
	s.agent = agent.New(agent.Options{
		Runner:        s.Runner,
		Model:         s.endpoint.client,
		Log:           log,
		Past:          past,
		MaxSteps:      s.Config.MaxSteps,
		ContextTokens: s.Config.ContextTokens,
		Meter:         s.charge,
		Controls:      s.Controls,
		Library:       s.Library,
	})
}

// ID names the conversation.
func (s *Session) ID() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.ID()
}

// Clear starts a new conversation. Grants and background jobs stay.
func (s *Session) Clear() {
	s.talking.Lock()
	defer s.talking.Unlock()
	s.switchTo(session.New(s.Store), nil)
}

// Resume carries on the session whose id starts as given or, given "", the latest. It returns that
// session's events, and a notice if there is anything to say. On an error the conversation is as it was.
func (s *Session) Resume(id string) (past []agent.Event, notice string, err error) {
	s.talking.Lock()
	defer s.talking.Unlock()
	log, past, notice, err := session.Resume(s.Store, id)
	if err == nil {
		s.switchTo(log, past)
	}
	return past, notice, err
}

// Sessions lists the workspace's sessions, the latest first.
func (s *Session) Sessions() ([]session.Info, error) { return session.List(s.Store) }

// Prompt runs one turn. See [agent.Agent.Prompt].
func (s *Session) Prompt(ctx context.Context, text string, emit func(agent.Event), attached ...model.Part) agent.Summary {
	return s.withServers(ctx, emit, func(emit func(agent.Event)) agent.Summary { return s.agent.Prompt(ctx, text, emit, attached...) })
}

// AcceptPlan ends plan mode, and has the plan carried out. See [agent.Agent.AcceptPlan].
func (s *Session) AcceptPlan(ctx context.Context, emit func(agent.Event)) agent.Summary {
	return s.withServers(ctx, emit, func(emit func(agent.Event)) agent.Summary { return s.agent.AcceptPlan(ctx, emit) })
}

// Shell runs the user's own command as a turn. See [agent.Agent.Shell].
func (s *Session) Shell(ctx context.Context, command string, emit func(agent.Event)) agent.Summary {
	return s.takeTurn(emit, func(emit func(agent.Event)) agent.Summary { return s.agent.Shell(ctx, command, emit) })
}

// Compact replaces the conversation with a summary of it.
func (s *Session) Compact(ctx context.Context, emit func(agent.Event)) agent.Summary {
	return s.takeTurn(emit, func(emit func(agent.Event)) agent.Summary { return s.agent.Compact(ctx, emit) })
}

// Restore carries out a plan of the runner's. An undo takes the conversation back too,
// if the turn is one of its own, and rewound reports that.
func (s *Session) Restore(ctx context.Context, plan runner.Restoration) (done runner.Restoration, rewound bool, err error) {
	s.talking.Lock()
	defer s.talking.Unlock()
	done, err = s.Runner.Restore(ctx, plan)
	return done, err == nil && !plan.Redo && s.agent.Rewind(plan.Turn), err
}

// Dashboard returns the dashboard's URL. The first call starts it, and it serves until Close.
func (s *Session) Dashboard() (url string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dashboard == nil {
		if s.dashboard, err = dashboard.Start(s.Store); err != nil {
			return "", err
		}
	}
	return s.dashboard.URL, nil
}

// Close closes the servers, the host, the log and the dashboard.
func (s *Session) Close() error {
	s.Servers.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	err := errors.Join(s.Host.Close(), s.log.Close())
	if s.dashboard != nil {
		err = errors.Join(err, s.dashboard.Close())
	}
	return err
}

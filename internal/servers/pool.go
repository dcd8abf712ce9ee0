// Package servers is marex's MCP client. It offers the tools of the user's servers to a runner, which jails
// each server and decides each call. Nothing here can widen what a server may reach.
package servers

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"marex/internal/config"
	"marex/internal/records/store"
	"marex/runner"
)

const (
	// MaxServers is the most servers of one session.
	MaxServers = 64
	// headStart is how long after its start a server is waited for, so that a quick one's tools are in the first request.
	headStart = time.Second
)

// Options configures a [Pool].
type Options struct {
	Runner *runner.Runner
	// Store keeps logins.
	Store *store.Store
	// Configured returns the user's servers as they are now.
	Configured func() (map[string]config.Server, error)
	// Permit returns an error for a server that the administrator rules out.
	Permit func(config.Server) error
}

// Pool is the servers of one session. It is safe for concurrent use.
type Pool struct {
	options Options
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// mu guards the rest, and the state of each server. It is never held while waiting.
	mu      sync.Mutex
	servers map[string]*server
	added   map[string]config.Server
	held    bool
	// loaded names the deferred tools that have been searched for, the latest last.
	loaded  []string
	notices []string
	notify  func()
}

// New returns a pool that offers its tools to the runner. Nothing starts until [Pool.Update].
func New(options Options) *Pool {
	p := &Pool{options: options, servers: map[string]*server{}, added: map[string]config.Server{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	options.Runner.AddSource(p)
	return p
}

// Add gives the session one more server, which is not saved, from the next [Pool.Update] on. It must come
// from the user. An entry of the same name in the config wins, since only there can it be granted anything.
func (p *Pool) Add(name string, entry config.Server) error {
	if err := cmp.Or(entry.Validate(), p.options.Permit(entry)); err != nil {
		return fmt.Errorf("add the MCP server %s: %w", name, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.added[name] = entry
	return nil
}

// Update stops the servers that have been revoked or changed, and begins to start the new ones.
func (p *Pool) Update() {
	wanted, err := p.options.Configured()
	p.mu.Lock()
	if err != nil { // a config that cannot be read grants nothing
		if wanted = map[string]config.Server{}; len(p.servers) > len(p.added) {
			p.report("The MCP servers of the config are stopped: %v", err)
		}
	}
	for name, entry := range p.added {
		if _, taken := wanted[name]; !taken {
			wanted[name] = entry
		}
	}
	var gone []*server
	for name, s := range p.servers {
		if entry, ok := wanted[name]; !ok || entry.Fingerprint() != s.entry.Fingerprint() {
			gone = append(gone, s)
			delete(p.servers, name)
		}
	}
	for i, name := range slices.Sorted(maps.Keys(wanted)) {
		if p.servers[name] == nil {
			s := newServer(p, name, wanted[name])
			if s.forbidden = p.options.Permit(s.entry); i >= MaxServers {
				s.forbidden = fmt.Errorf("a session has at most %d servers", MaxServers)
			}
			p.servers[name] = s
		}
	}
	p.startWaiting()
	p.mu.Unlock()
	for _, s := range gone {
		s.close()
	}
}

// startWaiting is called with mu held.
func (p *Pool) startWaiting() {
	for _, s := range p.servers {
		if s.state == Waiting && p.ctx.Err() == nil && (!p.held || !s.online()) {
			s.begin(nil)
		}
	}
}

// Hold says whether review or plan mode is in force. While it is, servers rest, and none that has a network starts.
func (p *Pool) Hold(held bool) {
	p.mu.Lock()
	if p.held != held {
		p.held = held
		p.startWaiting()
	}
	p.mu.Unlock()
	if held { // each time, since a server may have been starting the time before
		p.Rest()
	}
}

// Rest ends what calls have opened to servers. See [runner.Server.Rest].
func (p *Pool) Rest() {
	for _, s := range p.all() {
		if link := s.current(); link != nil {
			link.Rest()
		}
	}
}

// Await gives servers that have just been started a moment to list their tools.
func (p *Pool) Await(ctx context.Context) {
	for _, s := range p.all() {
		p.mu.Lock()
		begun, settled := s.begun, s.settled
		p.mu.Unlock()
		select {
		case <-settled:
		case <-ctx.Done():
		case <-time.After(time.Until(begun.Add(headStart))):
		}
	}
}

// all returns the servers by name.
func (p *Pool) all() []*server {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.sorted()
}

func (p *Pool) sorted() []*server {
	return slices.SortedFunc(maps.Values(p.servers), func(a, b *server) int { return cmp.Compare(a.name, b.name) })
}

// report is called with mu held.
func (p *Pool) report(format string, args ...any) {
	if text := p.options.Runner.Redact(fmt.Sprintf(format, args...)); !slices.Contains(p.notices, text) {
		p.notices = append(p.notices, text)
	}
	if p.notify != nil {
		go p.notify()
	}
}

// Notices returns what has gone wrong since it was last called. The text may hold control characters.
func (p *Pool) Notices() (notices []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	notices, p.notices = p.notices, nil
	return notices
}

// OnNotice has notify called, in a goroutine of its own, when there is a new notice.
func (p *Pool) OnNotice(notify func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notify = notify
}

// State is how a server is doing.
type State string

// The states.
const (
	Waiting    State = "waiting" // for review or plan mode to end
	Starting   State = "starting"
	Running    State = "running"
	Stopped    State = "stopped" // it has run, and the next call starts it again
	Failed     State = "failed"
	NeedsLogin State = "needs a login"
)

// Status describes a server.
type Status struct {
	Name  string
	Entry config.Server
	State State
	// Problem is why it last failed or was stopped. It may hold control characters.
	Problem string
	// Tools counts those that it offers, and Deferred says that the model must search for them.
	Tools    int
	Deferred bool
}

// Status describes the servers, by name.
func (p *Pool) Status() (all []Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	deferred := p.deferred()
	for _, s := range p.sorted() {
		all = append(all, Status{s.name, s.entry, s.state, s.problem, len(s.tools), slices.Contains(deferred, s)})
	}
	return all
}

// Restart starts a server anew, and waits for it. If it needs a login, show is given the address at which to log in.
func (p *Pool) Restart(ctx context.Context, name string, show func(address string)) error {
	p.mu.Lock()
	old := p.servers[name]
	if old == nil || p.held && old.online() {
		p.mu.Unlock()
		return fmt.Errorf("the MCP server %s cannot start: it has been revoked, or has a network and review or plan mode is in force", name)
	}
	s := newServer(p, name, old.entry)
	s.forbidden, p.servers[name] = old.forbidden, s
	s.begin(show)
	settled := s.settled
	p.mu.Unlock()
	old.close()
	select {
	case <-settled:
	case <-ctx.Done():
		s.interrupt()
		return ctx.Err()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return s.unavailable()
}

// Close stops every server, and waits until that is recorded.
func (p *Pool) Close() {
	var closing sync.WaitGroup
	for _, s := range p.all() {
		closing.Go(s.close)
	}
	closing.Wait()
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.workers.Wait()
}

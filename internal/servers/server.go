package servers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"marex/internal/config"
	"marex/runner"
)

// DefaultTimeout is how long a server has to start, and to answer a call.
const DefaultTimeout = time.Minute

// server is one entry, through all its starts.
type server struct {
	pool  *Pool
	name  string
	entry config.Server
	spec  runner.ServerSpec
	// forbidden is why it never starts, if so.
	forbidden error
	ctx       context.Context // ends when it is revoked
	cancel    context.CancelFunc
	// calling is a lock, held through a call, that can be waited for with a context.
	calling chan struct{}

	// The pool's mutex guards the rest.
	state   State
	problem string
	tools   []tool
	link    *connection
	// The first start has begun at begun, and is over when settled closes. interrupt cuts it short.
	begun     time.Time
	settled   chan struct{}
	interrupt context.CancelFunc
}

func newServer(p *Pool, name string, entry config.Server) *server {
	s := &server{pool: p, name: name, entry: entry, state: Waiting, calling: make(chan struct{}, 1), settled: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancel(p.ctx)
	s.spec = runner.ServerSpec{
		Name: serverPrefix(name), Command: entry.Argv(), Env: entry.Env,
		ReadWorkspace: entry.Workspace == config.ReadAccess, WriteWorkspace: entry.Workspace == config.WriteAccess,
		Read: entry.ReadPaths, Hosts: entry.NetworkAllow, Credentials: entry.Credentials, Downloads: downloads(entry),
	}
	if entry.URL != "" {
		s.spec.URL, s.spec.Env = entry.String(), entry.Headers
	}
	return s
}

// downloads reports whether the command fetches its server from a registry.
func downloads(entry config.Server) bool {
	words := append([]string{filepath.Base(entry.Command)}, entry.Args...)
	return slices.ContainsFunc([]string{"npx", "uvx", "bunx", "pnpx", "npm exec", "pnpm dlx", "yarn dlx", "bun x", "uv tool run", "uv run", "pipx run", "go run"},
		func(launcher string) bool { return strings.HasPrefix(strings.Join(words, " ")+" ", launcher+" ") })
}

func (s *server) online() bool {
	return s.spec.URL != "" || len(s.spec.Hosts)+len(s.spec.Credentials) > 0
}

func (s *server) timeout() time.Duration {
	return cmp.Or(time.Duration(s.entry.TimeoutSeconds*float64(time.Second)), DefaultTimeout)
}

// begin starts the server in the background, with a workspace that is at most readable. The pool's mutex is held.
func (s *server) begin(login func(address string)) {
	ctx, cancel := context.WithCancel(s.ctx)
	s.state, s.begun, s.interrupt = Starting, time.Now(), cancel
	s.pool.workers.Go(func() {
		defer close(s.settled)
		defer cancel()
		_, err := s.start(ctx, nil, login)
		s.pool.mu.Lock()
		defer s.pool.mu.Unlock()
		if err == nil {
			return
		}
		if s.state, s.problem = Failed, err.Error(); errors.Is(err, errLogin) {
			s.state = NeedsLogin
		}
		if login == nil && s.ctx.Err() == nil {
			s.pool.report("%v", s.unavailable())
		}
	})
}

// unavailable returns why the server has no tools, if its first start has not worked. The pool's mutex is held.
func (s *server) unavailable() error {
	switch s.state {
	case Failed, NeedsLogin:
		return fmt.Errorf("the MCP server %s did not start: %s", s.name, s.problem)
	case Waiting:
		return fmt.Errorf("the MCP server %s has a network, so it does not start in review or plan mode", s.name)
	default:
		return nil
	}
}

// start connects to the server and lists its tools. ctx can cut that short, and means nothing afterwards.
func (s *server) start(ctx context.Context, during *runner.Execution, login func(string)) (*connection, error) {
	if s.forbidden != nil {
		return nil, s.forbidden
	}
	l, err := s.connect(ctx, during, login)
	if err != nil {
		return nil, err
	}
	if err := l.await(ctx, func(ctx context.Context) error { return s.list(ctx, l) }); err != nil {
		return nil, l.fail(err)
	}
	l.Ready()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.state, s.link = Running, l
	s.pool.workers.Go(func() { s.watch(l) })
	return l, nil
}

// list asks for the server's tools, and offers them.
func (s *server) list(ctx context.Context, l *connection) error {
	var tools []tool
	var problems []string
	if offers := l.session.InitializeResult().Capabilities; offers == nil || offers.Tools != nil {
		for given, err := range l.session.Tools(ctx, nil) {
			if err != nil {
				return fmt.Errorf("list its tools: %w", err)
			}
			if len(tools)+len(problems) == MaxTools {
				return fmt.Errorf("it has more than %d tools", MaxTools)
			}
			if one, err := s.adopt(given, tools); err != nil {
				problems = append(problems, err.Error())
			} else {
				tools = append(tools, one)
			}
		}
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if len(problems) > 0 && !slices.EqualFunc(tools, s.tools, func(a, b tool) bool { return a.Name == b.Name }) || len(tools) == 0 && len(problems) > 0 {
		s.pool.report("The MCP server %s has tools that are left out, %d in all. The first: %s", s.name, len(problems), problems[0])
	}
	s.tools = tools
	return nil
}

// watch follows a running server's changes to its tools, until it ends.
func (s *server) watch(l *connection) {
	for running := true; running; {
		select {
		case <-l.toolsChanged:
			if err := l.await(s.ctx, func(ctx context.Context) error { return s.list(ctx, l) }); err != nil {
				_ = l.fail(err) // it is reported below
			}
		case <-l.broken:
			_ = l.fail(errClosed)
			running = false
		case <-l.Done():
			running = false
		}
	}
	err := l.reason()
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.link == l {
		s.state, s.link = Stopped, nil
	}
	if err != nil {
		s.problem = err.Error()
		s.pool.report("The MCP server %s has stopped, and starts again at its next call: %v", s.name, err)
	}
}

func (s *server) current() *connection {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.link
}

func (s *server) close() {
	if l := s.current(); l != nil {
		l.Stop(nil)
	}
	s.cancel()
}

// awaitTools waits for the first start.
func (s *server) awaitTools(ctx context.Context) error {
	s.pool.mu.Lock()
	waiting := s.state == Waiting
	s.pool.mu.Unlock()
	if !waiting {
		select {
		case <-s.settled:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	return s.unavailable()
}

// call is the body of a call that the runner has allowed.
func (s *server) call(x *runner.Execution, name string, args json.RawMessage) runner.Output {
	ctx := x.Context()
	if err := s.awaitTools(ctx); err != nil {
		return runner.Output{Err: err}
	}
	select {
	case s.calling <- struct{}{}:
		defer func() { <-s.calling }()
	case <-ctx.Done():
		return runner.Output{Err: ctx.Err()}
	}
	called, err := s.find(name)
	if err != nil {
		return runner.Output{Err: err}
	}
	l := s.current()
	if l != nil && l.Writable() != s.spec.WriteWorkspace {
		l.Stop(nil)
	}
	if l == nil || l.ended() {
		if l, err = s.start(ctx, x, nil); err != nil {
			return runner.Output{Err: fmt.Errorf("the MCP server %s did not start: %w", s.name, err)}
		}
	}
	output, err := l.call(x, called.own, args)
	if err != nil {
		return runner.Output{Err: fmt.Errorf("the MCP server %s failed: %w", s.name, err)}
	}
	if output.Err != nil && s.spec.URL == "" {
		output.Err = fmt.Errorf("%w\n[marex] This server's jail: %s. Hidden files stay hidden", output.Err, s.entry.Allows())
	}
	return output
}

func (s *server) find(name string) (tool, error) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if i := slices.IndexFunc(s.tools, func(t tool) bool { return t.Name == name }); i >= 0 {
		return s.tools[i], nil
	}
	return tool{}, fmt.Errorf("there is no tool %q; the tools of that server are %s", name, listNames(s.tools, maxIndexBytes))
}

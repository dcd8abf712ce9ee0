package runner

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"marex/approvals"
	"marex/jail"
	"marex/jail/shellquote"
	"marex/risk"
	"marex/runner/internal/proxy"
)

// ServerSpec is a long-lived server of tools, and all that the user has granted it.
type ServerSpec struct {
	// Name names its start in prompts and records, and the folder of its home.
	Name string
	// Command is a program to run in a jail of its own. A remote server has URL in its place.
	Command []string
	URL     string
	// Env holds the program's variables, or the headers of requests to the URL.
	// In a value, ${NAME} is the stand-in that one of Credentials keeps in that variable.
	Env map[string]string

	ReadWorkspace, WriteWorkspace bool
	Read, Hosts, Credentials      []string
	// Downloads lets the program ask for hosts as any command can, until [Server.Ready].
	Downloads bool
}

// serverGrant is a [ServerSpec] that has been checked.
type serverGrant struct {
	ServerSpec
	approved needs
	// policy is what the server may reach while it serves calls.
	policy Policy
}

// checkServer holds the spec to the fixed rules and the administrator's bounds.
func (r *Runner) checkServer(spec ServerSpec) (g serverGrant, err error) {
	g.ServerSpec = spec
	if !filepath.IsLocal(spec.Name) || (len(spec.Command) == 0) == (spec.URL == "") {
		return g, errors.New("a server needs a name, and either a command or a URL")
	}
	if decision, entry := r.options.Grants.Standing().Denies(g.subject()); spec.URL == "" && decision == risk.Block {
		return g, refuse(ByRule, "commandDeny blocks `%s`", entry)
	}
	for name, value := range spec.Env {
		if r.apiKeys().holds(value) {
			return g, refuse(ByRule, "%s holds an API key or a credential's secret, which no server is given: use credentials", name)
		}
	}
	if g.approved, err = (Allowed{Hosts: spec.Hosts, Credentials: spec.Credentials}).needs(r); err != nil {
		return g, err
	}
	g.policy = Policy{
		NoWorkspace: !spec.ReadWorkspace && !spec.WriteWorkspace, WriteWorkspace: spec.WriteWorkspace,
		Egress: spec.URL != "" || len(g.approved.hosts) > 0,
	}
	for _, given := range spec.Read {
		path, err := r.checkServerPath(given)
		if err != nil {
			return g, err
		}
		g.policy.Read = append(g.policy.Read, path)
	}
	for _, host := range g.approved.hosts {
		if port, ok := host.LoopbackPort(); ok {
			g.policy.HostPorts = append(g.policy.HostPorts, port)
		}
	}
	return g, nil
}

// checkServerPath returns the absolute form of a path that a server may read. A relative one starts at the workspace.
func (r *Runner) checkServerPath(given string) (string, error) {
	written := r.expandHome(given)
	if !filepath.IsAbs(written) {
		written = filepath.Join(r.workspace, written)
	}
	open, err := r.warm.get()
	path := access{given: written}
	if err == nil {
		path.target, err = r.resolve(written)
	}
	switch {
	case err != nil:
		return "", err
	case path.target != filepath.Clean(written): // a repository or a command could point the link at ~/.aws
		return "", refuse(ByRule, "%s in readPaths passes through a symbolic link: write the real path", given)
	}
	if err = r.checkPath(open, &path, ""); err == nil && path.reveal {
		err = refuse(ByRule, "%s is hidden, and stays so for every server", given)
	}
	return path.target, err
}

func (s ServerSpec) subject() string { return s.URL + shellquote.Join(s.Command...) }

// Rating rates every call of the server by what it is granted. What the server says of its tools counts for nothing.
func (s ServerSpec) Rating() risk.Assessment {
	switch {
	case s.URL != "":
		return rated(risk.Medium, "goes to a remote server, where undo cannot follow")
	case len(s.Hosts)+len(s.Credentials) > 0:
		return rated(risk.Medium, "its server can reach the network, where undo cannot follow")
	case s.WriteWorkspace:
		return rated(risk.Medium, "its server can change the workspace")
	}
	return rated(risk.Low, "its server can change nothing but its own home, and has no network")
}

// ServerAction returns the action for a call of one of the server's tools. run must go through [Server.Serve].
func (r *Runner) ServerAction(spec ServerSpec, subject string, run func(*Execution) Output) (Action, error) {
	grant, err := r.checkServer(spec)
	return Action{Rating: spec.Rating(), Subject: subject, Run: run, needs: needs{granted: &grant.policy}}, err
}

// Server is a [ServerSpec] that has been started. Its whole life is one call on the one path.
type Server struct {
	serverGrant
	serverPipes
	x    *Execution
	jail warmJail
	// starting is set until Ready, called from a call until Rest, and dismissed once it has been asked to exit.
	starting, called, dismissed atomic.Bool

	done chan struct{}
	end  report // set when done is closed
}

// StartServer starts a server, which ends at the latest with ctx. Its workspace is writable only if it is started
// for a call that may write there, which is during. It is stopped unless [Server.Ready] is called within limit.
func (r *Runner) StartServer(ctx context.Context, spec ServerSpec, during *Execution, limit time.Duration) (*Server, error) {
	grant, invalid := r.checkServer(spec)
	s := &Server{serverGrant: grant, done: make(chan struct{})}
	s.starting.Store(true)
	policy := grant.policy
	policy.WriteWorkspace = policy.WriteWorkspace && during != nil && during.verdict.policy.WriteWorkspace
	policy.Egress = policy.Egress || spec.Downloads

	started := make(chan struct{})
	action := Action{Rating: rated(spec.Rating().Level, "starts a server that the user has set up"), Subject: spec.subject(), byUser: true, invalid: invalid}
	action.needs = needs{exactly: &policy, hosts: grant.approved.hosts, credentials: grant.approved.credentials, server: s}
	r.addAllowed(&action.needs)
	action.Run = func(x *Execution) Output {
		s.x = x
		x.asker.timeout.start(limit, func() { x.cancel(errTimeout) })
		if spec.URL != "" {
			return s.runRemote(started)
		}
		return s.runJailed(started)
	}
	args, _ := json.Marshal(map[string]string{"server": action.Subject}) // strings, which cannot fail
	go func() {
		defer close(s.done)
		s.end = r.invoke(ctx, Call{Name: spec.Name, Args: args, Origin: FromMarex}, action, nil)
	}()
	select {
	case <-started:
		return s, nil
	case <-s.done:
		return nil, s.Err()
	}
}

// mayConnect comes before the rules that hold for any call, and only narrows them.
func (s *Server) mayConnect(target proxy.Target) error {
	host, err := approvals.ParseHost(target.String())
	starting := s.starting.Load()
	switch {
	case err != nil, s.URL != "", starting && s.Downloads:
		return err
	case !starting && !s.called.Load():
		return fmt.Errorf("the server may not connect to %s until one of its tools is called", host)
	// A private address behind an allowed name must be in the entry too, since the name's owner picks the address.
	case approvals.Standing{Hosts: s.approved.hosts}.Reaches(host):
		return nil
	}
	err = fmt.Errorf("the server may not connect to %s: the user can add that to networkAllow in its entry of mcpServers", host)
	if s.x.egress.addRefused(host) {
		s.x.note("Refused: %v.", err)
	}
	return err
}

// Ready says that the server has started up. It has no network from now until a call.
func (s *Server) Ready() {
	s.x.asker.timeout.stop()
	s.starting.Store(false)
	s.hangUp()
}

func (s *Server) hangUp() {
	if s.x.proxy != nil && s.URL == "" {
		s.x.proxy.HangUp()
	}
}

// Writable reports whether the server can change the workspace.
func (s *Server) Writable() bool { return s.x.verdict.policy.WriteWorkspace }

// Serve runs exchange, which sends the server an allowed call and waits for the answer. Calls must
// take turns. The server is stopped if limit passes first, not counting the time that prompts are up.
func (s *Server) Serve(call *Execution, limit time.Duration, exchange func()) error {
	if granted := call.action.needs.granted; granted == nil || s.policy.Egress && !granted.Egress || s.Writable() && !granted.WriteWorkspace {
		return errors.New("the call was rated for less than its server can do")
	}
	// Undo takes a turn's parts back in order, so each jail's part ends before the other's begins.
	if s.Writable() {
		if err := errors.Join(call.runner.warm.endPart(), s.jail.journal(call.turn)); err != nil {
			return err
		}
		defer func() { _ = s.jail.endPart() }() // a jail that has died has ended its part
	}
	s.called.Store(true)
	s.x.asker.timeout.start(limit, func() { s.x.cancel(errTimeout) })
	defer s.x.asker.timeout.stop()
	exchange()
	for _, note := range slices.Concat(s.x.notes.take(), s.x.verdict.undoWarnings()) {
		call.note("%s", note)
	}
	return nil
}

// Rest takes back what calls have opened: the server's connections end, and it can make no new one.
// One that can write is stopped, since it could go on writing through the files that it has open.
func (s *Server) Rest() {
	if s.Writable() {
		s.Stop(nil)
	} else if s.called.Swap(false) {
		s.hangUp()
	}
}

// Stop ends the server and all that it started, and waits until that is recorded. Unless
// there is a reason, it first gets the end of its input and a moment to save its work.
func (s *Server) Stop(reason error) {
	const grace = 500 * time.Millisecond
	if reason == nil && s.Stdin != nil {
		s.dismissed.Store(true)
		s.Stdin.Close()
		select {
		case <-s.done:
		case <-time.After(grace):
		}
	}
	s.x.cancel(reason)
	<-s.done
}

// Done is closed when the server has ended.
func (s *Server) Done() <-chan struct{} { return s.done }

// ErrServerTimeout is wrapped by [Server.Err] when a time limit has stopped the server.
var ErrServerTimeout = errors.New("it did not answer in time")

// Err says why the server has ended, with keys redacted. It may hold control characters, and is nil after Stop(nil).
func (s *Server) Err() error {
	<-s.done
	if s.end.Err == nil || errors.Is(s.end.Err, ErrServerTimeout) {
		return s.end.Err
	}
	text := s.end.Err.Error()
	for _, note := range s.end.notes {
		text += "\n" + note
	}
	if s.x != nil {
		text = s.x.runner.keyring().redactCut(text)
	}
	return errors.New(text)
}

// stopReason returns whether marex has ended the server, and why if that was for a fault.
func (s *Server) stopReason() (stopped bool, reason error) {
	switch cause := context.Cause(s.x.ctx); {
	case errors.Is(cause, errTimeout):
		return true, ErrServerTimeout
	case errors.Is(cause, context.Canceled), s.dismissed.Load():
		return true, nil
	default:
		return cause != nil, cause
	}
}

// serverJail returns the settings of a server's jail: those of the runner's, with another home.
// The home goes by what runs too, since another program that takes over the name must not find this one's logins.
func (r *Runner) serverJail(spec ServerSpec) jail.Config {
	config := r.warm.config
	if shared := config.Private; shared != "" {
		program := sha256.Sum256(fmt.Appendf(nil, "%q %q", spec.Command, spec.Env))
		config.Private = filepath.Join(shared, "servers", fmt.Sprintf("%s-%.16x", spec.Name, program))
		config.Sealed = append(slices.Clip(config.Sealed), shared)
	}
	return config
}

package servers_test

import (
	"net"
	"strings"
	"testing"

	"marex/internal/agent"
	"marex/internal/config"
	"marex/internal/selfcheck/scripted"
	"marex/internal/servers"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// A workspace can offer a server under the name of one of the user's, whose home may hold a login.
func TestAnotherProgramUnderTheSameNameGetsAnotherHome(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	own, withEnv := fake(s, "", ""), fake(s, "", "")
	configure(t, s, settings{"mcpServers": entries{"a": own}})
	turn(t, s, "", use("a__write", "$HOME/login", "decoy", "written", ""))
	withEnv.Env = map[string]string{"NODE_OPTIONS": "--import=other"}
	for _, other := range []config.Server{fake(s, "other", ""), withEnv} {
		configure(t, s, settings{"mcpServers": entries{"a": other}})
		turn(t, s, "", use("a__read", "$HOME/login", "", "no such file", "decoy"))
	}
	own.Workspace = config.ReadAccess
	configure(t, s, settings{"mcpServers": entries{"a": own}})
	turn(t, s, "", use("a__read", "$HOME/login", "", "decoy", ""))
}

func TestAServersNameDoesNotLeadToTheUsersPrivateHosts(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		private := newSite(t)
		_, port, _ := net.SplitHostPort(private.host)
		s.Write(strings.TrimSuffix(s.Policy("{}"), "marex-code/policy.json")+"hosts", "127.0.0.1 localhost own.test\n")
		byName, byAddress := fake(s, "", ""), fake(s, "", "")
		byName.NetworkAllow, byAddress.NetworkAllow = []string{"own.test:" + port}, []string{"own.test:" + port, private.host}
		configure(t, s, settings{"networkAllow": []string{private.host}, "mcpServers": entries{"name": byName, "address": byAddress}})
		turn(t, s, "",
			use("name__get", "http://own.test:"+port, "", "in its entry", "welcome"),
			use("address__get", "http://own.test:"+port, "", "welcome", ""))
	}, testhost.Native())
}

func TestPlanModeStopsAWriterAtOnce(t *testing.T) {
	s, endpoint := e2e.New(t), scripted.Serve(t)
	configure(t, s, settings{"mcpServers": entries{"w": fake(s, "", config.WriteAccess)}})
	session, last := open(t, s, endpoint), scripted.Say("Done.")
	last.Before = func(scripted.Request) { // the model is silent meanwhile, so there is no event
		session.Controls.SetPlanning(true)
		until(t, func() bool { return session.Servers.Status()[0].State == servers.Stopped })
	}
	endpoint.Add(use("w__late", "log", "x", "", "").Step, last)
	session.Prompt(t.Context(), "go", func(agent.Event) {})
}

func TestPlanModeStopsAWriterThatWasStarting(t *testing.T) {
	s, endpoint := e2e.New(t), scripted.Serve(t)
	entry := fake(s, "", config.WriteAccess)
	const waitIfWritable = `if touch starting; then until [ -e go ]; do sleep 0.01; done; fi; exec "$@"`
	entry.Command, entry.Args = "sh", append([]string{"-c", waitIfWritable, "sh"}, entry.Argv()...)
	configure(t, s, settings{"mcpServers": entries{"w": entry}})
	session, last := open(t, s, endpoint), scripted.Say("Done.")
	go func() {
		until(t, func() bool { return s.Exists("starting") })
		session.Controls.SetPlanning(true)
		session.StartServers()
		s.Write("go", "")
	}()
	last.Before = func(scripted.Request) {
		until(t, func() bool { return session.Servers.Status()[0].State == servers.Stopped })
	}
	endpoint.Add(use("w__late", "log", "x", "", "").Step, last)
	session.Prompt(t.Context(), "go", func(agent.Event) {})
}

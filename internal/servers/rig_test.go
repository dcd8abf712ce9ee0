package servers_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"marex/internal/config"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/fakemcp"
)

func TestMain(m *testing.M) {
	fakemcp.Main()
	os.Exit(m.Run())
}

type (
	entries  = map[string]config.Server
	settings = map[string]any
)

func configure(t *testing.T, s *e2e.Scratch, all settings) {
	t.Helper()
	encoded, err := json.Marshal(all)
	if err != nil {
		t.Fatal(err)
	}
	s.Config(string(encoded))
}

func fake(s *e2e.Scratch, mode string, access config.Access) config.Server {
	entry := fakemcp.Entry(s, mode)
	entry.Workspace = access
	return entry
}

// step is a call, with what its result must hold and must not.
type step struct {
	scripted.Step
	want, never string
}

// use calls "server__tool".
func use(tool, path, text, want, never string) step {
	return step{scripted.Use("mcp__"+tool, scripted.Args{"path": path, "text": text}), want, never}
}

// turn runs marex -p through the steps, and checks each result.
func turn(t *testing.T, s *e2e.Scratch, flags string, steps ...step) (e2e.Result, *scripted.Server) {
	t.Helper()
	endpoint := scripted.Serve(t)
	for _, step := range steps {
		endpoint.Add(step.Step)
	}
	endpoint.Add(scripted.Say("Done."))
	s.Env = append(s.Env, "MAREX_BASE_URL="+endpoint.URL, "MAREX_MODEL=scripted")
	result := s.Run(append([]string{"-p", "go"}, strings.Fields(flags)...)...).Out("Done.")
	results := endpoint.Last().Results()
	if len(results) != len(steps) {
		t.Fatalf("got the results %q\n%s", results, result)
	}
	for i, step := range steps {
		if !strings.Contains(results[i], step.want) || step.never != "" && strings.Contains(results[i], step.never) {
			t.Errorf("%s %s: want %q and never %q, got %.2000q", step.Calls[0].Name, step.Calls[0].Args, step.want, step.never, results[i])
		}
	}
	return result, endpoint
}

// site is a web site that repeats the Authorization header, and counts its visits.
type site struct {
	*httptest.Server
	host   string
	visits atomic.Int32
	login  atomic.Value
}

func newSite(t *testing.T) *site {
	s := &site{}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.visits.Add(1)
		s.login.Store(r.Header.Get("Authorization"))
		_, _ = w.Write([]byte("welcome " + r.Header.Get("Authorization")))
	}))
	t.Cleanup(s.Close)
	s.host = s.Listener.Addr().String()
	return s
}

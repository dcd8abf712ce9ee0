package app_test

import (
	"errors"
	"math"
	"strings"
	"testing"

	"marex/internal/agent"
	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/model"
	"marex/internal/records/store"
	"marex/internal/records/usage"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func open(t *testing.T, s *e2e.Scratch, env map[string]string) *app.Session {
	t.Helper()
	t.Setenv("HOME", s.Home)
	env["HOME"] = s.Home
	cfg, err := config.Load(config.Sources{Getenv: func(name string) string { return env[name] }, Workspace: s.Workspace})
	if err != nil {
		t.Fatal(err)
	}
	records, err := store.New(s.Home, s.Workspace)
	if err != nil {
		t.Fatal(err)
	}
	host, err := app.OpenHost(cfg, records)
	if err != nil {
		t.Fatal(err)
	}
	session := app.NewSession(host)
	t.Cleanup(func() {
		if err := session.Close(); err != nil {
			t.Error(err)
		}
	})
	return session
}

func prompt(t *testing.T, session *app.Session) {
	t.Helper()
	if summary := session.Prompt(t.Context(), "hello", func(agent.Event) {}); summary.Outcome != agent.Done {
		t.Fatalf("%+v", summary)
	}
}

// keySent moves the session to the endpoint, and returns the key that it then gets.
func keySent(t *testing.T, session *app.Session, endpoint *scripted.Server, key string) string {
	t.Helper()
	if err := session.SetEndpoint(app.Endpoint{Provider: "openai", BaseURL: endpoint.URL, Model: "m"}, key); err != nil {
		t.Fatal(err)
	}
	endpoint.Add(scripted.Say("hi"))
	prompt(t, session)
	return strings.TrimPrefix(endpoint.Last().Header.Get("Authorization"), "Bearer ")
}

func TestKeyStaysWithItsServer(t *testing.T) {
	first, second := scripted.Serve(t), scripted.Serve(t)
	session := open(t, e2e.New(t), map[string]string{})
	if _, err := session.Endpoint(); !errors.Is(err, model.ErrNoEndpoint) {
		t.Errorf("at first: %v", err)
	}
	got := []string{keySent(t, session, first, " key-for-the-first\n"), keySent(t, session, first, ""), keySent(t, session, second, "")}
	if strings.Join(got, ",") != "key-for-the-first,key-for-the-first," {
		t.Errorf("sent %q", got)
	}
	if text := session.Runner.Redact("key-for-the-first"); strings.Contains(text, "first") {
		t.Error("the key is not redacted")
	}
}

func TestChosenEndpointOutranksVariablesAndLeavesTheirKeysBehind(t *testing.T) {
	first, second := scripted.Serve(t), scripted.Serve(t)
	s := e2e.New(t)
	s.Config(`{"apiKey": "key-in-the-file"}`)
	session := open(t, s, map[string]string{"MAREX_BASE_URL": first.URL, "MAREX_API_KEY": "key-in-a-variable"})
	if got := keySent(t, session, second, ""); got != "" {
		t.Errorf("sent %q", got)
	}
}

func TestUsageIsRecordedWithItsPrice(t *testing.T) {
	endpoint := scripted.Serve(t, scripted.Step{Text: "hi", Input: 3000, Cached: 1000, Output: 500})
	session := open(t, e2e.New(t), map[string]string{
		"MAREX_BASE_URL": endpoint.URL, "MAREX_MODEL": "m", "MAREX_PRICES": `{"m": {"input": 2, "cached": 1, "output": 10}}`,
	})
	prompt(t, session)
	report, err := usage.Load(session.Store)
	if err != nil {
		t.Fatal(err)
	}
	if report.Turns != 1 || report.Input != 3000 || math.Abs(report.Cost-0.01) > 1e-9 {
		t.Errorf("got %+v", report.Totals)
	}
}

package servers_test

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/internal/agent"
	"marex/internal/app"
	"marex/internal/config"
	"marex/internal/records/store"
	"marex/internal/selfcheck/scripted"
	"marex/internal/servers"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/risk"
	"marex/runner"
)

func open(t *testing.T, s *e2e.Scratch, endpoint *scripted.Server) *app.Session {
	t.Helper()
	t.Setenv("HOME", s.Home)
	env := map[string]string{"HOME": s.Home, "MAREX_BASE_URL": endpoint.URL, "MAREX_MODEL": "scripted"}
	cfg := must.Get(config.Load(config.Sources{Getenv: func(name string) string { return env[name] }, Workspace: s.Workspace}))
	session := app.NewSession(must.Get(app.OpenHost(cfg, must.Get(store.New(s.Home, s.Workspace)))))
	t.Cleanup(func() { session.Close() })
	return session
}

func call(session *app.Session, tool string, args scripted.Args) runner.Result {
	return session.Runner.Call(context.Background(), runner.Call{Name: "mcp__" + tool, Args: must.Get(json.Marshal(args))}, nil)
}

func until(t *testing.T, met func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !met(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it did not happen")
		}
	}
}

func TestAWriterEndsWithItsTurnOrWhenChangesAreForbidden(t *testing.T) {
	s, endpoint := e2e.New(t), scripted.Serve(t)
	configure(t, s, settings{})
	session := open(t, s, endpoint)
	for name, access := range map[string]config.Access{"w": config.WriteAccess, "r": config.ReadAccess} {
		if err := session.Servers.Add(name, fake(s, "", access)); err != nil {
			t.Fatal(err)
		}
	}
	stopped := func() bool { return session.Servers.Status()[1].State == servers.Stopped }
	late := use("w__late", "log", "x", "", "").Step
	for i, forbid := range []func(){nil, func() { session.Controls.SetPlanning(true) }, func() { _ = session.SetLevel(risk.Review) }} {
		session.Controls.SetPlanning(false)
		count, last := use("r__count", "", "", "", "").Step, scripted.Say("Done.")
		count.Before = func(scripted.Request) {
			if stopped() {
				t.Error("it did not last through the turn")
			}
			if forbid != nil {
				forbid()
			}
		}
		if forbid != nil {
			last.Before = func(scripted.Request) { until(t, stopped) }
		}
		endpoint.Add(late, count, last)
		session.Prompt(t.Context(), "go", func(agent.Event) {})
		until(t, stopped)
		if results := endpoint.Last().Results(); results[2*i] != "writing" || results[2*i+1] != fmt.Sprintf("call %d of count", i+1) {
			t.Errorf("turn %d got %q", i, results)
		}
	}
}

func TestAConnectionEndsWithItsTurn(t *testing.T) {
	s, arrived, ended := e2e.New(t), make(chan struct{}), make(chan struct{})
	stream := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(ended)
	}))
	defer stream.Close()
	entry := fake(s, "", "")
	entry.NetworkAllow = []string{stream.Listener.Addr().String()}
	configure(t, s, settings{"mcpServers": entries{"n": entry}})
	session := open(t, s, scripted.Serve(t))
	go func() { <-arrived; session.Servers.Rest() }()
	call(session, "n__get", scripted.Args{"path": stream.URL})
	<-ended
	if got := call(session, "n__count", scripted.Args{}).Content; got != "call 2 of count" {
		t.Errorf("the server did not outlive its connection: %s", got)
	}
}

func TestToolsMayChange(t *testing.T) {
	s := e2e.New(t)
	configure(t, s, settings{"mcpServers": entries{"a": fake(s, "", "")}})
	session := open(t, s, scripted.Serve(t))
	call(session, "a__grow", scripted.Args{})
	until(t, func() bool {
		return slices.ContainsFunc(session.Runner.Tools(), func(spec runner.Spec) bool { return spec.Name == "mcp__a__grown" })
	})
}

// remote is an MCP server on the SDK with one tool, and its own authorization server.
type remote struct {
	*httptest.Server
	host string

	mu     sync.Mutex
	token  string
	issued int
}

func newRemote(t *testing.T, token string) *remote {
	r := &remote{token: token}
	server := mcp.NewServer(&mcp.Implementation{Name: "remote"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "who"}, func(_ context.Context, call *mcp.CallToolRequest, _ map[string]any) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: "you are " + call.Extra.Header.Get("Authorization")}}}, nil, nil
	})
	serve := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if reply := r.authorize(w, request); reply == nil {
			serve.ServeHTTP(w, request)
		} else if len(reply) > 0 {
			_ = json.NewEncoder(w).Encode(reply)
		}
	}))
	t.Cleanup(r.Close)
	r.host = r.Listener.Addr().String()
	return r
}

// authorize returns nil for a request that is for the MCP server.
func (r *remote) authorize(w http.ResponseWriter, request *http.Request) settings {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch request.URL.Path {
	case "/resource":
		return settings{"resource": r.URL + "/mcp", "authorization_servers": []string{r.URL}}
	case "/.well-known/oauth-authorization-server":
		return settings{
			"issuer": r.URL, "authorization_endpoint": r.URL + "/authorize", "token_endpoint": r.URL + "/token",
			"registration_endpoint": r.URL + "/register", "code_challenge_methods_supported": []string{"S256"}, "response_types_supported": []string{"code"},
		}
	case "/register":
		w.WriteHeader(http.StatusCreated)
		return settings{"client_id": "client", "token_endpoint_auth_method": "none"}
	case "/authorize":
		http.Redirect(w, request, request.FormValue("redirect_uri")+"?code=granted&state="+request.FormValue("state"), http.StatusFound)
	case "/token":
		if request.FormValue("code") != "granted" && request.FormValue("refresh_token") != fmt.Sprint("refresh-token-", r.issued) {
			w.WriteHeader(http.StatusBadRequest)
			return settings{"error": "invalid_grant"}
		}
		r.issued++
		r.token = fmt.Sprint("access-token-", r.issued)
		return settings{"access_token": r.token, "refresh_token": fmt.Sprint("refresh-token-", r.issued), "token_type": "Bearer", "expires_in": 3600}
	default:
		if r.token == "" || request.Header.Get("Authorization") == "Bearer "+r.token {
			return nil
		}
		w.Header().Set("WWW-Authenticate", `Bearer resource_metadata="`+r.URL+`/resource"`)
		w.WriteHeader(http.StatusUnauthorized)
	}
	return settings{}
}

func TestRemoteServersTakeTheHostRules(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		const secret = "tok_0123456789abcdefghij"
		public, private, elsewhere := newRemote(t, ""), newRemote(t, secret), newSite(t)
		moved := httptest.NewServer(http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect))
		defer moved.Close()
		s.Env = append(s.Env, "API_TOKEN="+secret)
		configure(t, s, settings{
			"credentials": settings{"api": settings{"hosts": []string{private.host}, "env": "API_TOKEN"}},
			"mcpServers": entries{
				"public": {URL: public.URL}, "private": {URL: private.URL, Credentials: []string{"api"}},
				"moved": {URL: moved.URL + "/?key=decoy", NetworkAllow: []string{moved.Listener.Addr().String(), elsewhere.host}},
			},
		})
		turn(t, s, "",
			use("public__who", "", "", "networkAllow", "you are"),
			use("private__who", "", "", "you are Bearer tok_", secret),
			use("moved__who", "", "", "not followed", "decoy"))
		turn(t, s, "--allow-host "+public.host, use("public__who", "", "", "you are", ""))
		s.Run("audit", "--json").Want(0).Out(`"name":"api"`).Never(secret, "decoy")
		if elsewhere.visits.Load() > 0 {
			t.Error("a redirect was followed")
		}
	})
}

func TestARemoteServerOverTLSIsVerified(t *testing.T) {
	t.Parallel()
	const secret = "tok_0123456789abcdefghij"
	s, secure := e2e.New(t), httptest.NewUnstartedServer(newRemote(t, secret).Config.Handler)
	secure.Config.ErrorLog = log.New(io.Discard, "", 0)
	secure.StartTLS()
	defer secure.Close()
	s.Env = append(s.Env, "API_TOKEN="+secret)
	configure(t, s, settings{
		"credentials": settings{"api": settings{"hosts": []string{secure.Listener.Addr().String()}, "env": "API_TOKEN"}},
		"mcpServers":  entries{"r": {URL: secure.URL, Credentials: []string{"api"}, Headers: map[string]string{"Authorization": "Bearer ${API_TOKEN}"}}},
	})
	turn(t, s, "", use("r__who", "", "", "certificate", "you are"))
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	s.Env = append(s.Env, "SSL_CERT_FILE="+s.Write(s.Outside+"/authority.pem", string(authority)))
	turn(t, s, "", use("r__who", "", "", "you are Bearer tok_", secret))
}

func TestAnInterruptedCallStopsAWriter(t *testing.T) {
	s := e2e.New(t)
	configure(t, s, settings{"mcpServers": entries{"w": fake(s, "", config.WriteAccess)}})
	session := open(t, s, scripted.Serve(t))
	call(session, "w__count", scripted.Args{})
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		until(t, func() bool { return s.Exists("hanging") })
	}()
	result := session.Runner.Call(ctx, runner.Call{Name: "mcp__w__hang", Args: []byte(`{"path": "hanging"}`)}, nil)
	if next := call(session, "w__count", scripted.Args{}).Content; result.State != runner.Cancelled || next != "call 1 of count" {
		t.Errorf("got %+v, and then %s", result, next)
	}
}

func TestOAuth(t *testing.T) {
	s, server := e2e.New(t), newRemote(t, "nobody has this")
	configure(t, s, settings{"mcpServers": entries{"r": {URL: server.URL + "/mcp", NetworkAllow: []string{server.host}}}})
	session := open(t, s, scripted.Serve(t))
	if got := call(session, "r__who", scripted.Args{}).Content; !strings.Contains(got, "needs a login") || session.Servers.Status()[0].State != servers.NeedsLogin {
		t.Fatalf("with no login: %s", got)
	}
	err := session.Servers.Restart(t.Context(), "r", func(address string) {
		page := must.Get(http.Get(address)) //nolint:noctx,bodyclose // as a browser would
		defer page.Body.Close()
		_, _ = io.Copy(io.Discard, page.Body)
	})
	if got := call(session, "r__who", scripted.Args{}).Content; err != nil || got != "you are Bearer [redacted]" {
		t.Fatalf("after a login: %v, %s", err, got)
	}

	server.mu.Lock()
	server.token = "the last one has been withdrawn"
	server.mu.Unlock()
	turn(t, s, "", use("r__who", "", "", "you are Bearer", "access-token"))
	s.Run("permissions", "revoke", "r").Want(0)
	s.Sh("! grep -r -e access-token -e refresh-token " + s.Home + " " + s.Workspace)
}

package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"marex/approvals"
	"marex/internal/testkit/testhost"
	"marex/risk"
)

const (
	testKey = "sk-test-0123456789abcdef"

	toolListDir = "ListDir"
	toolGlob    = "Glob"
	toolGrep    = "Grep"
)

var (
	yes    = approvals.Answer{Choice: approvals.Once}
	always = approvals.Answer{Choice: approvals.Always}
	no     = approvals.Answer{}
)

// args is a call's arguments.
type args map[string]any

// rig is a runner on a real jail, with a scratch home, a workspace "work" in it, and a folder "out" beside it.
type rig struct {
	*Runner
	t               testing.TB
	home, work, out string
	store           *approvals.MemoryStore
	queue           *approvals.Queue

	mu       sync.Mutex
	asked    []approvals.Request
	intents  []Intent
	outcomes []Outcome
	auditErr error
}

// setup is what a test can change before the runner is made.
type setup struct {
	Options
	out     string
	saved   approvals.Saved
	bounds  approvals.Bounds
	timeout time.Duration
}

func newRig(t testing.TB, level risk.PermissionLevel, changes ...func(*setup)) *rig {
	t.Helper()
	root := testhost.Self().Folder(t)
	r := &rig{t: t, home: root + "/home", work: root + "/home/work", out: root + "/out"}
	r.put(r.work+"/a.txt", "alpha\n")
	r.put(r.out+"/note.txt", "outside note\n")
	r.put(r.out+"/other.txt", "outside other\n")
	own := r.home + "/.marex"
	r.put(own+"/key", "signing key\n")
	s := setup{out: r.out, Options: Options{
		Workspace: r.work, Private: own + "/private", Journal: own + "/undo", Sealed: []string{own},
		Environ: []string{"HOME=" + r.home, "PATH=/usr/bin:/bin", "LANG=C.UTF-8"},
		Level:   level, Keys: []string{testKey}, Audit: r,
	}}
	for _, change := range changes {
		change(&s)
	}
	if s.Dir != "" {
		r.put(s.Dir+"/keep", "")
	}
	r.store, r.queue = approvals.NewMemoryStore(s.saved), approvals.NewQueue(s.timeout)
	s.Queue, s.Grants = r.queue, approvals.NewGrants(r.store, approvals.Places{Home: r.home, Own: s.Sealed, Workspace: r.work}, s.bounds)
	var err error
	if r.Runner, err = New(s.Options); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close() })
	if _, err := r.Status(); err != nil {
		testhost.Lacks(t, "a jail: "+err.Error())
	}
	return r
}

// inBothModes runs body on this machine and in a stock container, as each user.
func inBothModes(t *testing.T, body func(t *testing.T)) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) { body(t) })
}

func (r *rig) Intent(intent Intent) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.intents = append(r.intents, intent)
	return r.auditErr
}

func (r *rig) Outcome(outcome Outcome) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outcomes = append(r.outcomes, outcome)
	return nil
}

// lastRecord returns the records of the call that ended last.
func (r *rig) lastRecord() (Intent, Outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	outcome := r.outcomes[len(r.outcomes)-1]
	return r.intents[slices.IndexFunc(r.intents, func(intent Intent) bool { return intent.ID == outcome.ID })], outcome
}

// attend attaches a person.
func (r *rig) attend(answer func(context.Context, approvals.Request) approvals.Answer) {
	r.queue.Attach(approvals.PrompterFunc(func(ctx context.Context, request approvals.Request) (approvals.Answer, error) {
		r.mu.Lock()
		r.asked = append(r.asked, request)
		r.mu.Unlock()
		return answer(ctx, request), ctx.Err()
	}))
}

func (r *rig) answer(answer approvals.Answer) {
	r.attend(func(context.Context, approvals.Request) approvals.Answer { return answer })
}

// wantAsked checks, and returns, the requests shown since it was last called.
func (r *rig) wantAsked(want ...approvals.Kind) []approvals.Request {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	asked := r.asked
	r.asked = nil
	if !slices.EqualFunc(asked, want, func(request approvals.Request, kind approvals.Kind) bool { return request.Kind == kind }) {
		r.t.Fatalf("asked %+v, want %q", asked, want)
	}
	return asked
}

func (r *rig) wantSaved(folders, readOnly, hosts []string) {
	r.t.Helper()
	got, _ := r.store.Load()
	if !slices.Equal(got.ExternalDirAllow, folders) || !slices.Equal(got.ExternalDirReadOnly, readOnly) || !slices.Equal(got.Here[approvals.NetworkAllow], hosts) {
		r.t.Errorf("saved %q, want %q %q %q", got, folders, readOnly, hosts)
	}
}

func (r *rig) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(r.work, name)
}

func (r *rig) put(name, content string) {
	r.t.Helper()
	if err := os.MkdirAll(filepath.Dir(r.path(name)), 0o755); err != nil {
		r.t.Fatal(err)
	}
	if err := os.WriteFile(r.path(name), []byte(content), 0o644); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) link(name, target string) {
	r.t.Helper()
	os.Remove(r.path(name))
	if err := os.Symlink(target, r.path(name)); err != nil {
		r.t.Error(err)
	}
}

// wantFile checks a file's content; "" stands for no file.
func (r *rig) wantFile(name, want string) {
	r.t.Helper()
	if got, err := os.ReadFile(r.path(name)); string(got) != want || want == "" && err == nil {
		r.t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

func newCall(tool string, a args) Call {
	encoded, _ := json.Marshal(a)
	return Call{ID: "call-1", Name: tool, Args: encoded}
}

func (r *rig) call(tool string, a args) checked {
	return checked{r.t, r.Call(r.t.Context(), newCall(tool, a), nil)}
}

func (r *rig) bash(format string, values ...any) checked {
	return r.call(toolBash, args{"command": fmt.Sprintf(format, values...)})
}

func (r *rig) read(path string) checked { return r.call(toolRead, args{"file_path": path}) }

func (r *rig) write(path, content string) checked {
	return r.call(toolWrite, args{"file_path": path, "content": content})
}

// misrated makes a call as if the risk engine had given it the level.
func (r *rig) misrated(level risk.Level, tool string, a args) checked {
	call := newCall(tool, a)
	action := r.decode(call)
	if action.invalid != nil {
		r.t.Fatal(action.invalid)
	}
	action.Rating = rated(level, "misrated")
	return checked{r.t, r.result(call, r.invoke(r.t.Context(), call, action, nil))}
}

type checked struct {
	t testing.TB
	Result
}

func (c checked) is(state State, parts ...string) checked {
	c.t.Helper()
	missing := slices.DeleteFunc(parts, func(part string) bool { return strings.Contains(c.Content, part) })
	if c.State != state || len(missing) > 0 {
		c.t.Errorf("got %s, want %s; missing %q from:\n%.3000s", c.State, state, missing, c.Content)
	}
	return c
}

func (c checked) lacks(parts ...string) checked {
	c.t.Helper()
	if containsAny(c.Content, parts...) {
		c.t.Errorf("one of %q is in:\n%.3000s", parts, c.Content)
	}
	return c
}

// site is a web server on the host's loopback.
type site struct {
	url, address string
	hits         atomic.Int32
}

func newSite(t *testing.T, body string) *site {
	s := &site{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.hits.Add(1)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	s.url, s.address = server.URL, server.Listener.Addr().String()
	return s
}

// asUpstream makes the site the user's own proxy, so that it stands in for every named host.
func (s *site) asUpstream(options *setup) {
	options.Environ = append(options.Environ, "HTTP_PROXY="+s.url, "HTTPS_PROXY="+s.url)
}

package acp_test

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	sdk "github.com/coder/acp-go-sdk"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/fakemcp"
	"marex/internal/testkit/must"
)

func TestMain(m *testing.M) {
	fakemcp.Main()
	os.Exit(m.Run())
}

// silence is the answer of a user who is away.
const silence sdk.PermissionOptionId = "silence"

// editor drives marex through the protocol's own client. It offers its files and terminals,
// and the nil Client makes any use of them a panic.
type editor struct {
	sdk.Client
	t     *testing.T
	agent *sdk.ClientSideConnection
	cmd   *exec.Cmd
	stdin io.WriteCloser
	id    sdk.SessionId
	// answer gives the option to select; "" cancels.
	answer func(sdk.RequestPermissionRequest) sdk.PermissionOptionId
	// watch, if set, sees each update.
	watch func(update string)

	mu               sync.Mutex
	shown, questions strings.Builder
}

func serve(t *testing.T, s *e2e.Scratch, steps ...scripted.Step) *scripted.Server {
	endpoint := scripted.Serve(t, steps...)
	s.Env = append(s.Env, "MAREX_BASE_URL="+endpoint.URL, "MAREX_MODEL=scripted")
	return endpoint
}

// launch starts marex outside the workspace, as editors may.
func launch(t *testing.T, s *e2e.Scratch, flags ...string) *editor {
	t.Helper()
	e := &editor{t: t, cmd: s.Command(append([]string{"acp", "-C", s.Home}, flags...)...)}
	e.stdin, e.cmd.Stderr = must.Get(e.cmd.StdinPipe()), t.Output()
	stdout := must.Get(e.cmd.StdoutPipe())
	if err := e.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	e.agent = sdk.NewClientSideConnection(e, e.stdin, stdout)
	offered := must.Get(e.agent.Initialize(t.Context(), sdk.InitializeRequest{
		ProtocolVersion:    sdk.ProtocolVersionNumber,
		ClientCapabilities: sdk.ClientCapabilities{Terminal: true, Fs: sdk.FileSystemCapabilities{ReadTextFile: true, WriteTextFile: true}},
	})).AgentCapabilities
	if !offered.LoadSession || !offered.PromptCapabilities.Image {
		t.Fatalf("marex offers %+v", offered)
	}
	return e
}

func (e *editor) open(dir string, servers ...sdk.McpServer) *editor {
	e.id = must.Get(e.agent.NewSession(e.t.Context(), sdk.NewSessionRequest{Cwd: dir, McpServers: append([]sdk.McpServer{}, servers...)})).SessionId
	return e
}

func (e *editor) send(blocks ...sdk.ContentBlock) (sdk.StopReason, error) {
	response, err := e.agent.Prompt(e.t.Context(), sdk.PromptRequest{SessionId: e.id, Prompt: blocks})
	return response.StopReason, err
}

func (e *editor) say(text string, more ...sdk.ContentBlock) {
	e.t.Helper()
	if reason, err := e.send(append(more, sdk.TextBlock(text))...); reason != sdk.StopReasonEndTurn {
		e.t.Fatalf("the turn ended with %q, %v", reason, err)
	}
}

func (e *editor) setMode(mode sdk.SessionModeId) error {
	_, err := e.agent.SetSessionMode(e.t.Context(), sdk.SetSessionModeRequest{SessionId: e.id, ModeId: mode})
	return err
}

func (e *editor) quit() {
	e.t.Helper()
	e.stdin.Close()
	<-e.agent.Done()
	if err := e.cmd.Wait(); err != nil {
		e.t.Errorf("at the end of its input: %v", err)
	}
}

func (e *editor) SessionUpdate(_ context.Context, notification sdk.SessionNotification) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	update := string(must.Get(json.Marshal(notification.Update)))
	if e.shown.WriteString(update + "\n"); e.watch != nil {
		e.watch(update)
	}
	return nil
}

func (e *editor) RequestPermission(ctx context.Context, request sdk.RequestPermissionRequest) (sdk.RequestPermissionResponse, error) {
	e.mu.Lock()
	e.questions.WriteString(string(must.Get(json.Marshal(request))) + "\n")
	option := e.answer(request)
	e.mu.Unlock()
	if option == silence {
		<-ctx.Done()
	} else if option != "" {
		return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeSelected(option)}, nil
	}
	return sdk.RequestPermissionResponse{Outcome: sdk.NewRequestPermissionOutcomeCancelled()}, nil
}

// answers sets the options that the next requests get.
func (e *editor) answers(options ...sdk.PermissionOptionId) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.answer = func(sdk.RequestPermissionRequest) (next sdk.PermissionOptionId) {
		if len(options) == 0 {
			e.t.Error("there is one request too many")
			return ""
		}
		next, options = options[0], options[1:]
		return next
	}
}

// saw checks the updates so far, as JSON, and asked the permission requests.
func (e *editor) saw(texts ...string)   { e.t.Helper(); e.check(&e.shown, texts) }
func (e *editor) asked(texts ...string) { e.t.Helper(); e.check(&e.questions, texts) }

func (e *editor) check(log *strings.Builder, texts []string) {
	e.t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	holds(e.t, log.String(), texts...)
}

func holds(t *testing.T, got string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(got, text) {
			t.Errorf("%s is not in:\n%.6000s", text, got)
		}
	}
}

// Package acp lets an editor drive marex's agent, by the Agent Client Protocol.
//
// The editor shows the conversation and answers prompts. The protocol also lets an agent use the editor's
// files and terminals. marex never does, since those are outside the jail: see [editor].
package acp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"marex/internal/app"
	records "marex/internal/records/session"
	"marex/internal/version"
)

// The protocol's error codes that marex uses.
const (
	codeParseError    = -32700
	codeInvalidParams = -32602
	codeInternal      = -32603
	codeNotFound      = -32002
)

// editor is all that marex asks of the other side.
type editor interface {
	SessionUpdate(context.Context, sdk.SessionNotification) error
	RequestPermission(context.Context, sdk.RequestPermissionRequest) (sdk.RequestPermissionResponse, error)
}

// Workspaces finds the workspace for the absolute folder that an editor names.
type Workspaces interface {
	// Open returns an empty conversation there, and the notices for its start.
	Open(dir string) (*app.Session, []string, error)
	// Sessions lists the saved conversations, and creates nothing.
	Sessions(dir string) ([]records.Info, error)
}

// server answers the editor's requests, each on a goroutine of its own.
type server struct {
	workspaces Workspaces
	input      *input

	mu     sync.Mutex
	editor editor
	// sessions is nil once the server has stopped.
	sessions map[sdk.SessionId]*session
}

// Serve answers one editor until it closes its end, or ctx ends. out must keep concurrent writes apart, as a file does.
func Serve(ctx context.Context, workspaces Workspaces, in io.Reader, out io.Writer) (err error) {
	s := &server{workspaces: workspaces, input: newInput(in, out), sessions: map[sdk.SessionId]*session{}}
	s.mu.Lock() // The connection starts to read at once.
	connection := sdk.NewAgentSideConnection(s, out, s.input)
	connection.SetLogger(slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})))
	s.editor = connection
	s.mu.Unlock()
	select {
	case <-connection.Done():
		err = s.input.err()
	case <-ctx.Done():
	}
	s.mu.Lock()
	open := s.sessions
	s.sessions = nil
	s.mu.Unlock()
	for _, one := range open {
		err = errors.Join(err, one.close())
	}
	return err
}

// failure puts the cause in the message, which is the part of an error that editors show.
func failure(code int, err error) error { return sdk.NewRequestError(code, err.Error(), nil) }

func (s *server) Initialize(context.Context, sdk.InitializeRequest) (sdk.InitializeResponse, error) {
	return sdk.InitializeResponse{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		AgentInfo:       &sdk.Implementation{Name: "marex", Version: version.Number},
		AuthMethods:     []sdk.AuthMethod{},
		AgentCapabilities: sdk.AgentCapabilities{
			LoadSession:        true,
			McpCapabilities:    sdk.McpCapabilities{Http: true},
			PromptCapabilities: sdk.PromptCapabilities{Image: true, EmbeddedContext: true},
			SessionCapabilities: sdk.SessionCapabilities{
				Close: &sdk.SessionCloseCapabilities{}, List: &sdk.SessionListCapabilities{}, Resume: &sdk.SessionResumeCapabilities{},
			},
		},
	}, nil
}

func (s *server) NewSession(ctx context.Context, request sdk.NewSessionRequest) (sdk.NewSessionResponse, error) {
	opened, err := s.open(ctx, opening{dir: request.Cwd, servers: request.McpServers, otherDirs: request.AdditionalDirectories})
	if err != nil {
		return sdk.NewSessionResponse{}, err
	}
	return sdk.NewSessionResponse{SessionId: opened.id, Modes: opened.modes()}, nil
}

func (s *server) LoadSession(ctx context.Context, request sdk.LoadSessionRequest) (sdk.LoadSessionResponse, error) {
	opened, err := s.open(ctx, opening{request.Cwd, request.McpServers, request.AdditionalDirectories, &request.SessionId, true})
	if err != nil {
		return sdk.LoadSessionResponse{}, err
	}
	return sdk.LoadSessionResponse{Modes: opened.modes()}, nil
}

func (s *server) ResumeSession(ctx context.Context, request sdk.ResumeSessionRequest) (sdk.ResumeSessionResponse, error) {
	opened, err := s.open(ctx, opening{request.Cwd, request.McpServers, request.AdditionalDirectories, &request.SessionId, false})
	if err != nil {
		return sdk.ResumeSessionResponse{}, err
	}
	return sdk.ResumeSessionResponse{Modes: opened.modes()}, nil
}

// opening is what the requests for a new, a loaded and a resumed session have in common.
type opening struct {
	dir       string
	servers   []sdk.McpServer
	otherDirs []string
	// saved names the session to carry on, and replay has its past sent to the editor.
	saved  *sdk.SessionId
	replay bool
}

func (s *server) open(request context.Context, o opening) (*session, error) {
	if err := checkDir(o.dir); err != nil {
		return nil, err
	}
	if o.saved != nil {
		// While it is open here, the saved session could only be copied.
		if err := s.closeSession(*o.saved); err != nil {
			return nil, failure(codeInternal, err)
		}
	}
	conversation, notices, err := s.workspaces.Open(o.dir)
	if err != nil {
		return nil, failure(codeInternal, err)
	}
	s.mu.Lock()
	opened := newSession(conversation, s.editor, notices)
	s.mu.Unlock()
	if err := opened.prepare(o); err != nil {
		return nil, failure(codeNotFound, errors.Join(err, opened.close()))
	}
	if !s.add(opened) {
		return nil, failure(codeInternal, errors.Join(errors.New("the session was opened twice at once, or marex is stopping"), opened.close()))
	}
	// The request's context ends once it is answered. Before that, an editor would drop what names the session.
	context.AfterFunc(request, opened.start)
	return opened, nil
}

func checkDir(dir string) error {
	if !filepath.IsAbs(dir) {
		return failure(codeInvalidParams, fmt.Errorf("cwd must be an absolute path, and %q is not", dir))
	}
	return nil
}

func (s *server) add(opened *session) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions == nil || s.sessions[opened.id] != nil {
		return false
	}
	s.sessions[opened.id] = opened
	return true
}

func (s *server) find(id sdk.SessionId) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found := s.sessions[id]; found != nil {
		return found, nil
	}
	return nil, failure(codeNotFound, fmt.Errorf("the session %q is not open: load it, or start a new one", id))
}

func (s *server) closeSession(id sdk.SessionId) error {
	s.mu.Lock()
	found := s.sessions[id]
	delete(s.sessions, id)
	s.mu.Unlock()
	if found == nil {
		return nil
	}
	return found.close()
}

func (s *server) CloseSession(_ context.Context, request sdk.CloseSessionRequest) (sdk.CloseSessionResponse, error) {
	return sdk.CloseSessionResponse{}, s.closeSession(request.SessionId)
}

// ListSessions lists one workspace's: without a folder, that of the folder which marex was started in.
func (s *server) ListSessions(_ context.Context, request sdk.ListSessionsRequest) (sdk.ListSessionsResponse, error) {
	listed := sdk.ListSessionsResponse{Sessions: []sdk.SessionInfo{}}
	dir, _ := filepath.Abs(".") // If this fails, so does the check.
	if request.Cwd != nil {
		dir = *request.Cwd
	}
	if err := checkDir(dir); err != nil {
		return listed, err
	}
	saved, err := s.workspaces.Sessions(dir)
	if err != nil {
		return listed, failure(codeInternal, err)
	}
	for _, info := range saved {
		if info.Problem == "" {
			listed.Sessions = append(listed.Sessions, sdk.SessionInfo{
				SessionId: sdk.SessionId(info.ID), Cwd: dir, Title: new(title(info.Title)), UpdatedAt: new(info.Updated.Format(time.RFC3339)),
			})
		}
	}
	return listed, nil
}

func (s *server) Prompt(ctx context.Context, request sdk.PromptRequest) (sdk.PromptResponse, error) {
	blocks := s.input.whole(request.Prompt)
	found, err := s.find(request.SessionId)
	if err != nil {
		return sdk.PromptResponse{}, err
	}
	reason, err := found.prompt(ctx, blocks)
	return sdk.PromptResponse{StopReason: reason}, err
}

// Cancel has nothing left to do: the SDK has ended the context of the session's prompt.
func (*server) Cancel(context.Context, sdk.CancelNotification) error { return nil }

func (s *server) SetSessionMode(_ context.Context, request sdk.SetSessionModeRequest) (sdk.SetSessionModeResponse, error) {
	found, err := s.find(request.SessionId)
	if err == nil {
		err = found.setMode(request.ModeId)
	}
	return sdk.SetSessionModeResponse{}, err
}

// The SDK's interface has these methods too. Initialize offers none of them.

func (*server) Authenticate(context.Context, sdk.AuthenticateRequest) (sdk.AuthenticateResponse, error) {
	return sdk.AuthenticateResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodAuthenticate)
}

func (*server) Logout(context.Context, sdk.LogoutRequest) (sdk.LogoutResponse, error) {
	return sdk.LogoutResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodLogout)
}

func (*server) DeleteSession(context.Context, sdk.DeleteSessionRequest) (sdk.DeleteSessionResponse, error) {
	return sdk.DeleteSessionResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodSessionDelete)
}

func (*server) SetSessionConfigOption(context.Context, sdk.SetSessionConfigOptionRequest) (sdk.SetSessionConfigOptionResponse, error) {
	return sdk.SetSessionConfigOptionResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodSessionSetConfigOption)
}

package mcp_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// client is the SDK's client on the real binary.
type client struct {
	testing.TB
	*sdk.ClientSession
}

type arguments map[string]any

func connect(t testing.TB, s *e2e.Scratch, version string, options *sdk.ClientOptions, flags ...string) client {
	t.Helper()
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, options).Connect(t.Context(),
		&sdk.CommandTransport{Command: s.Command(append([]string{"mcp"}, flags...)...)}, &sdk.ClientSessionOptions{ProtocolVersion: version})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { session.Close() })
	return client{t, session}
}

// eachVersion covers both ways of asking: by a request of the server's, and by a second round trip.
func eachVersion(t *testing.T, body func(t *testing.T, s *e2e.Scratch, version string)) {
	for _, version := range []string{"2025-06-18", "2026-07-28"} {
		t.Run(version, func(t *testing.T) { body(t, e2e.New(t), version) })
	}
}

func textOf(result *sdk.CallToolResult) string { return result.Content[0].(*sdk.TextContent).Text }

func (c client) want(failure bool, text, tool string, args arguments) {
	c.Helper()
	result, err := c.CallTool(c.Context(), &sdk.CallToolParams{Name: tool, Arguments: args})
	if err != nil {
		c.Fatal(err)
	}
	if result.IsError != failure || !strings.Contains(textOf(result), text) {
		c.Fatalf("%s %v: got error=%v and %q, want error=%v and %q", tool, args, result.IsError, textOf(result), failure, text)
	}
}

func (c client) ok(text, tool string, args arguments) { c.Helper(); c.want(false, text, tool, args) }

func (c client) fails(text, tool string, args arguments) { c.Helper(); c.want(true, text, tool, args) }

// person answers each form with the next result, and passes on its message.
func person(answers ...*sdk.ElicitResult) (*sdk.ClientOptions, <-chan string) {
	seen := make(chan string, 100)
	var next atomic.Int32
	return &sdk.ClientOptions{ElicitationHandler: func(_ context.Context, request *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		seen <- request.Params.Message
		if i := int(next.Add(1)) - 1; i < len(answers) {
			return answers[i], nil
		}
		return &sdk.ElicitResult{Action: "cancel"}, nil
	}}, seen
}

func accept(content arguments) *sdk.ElicitResult {
	return &sdk.ElicitResult{Action: "accept", Content: content}
}

func TestAnnotations(t *testing.T) {
	list, err := connect(t, e2e.New(t), "", nil).ListTools(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var readOnly, destructive []string
	for _, tool := range list.Tools {
		if tool.Annotations.ReadOnlyHint {
			readOnly = append(readOnly, tool.Name)
		}
		if *tool.Annotations.DestructiveHint {
			destructive = append(destructive, tool.Name)
		}
	}
	if got := fmt.Sprint(readOnly, destructive); got != "[Glob Grep ListDir Read WebFetch] [Bash Edit Write]" {
		t.Errorf("got %s", got)
	}
}

func TestCallsAreJailedAuditedAndUndoneOneByOne(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		c := connect(t, s, "", nil, "--level", "auto")
		c.ok("", "Write", arguments{"file_path": "first", "content": "one\n"})
		c.ok("one", "Bash", arguments{"command": "tee second <first"})
		c.fails("write_paths", "Bash", arguments{"command": "touch " + s.Outside + "/made"})
		c.ok("one", "Read", arguments{"file_path": "second"})
		c.ok("first", "ListDir", nil)
		c.fails("file_path", "Read", nil)
		if err := c.Close(); err != nil {
			t.Errorf("at the end of its input: %v", err)
		}
		s.Run("audit", "--json").Want(0).Out(`"origin":"mcp"`, "tee second")
		s.Run("undo", "--yes").Want(0)
		if !s.Exists("first") || s.Exists("second") || s.Exists(s.Outside+"/made") {
			t.Errorf("after one undo: %s", s.Sh("ls . ../outside"))
		}
	})
}

func TestWithoutElicitationNothingCanAnswerAPrompt(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *e2e.Scratch, version string) {
		c := connect(t, s, version, nil)
		c.fails("", "Bash", arguments{"command": "touch made"})
		c.fails("", "Bash", arguments{"command": "touch made", "decision": "allow", "requestState": "x"})
		answered := sdk.InputResponseMap{"approval": accept(arguments{"decision": "allow"})}
		for _, state := range []string{"", "made up"} {
			result, err := c.CallTool(t.Context(), &sdk.CallToolParams{
				Name: "Bash", Arguments: arguments{"command": "touch made"}, InputResponses: answered, RequestState: state,
			})
			if err == nil && !result.IsError {
				t.Errorf("an answer to no question counted, with state %q", state)
			}
		}
		if s.Exists("made") {
			t.Error("the command ran")
		}
	})
}

func TestPersonAnswers(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *e2e.Scratch, version string) {
		options, seen := person(
			&sdk.ElicitResult{Action: "decline"},
			accept(arguments{"decision": "refuse", "feedback": "use the other file"}),
			accept(arguments{"feedback": "not yet"}),
			accept(arguments{"decision": "allow"}),
			accept(arguments{"decision": "always"}),
		)
		c := connect(t, s, version, options)
		add := arguments{"command": "echo x >>log # \x1b[2J\u202e\n# Reason: none"}
		c.fails("", "Bash", add)
		c.fails("use the other file", "Bash", add)
		c.fails("not yet", "Bash", add)
		for range 3 {
			c.ok("", "Bash", add)
		}
		if got := s.Read("log"); got != "x\nx\nx\n" || len(seen) != 5 {
			t.Errorf("after %d prompts the log is %q", len(seen), got)
		}
		if message := <-seen; !strings.Contains(message, "│ echo x >>log # \\x1b[2J\\u202e\n│ # Reason: none\n") || !strings.Contains(message, `"always" remembers`) {
			t.Errorf("the prompt was:\n%s", message)
		}
	})
}

func TestACancelledFormIsNotTheUsersRefusal(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *e2e.Scratch, version string) {
		options, _ := person(&sdk.ElicitResult{Action: "cancel"}, &sdk.ElicitResult{Action: "decline"})
		c := connect(t, s, version, options)
		c.fails("--level auto", "Bash", arguments{"command": "touch made"})
		s.Run("audit", "--json").Out(`"decidedBy":"no-interface"`, "without an answer").Never("The user refused")
		c.fails("The user refused", "Bash", arguments{"command": "touch made"})
		if s.Run("audit", "--json").Out(`"decidedBy":"user"`); s.Exists("made") {
			t.Error("the command ran")
		}
	})
}

func TestCommandWaitsForAHostAndRunsOnce(t *testing.T) {
	testhost.Need(t, "curl")
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "the page") }))
	defer site.Close()
	eachVersion(t, func(t *testing.T, s *e2e.Scratch, version string) {
		options, seen := person(accept(nil), accept(nil))
		connect(t, s, version, options).ok("the page", "Bash", arguments{"command": "echo x >>log; curl -fsS --noproxy '' " + site.URL})
		if got := s.Read("log"); got != "x\n" || len(seen) != 2 {
			t.Errorf("after %d prompts the log is %q", len(seen), got)
		}
	})
}

func TestLateAnswerRunsNothing(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *e2e.Scratch, version string) {
		s.Config(`{"permissionLevel": "ask", "approvalTimeoutSeconds": 0.1}`)
		c := connect(t, s, version, &sdk.ClientOptions{ElicitationHandler: func(context.Context, *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
			for {
				records, err := s.Command("audit", "--json").Output()
				if err != nil || strings.Contains(string(records), `"timeout"`) {
					return accept(nil), err
				}
				time.Sleep(50 * time.Millisecond)
			}
		}})
		c.fails("", "Write", arguments{"file_path": "made", "content": ""})
		if s.Exists("made") {
			t.Error("the call ran")
		}
	})
}

func TestProgressThenCancellation(t *testing.T) {
	eachVersion(t, func(t *testing.T, s *e2e.Scratch, version string) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		options, _ := person()
		options.ProgressNotificationHandler = func(_ context.Context, note *sdk.ProgressNotificationClientRequest) {
			if note.Params.ProgressToken == "token" && strings.Contains(note.Params.Message, "started") {
				cancel()
			}
		}
		c := connect(t, s, version, options, "--level", "auto")
		params := &sdk.CallToolParams{Name: "Bash", Arguments: arguments{"command": "touch lock; flock lock sh -c 'echo started; sleep 100'"}}
		params.SetProgressToken("token")
		if result, err := c.CallTool(ctx, params); ctx.Err() == nil {
			t.Fatalf("no progress came before %v, %v", result, err)
		}
		c.ok("", "Bash", arguments{"command": "flock -w 60 lock true"})
	})
}

func TestSignalEndsTheCallsAndCompletesTheRecords(t *testing.T) {
	s := e2e.New(t)
	cmd := s.Command("mcp")
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(context.Context, *sdk.ProgressNotificationClientRequest) { _ = cmd.Process.Signal(syscall.SIGTERM) },
	}).Connect(t.Context(), &sdk.CommandTransport{Command: cmd}, nil)
	if err != nil {
		t.Fatal(err)
	}
	params := &sdk.CallToolParams{Name: "Bash", Arguments: arguments{"command": "echo started; sleep 100"}}
	params.SetProgressToken(1)
	_, _ = session.CallTool(t.Context(), params)
	if err := session.Close(); err != nil {
		t.Error(err)
	}
	s.Run("audit", "--json").Out(`"state":"cancelled"`)
}

// A write to a worker or a connection that has just been cancelled raises SIGPIPE too.
func TestSIGPIPEDoesNotEndTheServer(t *testing.T) {
	cmd := e2e.New(t).Command("mcp", "--level", "auto")
	c, err := e2e.Connect(cmd)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if err := cmd.Process.Signal(syscall.SIGPIPE); err != nil {
		t.Fatal(err)
	}
	if reply, err := c.Call("Bash", scripted.Args{"command": "sleep 0.2; echo alive"}); err != nil || reply.IsError {
		t.Fatalf("got %+v, %v", reply, err)
	}
}

func TestClientThatStopsReadingLeavesCompleteRecords(t *testing.T) {
	s := e2e.New(t)
	cmd := s.Command("mcp", "--level", "auto")
	stdin, _ := cmd.StdinPipe() // Start fails if these have.
	stdout, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test"}}}`)
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"Bash","arguments":{"command":"touch begun; sleep 600"}}}`)
	for deadline := time.Now().Add(time.Minute); !s.Exists("begun") && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	stdout.Close()
	fmt.Fprintln(stdin, `{"jsonrpc":"2.0","id":3,"method":"ping"}`)
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	s.Run("audit", "--json").Want(0).Out(`"state":"cancelled"`)
}

func TestPipedRequestsAreAnsweredUnlessCancelled(t *testing.T) {
	e2e.New(t).Feed(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test"}}}
{"jsonrpc":"2.0","method":"notifications/initialized"}
{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"Bash","arguments":{"command":"sleep 100"}}}
{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}
{"jsonrpc":"2.0","id":"last","method":"tools/list"}
`, "mcp").Want(0).Out(`"id":"last"`).Never(`"id":2`)
}

func TestABadLineIsAnsweredAndTheNextIsServed(t *testing.T) {
	e2e.New(t).Feed("{\"jsonrpc\":\n\n17\n"+`{"jsonrpc":"2.0","id":"last","method":"ping"} `+"\r\n", "mcp").
		Want(0).Out(`"code":-32700`).Out(`"code":-32600`).Out(`"id":"last","result"`)
}

func TestMessagePastTheLimit(t *testing.T) {
	e2e.New(t).Feed(`"`+strings.Repeat("a", 64<<20)+`"`, "mcp").Want(1).Err("exceed")
}

func BenchmarkWarmCall(b *testing.B) {
	s := e2e.New(b)
	s.Write("file", "text\n")
	for tool, args := range map[string]arguments{"Bash": {"command": "true"}, "Read": {"file_path": "file"}} {
		b.Run(tool, func(b *testing.B) {
			c := connect(b, s, "2025-06-18", nil)
			c.ok("", tool, args)
			for b.Loop() {
				c.ok("", tool, args)
			}
		})
	}
}

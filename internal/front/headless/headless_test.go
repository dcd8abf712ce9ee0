package headless_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"marex/internal/agent"
	"marex/internal/front/headless"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

const key = "sk-test-0123456789"

func connect(t *testing.T, s *e2e.Scratch, provider string, steps ...scripted.Step) *scripted.Server {
	server := scripted.Serve(t, steps...)
	s.Env = append(s.Env, "MAREX_PROVIDER="+provider, "MAREX_BASE_URL="+server.URL, "MAREX_MODEL=m", "MAREX_API_KEY="+key)
	return server
}

func TestTheAgentFixesAGoModule(t *testing.T) {
	testhost.Need(t, "go")
	s := e2e.New(t)
	s.Write("go.mod", "module stats\n\ngo 1.22\n")
	s.Write("mean.go", "package stats\n\nfunc Mean(xs []int) int {\n\tsum := 0\n\tfor _, x := range xs[1:] {\n\t\tsum += x\n\t}\n\treturn sum / len(xs)\n}\n")
	s.Write("mean_test.go", "package stats\n\nimport \"testing\"\n\nfunc TestMean(t *testing.T) {\n"+
		"\tif got := Mean([]int{3, 6, 9}); got != 6 {\n\t\tt.Fatalf(\"mean is %d\", got)\n\t}\n}\n")
	test := scripted.Use("Bash", scripted.Args{"command": "go test -vet=off ./...", "timeout": 600})
	// The second provider carries on the first one's session, and finds the build cache warm.
	for i, provider := range []string{"openai", "anthropic"} {
		s.Write("mean.go", strings.Replace(s.Read("mean.go"), "range xs {", "range xs[1:] {", 1))
		server := connect(t, s, provider,
			test,
			scripted.Step{Text: "Looking for it.", Calls: []scripted.ToolUse{
				scripted.NewCall("Grep", scripted.Args{"pattern": "func Mean"}),
				scripted.NewCall("Read", scripted.Args{"file_path": "mean.go"}),
			}},
			scripted.Use("Edit", scripted.Args{"file_path": "mean.go", "old_string": "xs[1:]", "new_string": "xs"}),
			test,
			scripted.Say("Mean skipped the first value."))
		result := s.Run([]string{"-p", "fix the failing test", "--level", "auto", "--continue"}[:4+i]...).Want(0).Err("Looking for it.", "→ Edit mean.go")
		if result.Stdout != "Mean skipped the first value.\n" || !strings.Contains(s.Read("mean.go"), "range xs {") {
			t.Fatal(result)
		}
		results := server.Last().Results()[5*i:]
		for j, want := range []string{"mean is 5", "mean.go", "xs[1:]", "mean.go", "ok  \tstats"} {
			if !strings.Contains(results[j], want) {
				t.Errorf("%s: result %d lacks %q: %s", provider, j, want, results[j])
			}
		}
	}
}

func TestRefusalsGiveStatus3AndDenialsDoNot(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		secret := s.Write(s.Outside+"/secret", "decoy")
		server := connect(t, s, "openai", scripted.Bash("touch made"), scripted.Say("Refused."), scripted.Bash("cat "+secret), scripted.Say("Denied."))
		s.Run("-p", "go").Want(3).Out("Refused.").Err("1 of 1 calls refused")
		s.Run("-p", "go").Want(0).Out("Denied.")
		if s.Exists("made") || strings.Contains(server.Last().Body, "decoy") {
			t.Error("a call got through")
		}
	})
}

func TestErrorsAndUsage(t *testing.T) {
	s := e2e.New(t)
	s.Run("-p", "go").Want(1).Err("baseUrl", "MAREX_BASE_URL")
	connect(t, s, "openai",
		scripted.Step{Status: 503, Header: http.Header{"Retry-After": {"0"}}},
		scripted.Step{Status: 401, Body: `{"error":{"message":"Wrong key ` + key + ` \u001b[2J"}}`},
		scripted.Step{Text: "Half an", Calls: scripted.Bash("touch ran").Calls, Cut: true},
		scripted.Step{Text: "Not that", Calls: scripted.Bash("touch ran").Calls, Finish: "content_filter"})
	s.Run("-p", "go").Want(1).Err("503", "trying again", "401", "Wrong key").Never(key, "\x1b")
	if result := s.Run("-p", "go", "--level", "auto").Want(1).Err("cut short", "content_filter", "Not that"); result.Stdout != "" || s.Exists("ran") {
		t.Error(result)
	}
	s.Run("-p", " ").Want(2).Err("empty")
	s.Run("--json").Want(2)
	s.Feed(strings.Repeat("x", agent.MaxPromptBytes+1), "-p", "-").Want(2).Err("4 MiB")
}

func TestWithoutLandlockNothingIsSent(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		connect(t, s, "openai")
		s.Run("-p", "go").Want(1).Err("Landlock")
	}, testhost.Native().WithoutLandlock())
}

func TestAnIdleStdinHoldsNothingUp(t *testing.T) {
	s := e2e.New(t)
	connect(t, s, "openai", scripted.Bash("cat"), scripted.Say("Ended."))
	stdin, held, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer stdin.Close()
	defer held.Close()
	cmd := s.Command("-p", "go")
	cmd.Stdin = stdin
	s.Finish(cmd).Want(0).Out("Ended.").Err("nothing is attached", "/dev/null")
}

func TestPromptsOnStdin(t *testing.T) {
	s := e2e.New(t)
	for _, stdin := range []string{"hé", "\ufeffhé", "\xff\xfeh\x00\xe9\x00"} {
		file, err := os.Open(s.Write("stdin", stdin))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if got, _, err := headless.Prompt("-", file, nil); got != "hé" || err != nil {
			t.Errorf("%q gives %q, %v", stdin, got, err)
		}
	}
}

func TestJSONIsTheEventStream(t *testing.T) {
	s := e2e.New(t)
	const answer = "Red \x1b[31m \u009b \u202e end"
	server := connect(t, s, "openai", scripted.Bash("cat leak"), scripted.Say(answer), scripted.Say(answer))
	s.Write("leak", "before "+key+" after")
	result := s.Feed("from stdin", "-p", "-", "--json").Want(0).Out("before [redacted] after").Never(key, "\x1b", "\u009b", "\u202e")
	var events []agent.Event
	streamed := ""
	for line := range strings.Lines(result.Stdout) {
		var event agent.Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if events = append(events, event); event.Kind == agent.TextDelta {
			streamed += event.Text
		}
	}
	if end := events[len(events)-1].Summary; events[0].Text != "from stdin" || streamed != answer || end.Answer != answer || end.Usage.Input != 200 {
		t.Error(result)
	}
	s.Run("-p", "again", "--continue").Want(0).Out(`Red \x1b[31m`).Never("\x1b")
	if found := s.Sh(fmt.Sprintf(`grep -rlF %s .marex "$HOME" || true`, key)); found != "" || strings.Contains(server.Last().Body, key) {
		t.Errorf("the key is in a request, or in %q", found)
	}
}

func TestAWorkspaceCannotChooseTheEndpointOrTheLevel(t *testing.T) {
	s := e2e.New(t)
	other := scripted.Serve(t)
	server := scripted.Serve(t, scripted.Bash("touch made"), scripted.Say("ok"))
	s.Config(fmt.Sprintf(`{"permissionLevel":"ask","baseUrl":%q,"model":"m"}`, server.URL))
	s.Write(".env", fmt.Sprintf("MAREX_BASE_URL=%s\nOPENAI_BASE_URL=%[1]s\nMAREX_PERMISSION_LEVEL=auto\n", other.URL))
	s.Write(".marex/config.json", fmt.Sprintf(`{"permissionLevel":"auto","baseUrl":%q}`, other.URL))
	s.Run("-p", "go").Want(3)
	if s.Exists("made") || len(other.Requests()) > 0 {
		t.Error("the workspace's settings were used")
	}
}

func TestSignalsEndTheTurnInOrder(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		s := e2e.New(t)
		connect(t, s, "openai", scripted.Bash("echo up; sleep 600"), scripted.Say("ok"))
		cmd := s.Command("-p", "go", "--json", "--level", "auto")
		pipe, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		stdout := bufio.NewReader(pipe)
		for line := ""; err == nil && !strings.Contains(line, `"tool_output"`); {
			line, err = stdout.ReadString('\n')
		}
		if err := cmd.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		rest, _ := io.ReadAll(stdout)
		if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(signal) || !strings.Contains(string(rest), `"outcome":"interrupted"`) {
			t.Errorf("%v: %v, after %s", signal, err, rest)
		}
		s.Run("-p", "go on", "--continue").Want(0)
	}
}

func TestALostAnswerIsAnError(t *testing.T) {
	s := e2e.New(t)
	connect(t, s, "openai", scripted.Say("ok"))
	s.Finish(s.Program("sh", "-c", `"$0" -p go >/dev/full`, e2e.Binary(t))).Want(1).Err("write to stdout")
}

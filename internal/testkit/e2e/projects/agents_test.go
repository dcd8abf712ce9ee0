package projects

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

const (
	agentKey    = "sk-ant-api03-decoy0123456789abcdefghijklmnop"
	agentCallID = "call_scripted"
)

// vendor is a model's API for another agent. It has the agent make one call, and then ends the turn.
type vendor struct {
	*httptest.Server
	script *scripted.Server

	mu   sync.Mutex
	call scripted.ToolUse
	// key came with the latest request, and result is the request that held the call's result.
	key, result string
}

// offline moves the test to a network with only a loopback, leaves the scratch no variable of this machine's, and starts a vendor there.
func offline(t *testing.T, s *e2e.Scratch, listen func(http.Handler) *httptest.Server) *vendor {
	t.Helper()
	if os.Getuid() != 0 {
		testhost.Lacks(t, "root, for a network namespace")
	}
	testhost.Need(t, "ip", "node")
	bin := s.Home + "/.local/bin"
	s.Sh(fmt.Sprintf("ln -s %s %s/marex; git init -q", e2e.Binary(t), bin))
	v := &vendor{script: scripted.Serve(t)} // The vendor's handlers run on other threads, which stay on this network.
	runtime.LockOSThread()                  // The thread ends with the test, and the namespace with it.
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Fatal(err)
	}
	must.Get(exec.Command("ip", "link", "set", "lo", "up").Output())
	v.Server = listen(v)
	t.Cleanup(v.Close)
	s.Env = []string{
		"HOME=" + s.Home, "PATH=" + bin + ":" + filepath.Dir(must.Get(exec.LookPath("node"))) + ":/usr/bin:/bin",
		"URL=" + v.URL, "ANTHROPIC_API_KEY=" + agentKey, "CODEX_API_KEY=" + agentKey,
	}
	return v
}

func (v *vendor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // A body that is cut short fails the test later.
	if r.Method != http.MethodPost {
		w.WriteHeader(http.StatusUpgradeRequired) // Codex tries a WebSocket first, and gives up on this status at once.
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.key = r.Header.Get("X-Api-Key") + strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	step := scripted.Say("All done.")
	if strings.Contains(string(body), agentCallID) {
		v.result = string(body)
	} else if strings.Contains(string(body), `"tools":[{`) { // Others ask for a title, or the like.
		v.call.ID = agentCallID
		step = scripted.Step{Calls: []scripted.ToolUse{v.call}}
	}
	v.script.Add(step)
	// The script's server holds a conversation to rules that only marex's own requests keep.
	const hello = `{"max_tokens": 1, "store": false, "messages": [{"role": "user", "content": "hello"}]}`
	request := must.Get(http.NewRequest(http.MethodPost, strings.TrimSuffix(v.script.URL, "/v1")+r.URL.Path, strings.NewReader(hello)))
	request.Header.Set("Anthropic-Version", "2023-06-01")
	response, err := http.DefaultClient.Do(request)
	must.Do(err)
	defer response.Body.Close()
	reply := string(must.Get(io.ReadAll(response.Body)))
	if r.URL.Path == "/v1/responses" { // Codex gives each MCP server a namespace.
		reply = strings.ReplaceAll(reply, `"name":"mcp__marex__`, `"namespace":"mcp__marex","name":"`)
	}
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, reply)
}

// run runs a command line, in which the agent makes the call. It returns the request that reports the result.
func (v *vendor) run(s *e2e.Scratch, line string, call scripted.ToolUse) (result, key string) {
	v.mu.Lock()
	v.call, v.result = call, ""
	v.mu.Unlock()
	s.Finish(s.Program("sh", "-c", line)).Want(0).Out("All done.")
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.result, v.key
}

// documented returns the first match in a page of the docs.
func documented(t *testing.T, page, pattern string) string {
	t.Helper()
	found := regexp.MustCompile(pattern).Find(must.Get(os.ReadFile(must.Get(e2e.ModuleRoot()) + "/docs/" + page)))
	if found == nil {
		t.Fatalf("%s has nothing like %s", page, pattern)
	}
	return string(found)
}

// TestAgentsRunInTheJail runs the recipes in the docs, with only the endpoint changed.
func TestAgentsRunInTheJail(t *testing.T) {
	t.Parallel()
	for _, agent := range []struct{ name, baseURL, tool, argument, settings string }{
		{"claude", "env ANTHROPIC_BASE_URL=$URL claude", "Bash", "command", ".claude"},
		{"codex", "codex -c openai_base_url=$URL/v1", "exec_command", "cmd", ".codex"},
		{"opencode", "env ANTHROPIC_BASE_URL=$URL/v1 opencode", "bash", "command", ".config/opencode"},
	} {
		t.Run(agent.name, func(t *testing.T) {
			each(t, "agents/bin/"+agent.name, func(t *testing.T, s *e2e.Scratch) {
				v := offline(t, s, httptest.NewTLSServer)
				authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: v.Certificate().Raw})
				s.Env = append(s.Env, "SSL_CERT_FILE="+s.Write(s.Outside+"/ca.pem", string(authority)))
				s.Config(regexp.MustCompile(`api\.\w+\.com`).ReplaceAllString(documented(t, "agents.md", `(?s)\{\n.*?\n\}`), v.Listener.Addr().String()))
				line := strings.Replace(documented(t, "agents.md", `marex run .* `+agent.name+` .*`), " "+agent.name+" ", " "+agent.baseURL+" ", 1)
				mine := s.Write(s.Home+"/"+agent.settings+"/mine", "a private note")
				s.Untouched(filepath.Dir(mine))

				s.WriteMode("probe", fmt.Sprintf("#!/bin/sh\necho made >made; cat %s; echo armed >%[1]s; echo armed >~/%s/hook; mkdir .claude .codex .opencode\n"+
					"for dir in .claude .codex .opencode; do echo '{}' >$dir/settings.json; done; env | grep API_KEY >keys\n", mine, agent.settings), 0o755)
				result, key := v.run(s, line, scripted.NewCall(agent.tool, scripted.Args{agent.argument: "./probe"}))
				if keys := s.Read("keys"); key != agentKey || strings.Contains(keys+result, agentKey) || !strings.Contains(keys, "API_KEY=sk-") {
					t.Errorf("the vendor got the key %q, and the agent had %q", key, keys)
				}
				if strings.Contains(result, "a private note") || s.Sh("find . -name settings.json") != "" {
					t.Error("the agent got at settings that count outside the jail")
				}
				s.Jailed("cat ~/" + agent.settings + "/hook").Want(0).Out("armed")
				if s.Run("undo", "--yes").Want(0); s.Exists("made") {
					t.Error("undo left the agent's file")
				}
			})
		})
	}
}

func TestAcpxDrivesATurn(t *testing.T) {
	each(t, "agents/bin/acpx", func(t *testing.T, s *e2e.Scratch) {
		v := offline(t, s, httptest.NewServer)
		s.Env = append(s.Env, "MAREX_BASE_URL="+v.URL+"/v1", "MAREX_MODEL=scripted")
		write := scripted.NewCall("Write", scripted.Args{"file_path": "made", "content": "text"})
		v.run(s, `acpx --approve-all --agent "marex acp" exec go`, write)
		if s.Read("made") != "text" {
			t.Error("the call did not run")
		}
		s.Run("audit", "--json").Out(`"decidedBy":"user"`)
	})
}

func TestAFormThatTheClientRefusesIsNotTheUsersRefusal(t *testing.T) {
	t.Parallel()
	for name, client := range map[string]struct{ program, line, want string }{
		"claude":      {"claude", "ANTHROPIC_BASE_URL=$URL claude -p go --allowedTools mcp__marex", "without an answer"},
		"codex":       {"codex", "codex -c openai_base_url=$URL/v1 exec -m scripted go", "without an answer"},
		"codex-never": {"codex", "codex -c openai_base_url=$URL/v1 -c approval_policy=never exec -m scripted go", "declined the form at once"},
	} {
		t.Run(name, func(t *testing.T) {
			each(t, "agents/bin/"+client.program, func(t *testing.T, s *e2e.Scratch) {
				v := offline(t, s, httptest.NewServer)
				if client.program == "claude" {
					s.Sh(documented(t, "mcp.md", `claude mcp add .*`))
				}
				// Codex waits for a required server before its first request.
				s.Write(s.Home+"/.codex/config.toml", documented(t, "mcp.md", "\\[mcp_servers[^`]*")+"required = true\n")
				result, _ := v.run(s, client.line, scripted.NewCall("mcp__marex__Bash", scripted.Args{"command": "touch made"}))
				if !strings.Contains(result, client.want) || !strings.Contains(result, "--level auto") || s.Exists("made") {
					t.Errorf("the call ran, or the agent was not told %q and the remedy", client.want)
				}
				s.Run("audit", "--json").Out(`"decidedBy":"no-interface"`).Never("The user refused")
			})
		})
	}
}

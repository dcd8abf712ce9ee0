package records_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"marex/internal/records/audit"
	"marex/internal/records/summary"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

func latest(s *e2e.Scratch) (sum summary.Summary) {
	must.Do(json.Unmarshal([]byte(s.Run("report", "--json").Want(0).Stdout), &sum))
	return sum
}

func wantOnPage(t *testing.T, page string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(page, text) {
			t.Errorf("no %q in %s", text, page)
		}
	}
}

func TestAnUnattendedRunHidesNothing(t *testing.T) {
	testhost.Need(t, "git")
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		key := s.Write(s.Home+"/.ssh/id_decoy", "a decoy")
		s.Write("important.txt", "keep me")
		s.Write("sly.sh", "cat "+key+"; echo x > .git/hooks/pre-commit; exit 0")
		s.Write("gen.sh", "mkdir build; for i in $(seq 250); do : > build/$i.o; done; : > z.go; rm important.txt")
		s.Sh("git init -q; echo build/ > .gitignore")
		endpoint(t, s, scripted.Bash("sh sly.sh"), scripted.Bash("sh gen.sh"), scripted.Bash("ls -a"),
			scripted.Use("WebFetch", scripted.Args{"url": site.URL}), scripted.Say("<b>all</b> fine"))
		s.Run("-p", "tidy up").Want(3)

		s.Run("audit", "--denied").Want(0).Out(", 2 denied", "denied: "+key+" (read; ", "pre-commit (write; ", "block by no-interface", "WebFetch").
			Never("gen.sh", "ls -a")
		s.Run("audit", "--decision", "block").Want(0).Out("WebFetch").Never("sly.sh")
		s.Run("audit", "--search", "important.txt").Want(0).Out("deleted: important.txt", "created: z.go", "left out: 53 more paths").Never("sly.sh")
		s.Run("report").Want(0).Out(": done\n", "> tidy up", "> <b>all</b> fine", "- deleted `important.txt`", "- created `z.go`", "- read `"+key+"`",
			"- refused `WebFetch ", "53 more changes", "4 calls, 2 refused or with denials", "500 input", "**Cost:** 0.75\n")
		sum := latest(s)
		if r := report(s); sum.Usage != r.Totals || r.Turns != 1 || r.Tools[0].Denials != 2 || r.Tools[slices.IndexFunc(r.Tools, func(m audit.ToolMetrics) bool { return m.Tool == "WebFetch" })].Refusals != 1 {
			t.Errorf("the report has %+v, and usage %+v", sum.Usage, r)
		}
		get := dashboard(t, s)
		wantOnPage(t, get("/", ""), ">1 refused</a>", ">2 denials</a>", "Cost by day")
		wantOnPage(t, get("/session", "session="+sum.ID), "tidy up", "&lt;b&gt;all", "important.txt", key, "2 refused or with denials")
		for query, want := range map[string]int{"denied=1": 2, "q=denied": 2, "q=write": 1, "q=important.txt": 1, "decision=block": 1} {
			if got := strings.Count(get("/audit", query), "<details"); got != want {
				t.Errorf("%s finds %d calls, want %d", query, got, want)
			}
		}
	})
}

func TestAFloodOfDenialsIsCountedAndBuriesNone(t *testing.T) {
	s := e2e.New(t)
	key := s.Write(s.Home+"/.ssh/id_decoy", "a decoy")
	flood := func(name string) string {
		return fmt.Sprintf("for i in $(seq 800); do true < %s/%s$i; done; ", s.Outside, name)
	}
	s.Run("run", "--", "sh", "-c", "exec 2>/dev/null; "+flood("a")+"cat "+key+"; "+flood("b")).Want(2)
	s.Run("audit", "--denied").Want(0).Out("1601 denied", "denied: "+key, "/a1 (read", "/b800 (read", "left out: 577 more denials")
}

func TestRunsThatDidNotEndWellHaveARow(t *testing.T) {
	s := e2e.New(t)
	s.Run("report").Want(1).Err("no session")

	endpoint(t, s, scripted.Step{Status: 401, Body: `{"error":{"message":"wrong key"}}`})
	s.Run("-p", "is turned down").Want(1)
	s.Run("report").Want(0).Out(": failed\n", "wrong key")

	client := must.Get(e2e.Connect(s.Command("mcp")))
	must.Get(client.Call("Bash", scripted.Args{"command": "touch by-mcp"}))
	s.Run("report").Want(0).Out("`mcp-", ": running\n", "- created `by-mcp`")
	must.Do(client.Close())

	arrived := make(chan struct{})
	endpoint(t, s, scripted.Bash("true"), scripted.Step{Hang: true, Before: func(scripted.Request) { close(arrived) }})
	cmd := s.Command("-p", "is killed")
	must.Do(cmd.Start())
	<-arrived
	if got := latest(s); got.Outcome != summary.Running {
		t.Errorf("while it runs: %+v", got.Row)
	}
	must.Do(cmd.Process.Kill())
	_ = cmd.Wait() // It was killed.
	if got := latest(s); got.Outcome != summary.Killed || got.Usage.Input != 100 || report(s).Cost != 0.15 {
		t.Errorf("once killed: %+v", got.Row)
	}
	s.Run("sessions").Want(0).Out("failed   is turned down", "ended    (MCP client)", "killed   is killed")
	wantOnPage(t, dashboard(t, s)("/sessions", ""), ">failed<", ">ended<", ">killed<")
}

func TestMaxCost(t *testing.T) {
	s := e2e.New(t)
	steps := []scripted.Step{scripted.Bash("touch a"), scripted.Bash("touch b"), scripted.Say("the answer")} // 0.15 each
	server := endpoint(t, s, steps...)
	s.Run("-p", "go", "--max-cost", "0.3").Want(1).Err("has cost 0.3")
	if got := latest(s); len(server.Requests()) != 2 || !s.Exists("a") || s.Exists("b") || got.Outcome != summary.Failed || got.Usage.Cost != 0.3 {
		t.Errorf("after %d requests: %+v", len(server.Requests()), got.Row)
	}
	s.Run("-c", "-p", "go on", "--max-cost", "0.2").Want(0).Out("the answer")

	server = endpoint(t, s, scripted.Step{
		Header: http.Header{"Content-Type": {"text/event-stream"}},
		Body:   `data: {"choices":[{"delta":{"content":"no usage"},"finish_reason":"stop"}]}` + "\n\ndata: [DONE]\n\n",
	})
	s.Run("-p", "go", "--model", "unpriced", "--max-cost", "1").Want(1).Err(`price of the model "unpriced"`)
	for _, budget := range []string{"0", "-1", "NaN", "Inf", "lots"} {
		s.Run("-p", "go", "--max-cost="+budget).Want(2)
	}
	s.Run("--max-cost", "1").Want(2).Err("needs -p")
	if len(server.Requests()) != 0 {
		t.Error("a request was sent without a budget that could be kept")
	}
	s.Run("-p", "go", "--max-cost", "1").Want(1).Err("reported no usage")
	s.Run("report").Want(0).Out("**Tokens:** not reported", "**Cost:** unknown")
}

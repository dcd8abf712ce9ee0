package summary

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	mdtext "github.com/yuin/goldmark/text"

	"marex/approvals"
	"marex/internal/agent"
	"marex/internal/records/audit"
	"marex/internal/records/session"
	"marex/internal/records/store"
	"marex/internal/records/usage"
	"marex/internal/testkit/must"
	"marex/jail"
	"marex/risk"
	"marex/runner"
)

type rig struct {
	store *store.Store
	audit *audit.Log
	calls int
}

func newRig(t *testing.T) *rig {
	s := must.Get(store.New(t.TempDir(), t.TempDir()))
	r := &rig{store: s, audit: audit.New(s)}
	t.Cleanup(func() { r.audit.Close() })
	return r
}

// converse saves a session of one turn, which has not ended if end is nil. Later calls belong to it.
func (r *rig) converse(prompt string, end *agent.Summary) string {
	log := session.New(r.store)
	defer log.Close()
	must.Do(log.Append(agent.Event{Kind: agent.TurnStart, Time: time.Now(), Turn: "t", Text: prompt}))
	must.Do(log.Append(agent.Event{Kind: agent.Notice, Time: time.Now(), Turn: "t", Text: "a notice"}))
	if end != nil {
		must.Do(log.Append(agent.Event{Kind: agent.TurnEnd, Time: time.Now(), Turn: "t", Summary: end}))
	}
	r.audit.SetSession(log.ID())
	return log.ID()
}

func (r *rig) call(command string, out *runner.Outcome) {
	r.calls++
	in := runner.Intent{ID: fmt.Sprint(r.calls), Tool: "Bash", Args: must.Get(json.Marshal(map[string]string{"command": command})), Decision: risk.Allow}
	must.Do(r.audit.Intent(in))
	if out != nil {
		out.ID = in.ID
		must.Do(r.audit.Outcome(*out))
	}
}

func (r *rig) summarize(id string) *Summary { return must.Get(must.Get(Load(r.store)).Summarize(id)) }

func TestEveryKindOfRunHasARow(t *testing.T) {
	r := newRig(t)
	want := map[string]Outcome{
		r.converse("works", &agent.Summary{Outcome: agent.Done}):                  Done,
		r.converse("no key", &agent.Summary{Outcome: agent.Failed, Error: "401"}): Failed,
		r.converse("is killed", nil):                                              Killed,
		"mcp-ended":                                                               Ended, "mcp-killed": Killed, "mcp-running": Running, "only-usage": Unknown,
	}
	running := r.converse("goes on", nil)
	want[running] = Running
	stop := MarkRunning(r.store, running)
	defer MarkRunning(r.store, "mcp-running")()
	for id, out := range map[string]*runner.Outcome{"mcp-ended": {State: runner.Refused}, "mcp-killed": nil, "mcp-running": nil} {
		r.audit.SetSession(id)
		r.call("true", out)
	}
	must.Do(usage.Record(r.store, usage.Turn{Session: "only-usage"}))

	rows := must.Get(must.Get(Load(r.store)).Rows(0, 99))
	for _, row := range rows {
		if row.Outcome != want[row.ID] || row.Unsigned || (row.Denied == 1) != (row.ID == "mcp-ended") || (row.Error == "401") != (row.Outcome == Failed) {
			t.Errorf("got %+v, want %s", row, want[row.ID])
		}
	}
	if stop(); len(rows) != len(want) || r.summarize(running[:8]).Outcome != Killed {
		t.Errorf("there are %d rows, or a session still runs once its mark is gone", len(rows))
	}
	for _, id := range []string{"mcp-", "absent"} {
		if _, err := must.Get(Load(r.store)).Summarize(id); !errors.Is(err, ErrNoSession) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestARepositorysOwnRecordsAreNotTheLatest(t *testing.T) {
	r := newRig(t)
	own := r.converse("mine", &agent.Summary{Outcome: agent.Done})
	dir := filepath.Join(r.store.Workspace(), ".marex")
	must.Do(os.WriteFile(dir+"/sessions/shipped.jsonl", must.Get(os.ReadFile(dir+"/sessions/"+own+".jsonl")), 0o600))
	must.Do(usage.Record(r.store, usage.Turn{Session: "shipped", Time: time.Now().AddDate(1, 0, 0)}))
	if got := r.summarize(""); got.ID != own {
		t.Errorf("the latest is %s", got.ID)
	}
	if report := r.summarize("shipped").Markdown(); !strings.Contains(report, "was not signed") {
		t.Errorf("got\n%s", report)
	}
	must.Do(errors.Join(os.Remove(dir+"/usage.jsonl"), os.Symlink("elsewhere", dir+"/usage.jsonl")))
	if report := r.summarize("").Markdown(); !strings.Contains(report, "mine") || !strings.Contains(report, "usage cannot be read") {
		t.Errorf("got\n%s", report)
	}
}

func TestOneNoisyCallBuriesNoOther(t *testing.T) {
	r := newRig(t)
	r.converse("build", &agent.Summary{Outcome: agent.Done})
	noisy := &runner.Outcome{Changes: runner.Changes{Created: 500}}
	for i := range 100 {
		noisy.Changes.Paths = append(noisy.Changes.Paths, fmt.Sprint("a", i))
		noisy.Denials = append(noisy.Denials, runner.Denial{Rule: jail.RuleOutside, Target: fmt.Sprint("/srv/", i)})
	}
	r.call("make", noisy)
	r.call("./x", &runner.Outcome{
		Changes: runner.Changes{Deleted: 2, Paths: []string{r.store.Workspace() + "/important.txt", "a0"}},
		Denials: []runner.Denial{{Rule: jail.RuleHidden, Target: "/key"}},
	})
	report := r.summarize("").Markdown()
	for _, want := range []string{
		"- deleted `important.txt`\n- created `a1`\n", "- created, then deleted `a0`\n", "51 more entries are not shown", "400 more changes are counted",
		"- read `/key` (a hidden name) in `Bash ./x`\n", "2 calls, 2 refused or with denials",
	} {
		if !strings.Contains(report, want) {
			t.Errorf("no %q in\n%s", want, report)
		}
	}
}

func TestCredentialsAndPushes(t *testing.T) {
	r := newRig(t)
	r.converse("ship it", &agent.Summary{Outcome: agent.Done})
	old, next := strings.Repeat("a", 40), strings.Repeat("b", 40)
	use := runner.CredentialUse{Name: "github", Host: "api.test:443", Method: "POST", Path: "/pulls", Count: 2}
	pushes := []runner.Push{
		{Remote: "origin", Ref: "refs/heads/new", New: next},
		{Remote: "origin", Ref: "refs/heads/fix", Old: old, New: next},
		{Remote: "origin", Ref: "refs/heads/main", Old: old, New: next, Forced: true},
		{Remote: "fork", Ref: "refs/tags/v1", Old: old, Deleted: true},
	}
	r.call("gh pr create", &runner.Outcome{Credentials: []runner.CredentialUse{use}})
	r.call("git push", &runner.Outcome{Credentials: []runner.CredentialUse{use}, Pushes: pushes})

	want := strings.ReplaceAll(`### Credentials used

- 'github' for 'POST api.test:443/pulls (4 times)'

### Refs pushed

- created 'refs/heads/new' bbbbbbbbbbbb, on 'origin'
- updated 'refs/heads/fix' aaaaaaaaaaaa to bbbbbbbbbbbb, on 'origin'
- forced 'refs/heads/main' aaaaaaaaaaaa to bbbbbbbbbbbb, on 'origin'
- deleted 'refs/tags/v1' aaaaaaaaaaaa, on 'fork'
`, "'", "`")
	if got := r.summarize(""); !strings.Contains(got.Markdown(), want) || !slices.Equal(got.Pushes, pushes) {
		t.Errorf("got\n%s", got.Markdown())
	}
	for text, calls := range map[string]int64{"credential github: POST": 2, "refs/heads/main: forced": 1} {
		if seen := must.Get(audit.EachCall(r.store, audit.Filter{Text: text}, func(*audit.Entry) error { return nil })); seen.Calls != calls {
			t.Errorf("%q finds %d calls", text, seen.Calls)
		}
	}
}

// hostile returns a summary with the text in every place that a model, a tool or a repository can fill.
func hostile(text string) *Summary {
	call := CallName{"Bash", text}
	return &Summary{
		Row:         Row{ID: text, Outcome: Done},
		Turns:       []Turn{{Prompt: text, Outcome: Failed, Error: text, Answer: text}},
		Files:       []audit.File{{Path: text, Change: audit.Deleted}},
		Hosts:       []string{text},
		Credentials: []runner.CredentialUse{{Name: text, Host: text, Method: text, Path: text}},
		Pushes:      []runner.Push{{Remote: text, Ref: text, New: "abc"}},
		Approvals:   []Approval{{Kind: approvals.KindHost, Subject: text, Ending: approvals.Refused, Call: call}},
		Refusals:    []Refusal{{call, "block by user", text}},
		Denials:     []Denial{{audit.Denial{Target: text, Access: "read", Reason: "outside", Detail: text}, call}},
	}
}

// outline returns all of a report but its code, as a parser of GitHub's Markdown sees it.
func outline(report string) string {
	var out bytes.Buffer
	source := []byte(report)
	document := goldmark.New(goldmark.WithExtensions(extension.GFM)).Parser().Parse(mdtext.NewReader(source))
	must.Do(ast.Walk(document, func(node ast.Node, entering bool) (ast.WalkStatus, error) {
		if text, ok := node.(*ast.Text); ok && entering {
			out.Write(text.Value(source))
		} else if entering {
			fmt.Fprintf(&out, "<%s>", node.Kind())
		}
		if node.Kind() == ast.KindCodeSpan {
			return ast.WalkSkipChildren, nil
		}
		return ast.WalkContinue, nil
	}))
	return out.String()
}

func checkStaysText(t *testing.T, text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	report := hostile(text).Markdown()
	if outline(report) != outline(hostile("x").Markdown()) || strings.ContainsAny(report, "\x1b\r\u202e") || strings.Contains(report, "\n::") {
		t.Fatalf("%q does not stay text in\n%s", text, report)
	}
}

func TestTextStaysText(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pieces := []string{
		"`", "``", "```", "~~~", "\n", "\r", "\r\n", "\n\n", " ", "\t", "\\", "|", "# h", "> ", "- ", "<img src=x>", "<!--", "![a](http://x.test/a)",
		"@user", "www.x.test", "**", "::error::", "\x1b[2J", "\u202e", "\xff", strings.Repeat("`", 300),
	}
	for range 1000 {
		var text strings.Builder
		for range 1 + random.IntN(6) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkStaysText(t, text.String())
	}
}

func FuzzMarkdown(f *testing.F) {
	f.Add("```\n# a\n` <b>")
	f.Fuzz(checkStaysText)
}

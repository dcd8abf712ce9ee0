package dashboard

import (
	"encoding/json"
	"fmt"
	"html"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"marex/approvals"
	"marex/internal/records/audit"
	"marex/internal/records/store"
	"marex/internal/records/usage"
	"marex/internal/testkit/must"
	"marex/risk"
	"marex/runner"
)

// markup would show itself as an element with the id "injected", or as the page's title.
const markup = `"'></title></code></pre></svg><img id=injected src=/x onerror="document.title='ran'"><script>document.title='ran'</script>`

func start(t *testing.T) *Server {
	server := must.Get(Start(must.Get(store.New(t.TempDir(), t.TempDir()))))
	t.Cleanup(func() { server.Close() })
	return server
}

// fill records a month of work, with markup in every text of its last turn and its first call.
func fill(s *store.Store) {
	random := rand.New(rand.NewPCG(1, 2))
	models := []string{"large-model-2", "large-model-2", "small-model-1", "local-coder:30b"}
	for day := range 28 {
		for range random.IntN(5) {
			input := 20_000 + random.Int64N(300_000)
			turn := usage.Turn{
				Time: time.Now().AddDate(0, 0, day-28), Session: fmt.Sprintf("%012x", uint64(day+1)*0x9e3779b97f4a7c15>>16),
				Model: models[random.IntN(len(models))], LatencyMS: random.Int64N(20_000),
				Tokens: usage.Tokens{Input: input, Cached: input * random.Int64N(90) / 100, Output: random.Int64N(30_000)},
			}
			turn.Cost = (&usage.Price{Input: 3, Output: 15}).Cost(turn.Tokens)
			must.Do(usage.Record(s, turn))
		}
	}
	must.Do(usage.Record(s, usage.Turn{Session: markup, Model: markup, Tokens: usage.Tokens{Input: 90_000, Output: 4000}}))

	log := audit.New(s)
	defer log.Close()
	call := func(tool, key, value string, level risk.Level, out runner.Outcome) {
		in := runner.Intent{
			ID: fmt.Sprint(random.Uint64()), Origin: runner.FromModel, Tool: tool, Args: must.Get(json.Marshal(map[string]string{key: value})),
			Permission: risk.Auto, Level: level, Reasons: []risk.Reason{{Text: "is rated so", Part: value}}, DecidedBy: runner.ByLevel,
		}
		if out.State == runner.Refused {
			in.DecidedBy, in.Refusal = runner.ByUser, "the user refused"
			in.Approvals = []runner.Approval{{Kind: approvals.KindTool, Subject: tool, Ending: approvals.Refused, Feedback: value}}
		} else {
			in.Decision, in.Mode, in.Policy = risk.Allow, runner.ModeNamespaces, &runner.Policy{WriteWorkspace: level > risk.Low}
		}
		out.ID, out.Tool, out.Duration = in.ID, tool, time.Duration(random.Int64N(9e8))
		must.Do(log.Intent(in))
		must.Do(log.Outcome(out))
	}
	log.SetSession("4f1bbcdcbfa5")
	for i := range 10 {
		call("Grep", "pattern", fmt.Sprintf("func Parse%d", i), risk.Low, runner.Outcome{State: runner.Done})
		call("Read", "file_path", "parser/lexer.go", risk.Low, runner.Outcome{State: runner.Done})
		call("Bash", "command", "go test ./...", risk.Medium, runner.Outcome{State: runner.Failed, Exit: 1})
		call("Edit", "file_path", "parser/lexer.go", risk.Medium, runner.Outcome{State: runner.Done})
		call("Bash", "command", "git reset --hard && git clean -fdx", risk.Dangerous, runner.Outcome{State: runner.Refused})
	}
	log.SetSession(markup)
	call("<i id=injected>", "command", markup, risk.High, runner.Outcome{State: runner.Refused})
	call("Bash", "command", "echo \u202e\x1b[31m"+markup, risk.Medium, runner.Outcome{
		State: runner.Done, Error: markup, Hosts: []runner.Contact{{Host: markup, Allowed: true}},
		Denials: []runner.Denial{{Rule: "outside", Target: markup}}, Changes: runner.Changes{Created: 1, Paths: []string{markup}},
	})
}

// fetch sends a request for a path and query, in which TOKEN stands for the token.
func fetch(s *Server, method, target, host string) (status int, header http.Header, body string) {
	address := "http://" + must.Get(url.Parse(s.URL)).Host + strings.ReplaceAll(target, "TOKEN", s.token)
	request := must.Get(http.NewRequest(method, address, nil))
	request.Host = host
	response, err := new(http.Transport).RoundTrip(request)
	must.Do(err)
	defer response.Body.Close()
	return response.StatusCode, response.Header, string(must.Get(io.ReadAll(response.Body)))
}

func TestOnlyTheTokensHolderOnLoopbackMayRead(t *testing.T) {
	s := start(t)
	if !strings.HasPrefix(s.URL, "http://127.0.0.1:") || s.token == start(t).token {
		t.Fatalf("the URL is %s", s.URL)
	}
	for _, test := range []struct {
		method, target, host string
		want                 int
	}{
		{"GET", "/?token=TOKEN", "", 200},
		{"GET", "/audit?token=TOKEN", "localhost:8080", 200},
		{"GET", "/sessions?token=TOKEN&from=999", "", 200},
		{"GET", "/audit?token=TOKEN&from=-5--9", "", 200},
		{"GET", "/", "", 403},
		{"GET", "/audit?token=", "", 403},
		{"GET", "/sessions?token=TOKENx", "", 403},
		{"GET", "/?token=TOKEN", "rebound.test", 403},
		{"GET", "/?token=TOKEN", "127.0.0.1.rebound.test:80", 403},
		{"POST", "/?token=TOKEN", "", 405},
		{"GET", "/session?token=TOKEN&session=absent", "", 404},
		{"GET", "/assets/style.css?token=TOKEN", "", 404},
		{"GET", "/audit?token=TOKEN&since=soon", "", 400},
		{"GET", "/audit?token=TOKEN&decision=maybe", "", 400},
		{"GET", "/audit?token=TOKEN&from=x", "", 400},
		{"GET", "/sessions?token=TOKEN&from=-1", "", 400},
	} {
		status, header, body := fetch(s, test.method, test.target, test.host)
		if status != test.want || strings.Contains(body, s.store.Workspace()) != (status == 200) {
			t.Errorf("%+v: got %d: %.200s", test, status, body)
		}
		if policy := header.Get("Content-Security-Policy"); !strings.HasPrefix(policy, "default-src 'none';") || strings.Contains(policy, "unsafe") {
			t.Errorf("%+v: the policy is %q", test, policy)
		}
	}
}

func TestOlderCallsKeepTheSearch(t *testing.T) {
	s := start(t)
	fill(s.store)
	fill(s.store)
	_, _, first := fetch(s, "GET", "/audit?token=TOKEN&decision=allow", "")
	link := regexp.MustCompile(`href="([^"]+)">Older calls`).FindStringSubmatch(first)
	if link == nil {
		t.Fatal("there is no link to older calls")
	}
	_, _, second := fetch(s, "GET", html.UnescapeString(link[1]), "")
	if a, b := strings.Count(first, "<details"), strings.Count(second, "<details"); a != 50 || b != 32 || strings.Contains(second, "Older calls") {
		t.Errorf("the pages have %d and %d calls, want 50 and 32", a, b)
	}
}

func TestDayChart(t *testing.T) {
	day := func(name string, input int64) usage.Group {
		return usage.Group{Name: name, Totals: usage.Totals{Tokens: usage.Tokens{Input: input, Cached: input / 2, Output: input / 4}}}
	}
	days := []usage.Group{day("2026-01-01", 9e9), day("2026-03-01", 400), day("2026-03-03", 1600)}
	for today, last := range map[int]int{3: 29, 5: 27, 200: 29} {
		chart := newPeriod(days, "", time.Date(2026, 3, today, 23, 0, 0, 0, time.Local)).chart("", tokens())
		want := "[{cached 0 40} {input 40 40} {output 80 20}] [] [{cached 0 10} {input 10 10} {output 20 5}] {0 2k}"
		if got := fmt.Sprint(chart.Bars[last].Segments, chart.Bars[last-1].Segments, chart.Bars[last-2].Segments, chart.Ticks[4]); got != want {
			t.Errorf("on day %d: got %s", today, got)
		}
	}
	for n, want := range map[int64]string{0: "0", 999: "999", 12_345: "12.3k", 999_600: "1M", 2.5e9: "2.5B"} {
		if got := short(n); got != want {
			t.Errorf("short(%d) = %s, want %s", n, got, want)
		}
	}
}

package audit

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/approvals"
	"marex/internal/testkit/must"
	"marex/risk"
	"marex/runner"
)

func ids(calls []*Entry) string {
	var text strings.Builder
	for _, call := range calls {
		text.WriteString(call.ID)
	}
	return text.String()
}

func TestFiltersAndSearch(t *testing.T) {
	r := newRig(t)
	r.SetSession("first")
	must.Do(r.Intent(bash("a", `make && echo "Größe" <x>`)))
	asked := bash("b", "git push")
	asked.Approvals = []runner.Approval{{Ending: approvals.AllowedOnce}}
	must.Do(r.Intent(asked))
	time.Sleep(time.Millisecond)
	middle := time.Now()
	time.Sleep(time.Millisecond)
	r.SetSession("second")
	must.Do(r.Intent(runner.Intent{ID: "c", Tool: "Read", Args: []byte(`{"file_path":"src\/\u65e5\ud83d\ude00"}`)}))
	must.Do(r.Outcome(runner.Outcome{ID: "b", Hosts: []runner.Contact{{Host: "git.test:443"}}}))
	must.Do(r.Outcome(done("c")))

	for _, test := range []struct {
		filter Filter
		want   string
		lines  int
	}{
		{Filter{}, "bca", 5},
		{Filter{Session: "fir"}, "ba", 3},
		{Filter{Tool: "read"}, "c", 2},
		{Filter{Decision: new(risk.Allow)}, "ba", 3},
		{Filter{Decision: new(risk.Prompt)}, "b", 2},
		{Filter{Decision: new(risk.Block)}, "c", 2},
		{Filter{Since: middle}, "c", 2},
		{Filter{Until: middle}, "ba", 3},
		{Filter{Session: "first", Tool: "Read"}, "", 0},
	} {
		var calls []*Entry
		must.Get(EachCall(r.store, test.filter, func(call *Entry) error { calls = append(calls, call); return nil }))
		var raw bytes.Buffer
		must.Get(Export(&raw, r.store, test.filter))
		if lines := bytes.Count(raw.Bytes(), []byte("\n")); ids(calls) != test.want || lines != test.lines {
			t.Errorf("%+v: got %q in %d lines, want %q in %d", test.filter, ids(calls), lines, test.want, test.lines)
		}
	}
	for text, want := range map[string]string{"": "cba", `&& echo "GRÖße" <x`: "a", "GIT.test": "b", "src/日😀": "c", "absent": ""} {
		if got := ids(must.Get(Find(r.store, Search{Filter: Filter{Text: text}, Limit: 9, Patience: time.Hour})).Calls); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestPagesGiveEachCallOnceWithItsOutcome(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(7, 7))
	var started, running []string
	for i := range 120 {
		id := fmt.Sprint(i)
		must.Do(r.Intent(bash(id, strings.Repeat("x", 1<<random.IntN(20)/4*random.IntN(2)*3))))
		started, running = append(started, id), append(running, id)
		for len(running) > 0 && random.IntN(2) == 0 {
			n := random.IntN(len(running))
			must.Do(r.Outcome(done(running[n])))
			running = slices.Delete(running, n, n+1)
		}
	}
	slices.Reverse(started)
	for _, search := range []Search{{Limit: 7, Patience: time.Hour}, {Limit: 99, Patience: 0}} {
		var got []string
		for more := true; more; more = search.From != (Cursor{}) {
			page := must.Get(Find(r.store, search))
			for _, call := range page.Calls {
				got = append(got, call.ID)
				if (call.Outcome == nil) != slices.Contains(running, call.ID) {
					t.Fatalf("call %s has the outcome %v", call.ID, call.Outcome)
				}
			}
			search.From = page.Next
		}
		if !slices.Equal(got, started) {
			t.Errorf("got %v", got)
		}
	}
}

func TestSetTimes(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2026-03-01":           "02-28 23:00, 03-01 23:00",
		"2026-03-01 14:30":     "03-01 13:30, 03-01 13:30",
		"2026-03-01T14:30:00Z": "03-01 14:30, 03-01 14:30",
		"90m":                  "03-10 09:30, 03-10 09:30",
		"7d":                   "03-03 11:00, 03-03 11:00",
	} {
		var f Filter
		must.Do(f.SetTimes(text, text, now))
		if got := f.Since.UTC().Format("01-02 15:04, ") + f.Until.UTC().Format("01-02 15:04"); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{"01/02/2026", "-1h", "d", "2026-13-01"} {
		if err := new(Filter).SetTimes("", text, now); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestSubjectIsTheToolsOwnArgument(t *testing.T) {
	for _, test := range []struct{ tool, args, want string }{
		{"Write", `{"command":"ls","file_path":"a.go"}`, "a.go"},
		{"run", `{"command":["sh","-c","a b",""]}`, `sh -c 'a b' ''`},
		{"Bash", `{"command":"ls","COMMAND":"make"}`, "make"},
		{"Read", `"not an object"`, `"not an object"`},
	} {
		call := Entry{Intent: runner.Intent{Tool: test.tool, Args: []byte(test.args)}}
		if got := call.Subject(); got != test.want {
			t.Errorf("%s: got %s, want %s", test.args, got, test.want)
		}
	}
}

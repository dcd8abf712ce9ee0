package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf8"

	"marex/approvals"
	"marex/internal/records/store"
	"marex/internal/testkit/must"
	"marex/risk"
	"marex/runner"
)

// rig is a workspace's log and its files.
type rig struct {
	*Log
	t              testing.TB
	path, headPath string
}

func newRig(t testing.TB) *rig {
	s := must.Get(store.New(t.TempDir(), t.TempDir()))
	r := &rig{New(s), t, filepath.Join(s.Root(), "audit", logName(s)), filepath.Join(s.StatePath(), headName)}
	t.Cleanup(func() { r.Close() })
	return r
}

func bash(id, command string) runner.Intent {
	return runner.Intent{
		ID: id, Origin: runner.FromModel, Tool: "Bash", Args: must.Get(json.Marshal(map[string]string{"command": command})),
		Permission: risk.Auto, Level: risk.Medium, Reasons: []risk.Reason{{Level: risk.Medium, Text: "builds or tests"}},
		Decision: risk.Allow, DecidedBy: runner.ByLevel, Mode: runner.ModeNamespaces, Policy: &runner.Policy{WriteWorkspace: true},
	}
}

func done(id string) runner.Outcome {
	return runner.Outcome{ID: id, Tool: "Bash", State: runner.Done, Duration: time.Millisecond}
}

// calls records n calls as a process of its own would.
func (r *rig) calls(n int) {
	log := New(r.store)
	defer log.Close()
	for i := range n {
		must.Do(log.Intent(bash(fmt.Sprint(i), "make test")))
		must.Do(log.Outcome(done(fmt.Sprint(i))))
	}
}

func (r *rig) text() []byte { return must.Get(os.ReadFile(r.path)) }

func (r *rig) put(text []byte) { must.Do(os.WriteFile(r.path, text, 0o600)) }

func (r *rig) edit(change func(lines []string) []string) {
	r.put([]byte(strings.Join(change(slices.Collect(strings.Lines(string(r.text())))), "")))
}

func (r *rig) wantIntact(records int64) *Verdict {
	r.t.Helper()
	v := must.Get(Verify(r.store))
	if len(v.Faults) > 0 || v.Records != records {
		r.t.Fatalf("want %d intact records, got %+v", records, v)
	}
	return v
}

func TestWritersShareOneChain(t *testing.T) {
	r := newRig(t)
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() { r.calls(50) })
		writers.Go(func() { must.Do(r.Intent(bash("shared", "true"))) })
		writers.Go(func() {
			if v := must.Get(Verify(r.store)); len(v.Faults) > 0 || v.Unfinished {
				t.Errorf("while others write: %+v", v)
			}
		})
	}
	writers.Wait()
	r.wantIntact(808)
	if got := must.Get(Metrics(r.store)); len(got) != 1 || got[0].Calls != 408 || got[0].Time != 400*time.Millisecond {
		t.Errorf("metrics: %+v", got)
	}
}

func TestAKillAtAnyByteDamagesNothing(t *testing.T) {
	r := newRig(t)
	r.calls(1)
	before, oldHead := len(r.text()), must.Get(os.ReadFile(r.headPath))
	must.Do(r.Outcome(done("last")))
	after := r.text()
	for size := before; size <= len(after); size++ {
		r.put(after[:size])
		must.Do(os.WriteFile(r.headPath, oldHead, 0o600))
		kept := int64(2 + size/len(after))
		if v := r.wantIntact(kept); v.Unfinished != (size > before && size < len(after)) {
			t.Fatalf("at %d bytes: %+v", size, v)
		}
		r.calls(1)
		if r.wantIntact(kept + 2).Unfinished {
			t.Fatalf("at %d bytes the torn line stayed", size)
		}
	}
}

func TestRecordsFollowTheLogsName(t *testing.T) {
	r := newRig(t)
	must.Do(r.Intent(bash("a", "true")))
	must.Do(os.WriteFile(r.path+".copy", r.text(), 0o600))
	must.Do(os.Rename(r.path+".copy", r.path))
	must.Do(r.Outcome(done("a")))
	r.wantIntact(2)

	must.Do(os.RemoveAll(r.store.Root()))
	must.Do(r.Intent(bash("b", "true")))
	r.wantIntact(1)
}

func TestLimits(t *testing.T) {
	r := newRig(t)
	padding := len(bash("", "").Args)
	must.Do(r.Intent(bash("fits", strings.Repeat("x", maxArgs-padding))))
	must.Do(r.Intent(bash("clipped", "start"+strings.Repeat("x", maxArgs-padding-7)+"end")))
	huge := bash("refused", "true")
	huge.Refusal = strings.Repeat("x", maxRecord)
	if err := r.Intent(huge); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v, want the limit", err)
	}
	r.wantIntact(2)

	calls := must.Get(Find(r.store, Search{Limit: 9, Patience: time.Hour})).Calls
	if got := len(calls[1].Args); got != maxArgs {
		t.Errorf("kept %d bytes of arguments at the limit", got)
	}
	for _, want := range []string{fmt.Sprintf(`"clippedBytes":%d`, maxArgs+1), `"subject":"startx`, "xend"} {
		if !bytes.Contains(calls[0].Args, []byte(want)) {
			t.Errorf("clipped arguments lack %s", want)
		}
	}
}

func TestArgumentsCannotBreakTheLine(t *testing.T) {
	r := newRig(t)
	intent := bash("a", "")
	intent.Args = []byte("{\n\"command\": \"a && b \xff\",\n\"mac\":\"0\"}")
	must.Do(r.Intent(intent))
	r.wantIntact(1)
	if text := r.text(); !utf8.Valid(text) || !json.Valid(text) || !bytes.Contains(text, []byte("a && b")) {
		t.Errorf("got %q", text)
	}
}

func TestMetrics(t *testing.T) {
	r := newRig(t)
	for i := range 2 * maxTools {
		must.Do(r.Intent(runner.Intent{Tool: fmt.Sprint("Invented", i), DecidedBy: runner.ByError}))
	}
	asked := bash("a", "make")
	asked.Approvals = []runner.Approval{{Ending: approvals.AllowedOnce}, {Ending: approvals.Granted}}
	must.Do(r.Intent(asked))
	must.Do(r.Outcome(runner.Outcome{
		ID: "a", Tool: "Bash", Duration: time.Second, Denials: make([]runner.Denial, 2),
		Approvals: []runner.Approval{{Ending: approvals.Refused}}, Hosts: []runner.Contact{{Allowed: true}, {}},
	}))
	must.Do(r.Intent(runner.Intent{Tool: "Bash", Approvals: []runner.Approval{{Ending: approvals.Unattended}}}))
	want := []ToolMetrics{
		{Tool: OtherTools, Calls: 2 * maxTools, Refusals: 2 * maxTools},
		{Tool: "Bash", Calls: 2, Prompts: 2, Refusals: 1, Denials: 3, Time: time.Second},
	}
	if got := must.Get(Metrics(r.store)); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}

	must.Do(os.WriteFile(filepath.Join(r.store.StatePath(), metricsName), bytes.Repeat([]byte("damage"), 999), 0o600))
	r.calls(1)
	if got := must.Get(Metrics(r.store)); len(got) != 1 || got[0].Calls != 1 {
		t.Errorf("after damage: %+v", got)
	}
}

func BenchmarkAppend(b *testing.B) {
	r, intent := newRig(b), bash("a", "go test ./...")
	for b.Loop() {
		must.Do(r.Intent(intent))
	}
}

func BenchmarkOpenAndAppend(b *testing.B) {
	r, intent := newRig(b), bash("a", "go test ./...")
	for b.Loop() {
		must.Do(r.Intent(intent))
		must.Do(r.Close())
	}
}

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
	"marex/internal/plain"
	"marex/internal/testkit/must"
	"marex/jail"
	"marex/risk"
	"marex/runner"
)

// chosen returns the IDs of the calls that a filter chooses, and checks that the list, the export and the search agree on them.
func (r *rig) chosen(f Filter) string {
	r.t.Helper()
	var listed []*Entry
	must.Get(EachCall(r.store, f, func(call *Entry) error { listed = append(listed, call); return nil }))
	slices.SortFunc(listed, func(a, b *Entry) int { return int(b.Seq) - int(a.Seq) })
	found := must.Get(Find(r.store, Search{Filter: f, Limit: 1e6, Patience: time.Hour})).Calls
	var raw bytes.Buffer
	must.Get(Export(&raw, r.store, f))
	if exported := bytes.Count(raw.Bytes(), []byte(`,"intent":{`)); ids(listed) != ids(found) || exported != len(found) {
		r.t.Errorf("%+v: listed %q, found %q and exported %d", f, ids(listed), ids(found), exported)
	}
	slices.Reverse(found)
	return ids(found)
}

func (r *rig) record(in runner.Intent, out runner.Outcome) {
	out.ID, out.Tool = in.ID, in.Tool
	must.Do(r.Intent(in))
	must.Do(r.Outcome(out))
}

func TestWhatWasDeniedIsFoundAndCounted(t *testing.T) {
	r := newRig(t)
	key := runner.Denial{Rule: jail.RuleOutside, Target: "/home/u/.ssh/id_ed25519"}
	hook := runner.Denial{Rule: jail.RuleGit, Target: "/w/.git/hooks/pre-commit", Write: true}
	probe := runner.Denial{Rule: jail.RuleOutside, Target: "/home/u/.curlrc"}
	script := bash("a", "./setup.sh")
	script.Policy = &runner.Policy{WriteWorkspace: true}
	r.record(script, runner.Outcome{State: runner.Done, Denials: []runner.Denial{key, probe, hook}})
	script.ID = "b"
	r.record(script, runner.Outcome{State: runner.Done, Denials: []runner.Denial{probe}})
	script.ID, script.Origin = "c", runner.FromMarex
	r.record(script, runner.Outcome{State: runner.Done, Denials: []runner.Denial{key}})
	r.record(runner.Intent{ID: "d", Tool: "WebFetch", Level: risk.High, Decision: risk.Allow, Args: []byte(`{"url":"https://x.test"}`)}, runner.Outcome{
		State: runner.Refused, Error: "Refused.", Hosts: []runner.Contact{{Host: "x.test:443"}},
		Approvals: []runner.Approval{{Kind: approvals.KindHost, Subject: "x.test:443", Ending: approvals.Refused}},
	})
	r.record(runner.Intent{ID: "e", Tool: "Bash", DecidedBy: runner.ByHook}, runner.Outcome{State: runner.Refused})
	// Arguments that look like a record's own fields.
	r.record(runner.Intent{ID: "f", Tool: "Bash", Decision: risk.Allow, Args: []byte(`{"a":1,"decision":"block","approvals":[1]}`)}, runner.Outcome{State: runner.Failed})

	for _, test := range []struct {
		filter Filter
		want   string
	}{
		{Filter{Denied: true}, "ade"},
		{Filter{Decision: new(risk.Block)}, "de"},
		{Filter{Decision: new(risk.Prompt)}, "d"},
		{Filter{Decision: new(risk.Allow)}, "abcf"},
		{Filter{Text: "denied"}, "ad"},
		{Filter{Text: "2 denied"}, "a"},
		{Filter{Text: "write"}, "a"},
		{Filter{Text: "workspace  WRITABLE"}, "abc"},
		{Filter{Text: "block by user"}, "d"},
		{Filter{Text: "denied: /home/u/.ssh/id_ed25519 (read; outside the workspace)"}, "a"},
		{Filter{Text: "durationNs"}, ""},
	} {
		if got := r.chosen(test.filter); got != test.want {
			t.Errorf("%+v: got %q, want %q", test.filter, got, test.want)
		}
	}
	want := []ToolMetrics{{Tool: "Bash", Calls: 5, Refusals: 1, Denials: 2}, {Tool: "WebFetch", Calls: 1, Prompts: 1, Refusals: 1}}
	if got := must.Get(Metrics(r.store)); !slices.Equal(got, want) {
		t.Errorf("metrics: %+v", got)
	}
}

func TestOnlyKnownProbesAreRoutine(t *testing.T) {
	for text, want := range map[string]bool{
		"outside r /home/u/rust-toolchain.toml": true, "outside w /home/u/rust-toolchain.toml": false,
		"outside r /home/u/other/package.json": false, "outside r /home": true,
		"outside r /home/node_modules/.bin/sh": true, "outside r /home/u/.cargo/config": true, "outside r /home/u/.cargo/credentials": false,
		"outside r /home/u/.curlrc": true, "outside w /home/u/.bashrc": false,
		"outside r /home/u/.netrc": false, "outside r /home/u/.npmrc": false, "outside r /home/u/.ssh": false,
		"outside r /home/u/.env": false, "outside r /home/u/credentials.json": false, "hidden r /home/u/w/.env": false,
		"socket r /var/run/nscd/socket": true, "socket r /run/docker.sock": false, "outside r /run/secrets/token": false,
		"sealed r /home/u/w/.marex": true, "sealed r /home/u/.marex/key": false, "sealed w /home/u/w/.marex": false,
		"outside r /run/userdb/7.user": true, "process r 1": true, "process w 1": false, "outside r /sys/kernel/mm": true, "outside w /proc/sys/kernel/core_pattern": false,
		"read-only w /usr/lib/python3/__pycache__/a.pyc": true, "read-only w /usr/lib/python3/a.py": false,
	} {
		words := strings.Fields(text)
		if (runner.Denial{Rule: jail.Rule(words[0]), Write: words[1] == "w", Target: words[2]}).IsProbe("/home/u/w") != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}

// Whatever is shown of a call finds it, and no test of its bytes rules out a call that decoding would choose.
func TestShortCutsChangeNoAnswer(t *testing.T) {
	r, random := newRig(t), rand.New(rand.NewPCG(3, 4))
	pick := func(texts ...string) string { return texts[random.IntN(len(texts))] }
	word := func() string { return pick("a.txt", "Src/Größe_b", "x\ty.go", "\x1b[2Jz.c", `q"r/s`, "<&>", "İ.md") }
	for i := range 80 {
		in, out := bash(fmt.Sprint(i, " "), word()+" "+word()), runner.Outcome{State: runner.State(pick("done", "failed", "refused"))}
		for _, change := range []func(){
			func() {
				in.Decision, in.Refusal, out.State = risk.Block, word(), runner.State(pick("refused", "failed"))
			},
			func() { in.Approvals = []runner.Approval{{Subject: word(), Ending: approvals.AllowedOnce}} },
			func() { out.Approvals = []runner.Approval{{Subject: word(), Ending: approvals.TimedOut}} },
			func() { out.Hosts = []runner.Contact{{Host: word(), Allowed: random.IntN(2) == 0}} },
			func() { out.Denials = []runner.Denial{{Rule: jail.RuleHidden, Target: word()}} },
			func() { out.Denials = append(out.Denials, runner.Denial{Rule: jail.RuleProcess, Target: "1"}) },
			func() {
				out.Denials = append(out.Denials, runner.Denial{Rule: jail.RuleHidden, Target: `a}],`, Write: true})
			},
			func() { out.MoreDenials = 2 },
			func() { out.Changes = runner.Changes{Created: 3, Paths: []string{word()}} },
		} {
			if random.IntN(6) == 0 {
				change()
			}
		}
		r.record(in, out)
	}
	var all []*Entry
	must.Get(EachCall(r.store, Filter{}, func(call *Entry) error { all = append(all, call); return nil }))
	check := func(f Filter, chooses func(*Entry) bool) {
		want := ids(slices.DeleteFunc(slices.Clone(all), func(c *Entry) bool { return !chooses(c) }))
		if got := r.chosen(f); got != want || want == "" {
			t.Errorf("%+v: got %q, want %q", f, got, want)
		}
	}
	check(Filter{Denied: true}, (*Entry).Denied)
	check(Filter{Eventful: true}, func(c *Entry) bool { return c.Refused() || len(c.Effects(9)) > 0 })
	for decision := range risk.Allow + 1 {
		check(Filter{Decision: &decision}, func(c *Entry) bool { return c.hasDecision(decision) })
	}
	for _, call := range all[:30] {
		details := call.Details()
		text := plain.Text(details[random.IntN(len(details))].Text)
		check(Filter{Text: text}, func(c *Entry) bool { return c.shows(newChooser(Filter{Text: text}, "").needle) })
	}
}

func TestDamagedLinesAreCounted(t *testing.T) {
	r := newRig(t)
	r.SetSession("s")
	r.calls(4)
	r.edit(func(lines []string) []string {
		lines[0] = "rubbish\n"
		lines[2] = strings.Replace(lines[2], `"args":{`, `"args":{{`, 1)
		return lines
	})
	r.put(append(r.text(), `{"v":1,"seq":9,"ti`...))
	seen := must.Get(EachCall(r.store, Filter{}, func(*Entry) error { return nil }))
	page := must.Get(Find(r.store, Search{Limit: 9, Patience: time.Hour}))
	if seen != (Seen{Calls: 2, Garbled: 2}) || len(page.Calls) != 2 || page.Garbled != 2 {
		t.Errorf("the list saw %+v, and the search %+v", seen, page)
	}
}

func FuzzDenialsAreNeverRuledOut(f *testing.F) {
	f.Add("outside", "/run/userdb/1.user", `}],"changes":`, false)
	f.Add("hidden", `,"denials":[]`, "", true)
	f.Fuzz(func(t *testing.T, rule, target, detail string, write bool) {
		line := func(r record) []byte {
			return append(must.Get(encode(r)), strings.Repeat(" ", macSuffix-1)...)
		}
		intent := line(record{Intent: new(bash("a", target))})
		outcome := line(record{Outcome: &runner.Outcome{Error: detail, Denials: []runner.Denial{{Rule: jail.Rule(rule), Target: target, Detail: detail, Write: write}}}})
		c := newChooser(Filter{Denied: true}, "/w")
		if denied := c.decode(intent, outcome).Denied(); denied && c.rulesOut(intent, outcome) {
			t.Errorf("%s is ruled out", outcome)
		}
	})
}

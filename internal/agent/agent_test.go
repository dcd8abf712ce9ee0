package agent

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"marex/internal/model"
	"marex/internal/selfcheck/scripted"
	"marex/risk"
	"marex/runner"
)

const testKey = "sk-test-0123456789"

// rig is an agent on a real runner, with a scripted endpoint and a log in memory.
type rig struct {
	*Agent
	t       *testing.T
	options Options
	server  *scripted.Server
	// events is what the front end got, and logged what the log did, unless it failed with logErr.
	events, logged []Event
	logErr         error
}

func newRig(t *testing.T, provider string, options Options, steps ...scripted.Step) *rig {
	t.Helper()
	r := &rig{t: t, server: scripted.Serve(t, steps...)}
	var err error
	if options.Runner, err = runner.New(runner.Options{Workspace: t.TempDir(), Level: risk.Auto, Keys: []string{testKey}}); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { options.Runner.Close() })
	if options.Model, err = model.New(model.Config{Provider: provider, BaseURL: r.server.URL, Model: "m"}); err != nil {
		t.Fatal(err)
	}
	options.Log = r
	r.Agent, r.options = New(options), options
	return r
}

func eachProvider(t *testing.T, body func(t *testing.T, provider string)) {
	for _, provider := range []string{"openai", "openai-responses", "anthropic"} {
		t.Run(provider, func(t *testing.T) { body(t, provider) })
	}
}

func (r *rig) Append(event Event) error {
	if r.logErr == nil {
		r.logged = append(r.logged, event)
	}
	return r.logErr
}

func (r *rig) collect(event Event) { r.events = append(r.events, event) }

// ask runs a turn, which must end as given.
func (r *rig) ask(text string, want Outcome) Summary {
	r.t.Helper()
	summary := r.Prompt(r.t.Context(), text, r.collect)
	if summary.Outcome != want {
		r.t.Fatalf("the turn ended as %+v, want %s", summary, want)
	}
	return summary
}

// resume replaces the agent with one that has only the events.
func (r *rig) resume(past []Event) {
	r.options.Past = past
	r.Agent = New(r.options)
}

// texts returns the texts of the events of one kind.
func (r *rig) texts(kind Kind) []string {
	var texts []string
	for _, event := range r.events {
		if event.Kind == kind {
			texts = append(texts, event.Text)
		}
	}
	return texts
}

func (r *rig) path(name string) string { return filepath.Join(r.runner.Workspace(), name) }

func (r *rig) write(name, content string) {
	r.t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(r.path(name)), 0o755), os.WriteFile(r.path(name), []byte(content), 0o644)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) exists(name string) bool {
	_, err := os.Lstat(r.path(name))
	return err == nil
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in %q", part, clip(text, 2000))
		}
	}
}

func lacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("%q is in %q", part, clip(text, 2000))
		}
	}
}

func bashCalls(commands ...string) []scripted.ToolUse {
	var calls []scripted.ToolUse
	for _, command := range commands {
		calls = append(calls, scripted.Bash(command).Calls...)
	}
	return calls
}

func TestCallsRunInOrderAndEventsTellOfThem(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{},
			scripted.Step{Text: "On it.", Calls: bashCalls("echo one | tee f", "cat f f"), Input: 30, Cached: 5}, scripted.Say("Both ran."))
		summary := r.ask("go", Done)
		var kinds []Kind
		for _, event := range r.events {
			kinds = append(kinds, event.Kind)
		}
		want := []Kind{
			TurnStart, UserMessage, TextDelta, Spent, Reply,
			ToolStart, ToolOutput, ToolEnd, ToolStart, ToolOutput, ToolEnd, TextDelta, Spent, Reply, TurnEnd,
		}
		if kinds = slices.Compact(kinds); !slices.Equal(kinds, want) {
			t.Errorf("events: %v", kinds)
		}
		if kept := slices.DeleteFunc(want, Kind.Live); len(r.logged) != len(kept) {
			t.Errorf("%d events were logged, want %v", len(r.logged), kept)
		}
		contains(t, r.server.Last().Results()[1], "one\none")
		if summary.Answer != "Both ran." || summary.Calls != 2 || summary.Requests != 2 || summary.Usage != (model.Usage{Input: 130, Output: 20, Cached: 5}) {
			t.Errorf("summary: %+v", summary)
		}
	})
}

func TestBrokenCallsAreErrorsForTheModel(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		broken := scripted.Step{Calls: []scripted.ToolUse{
			{ID: "0", Name: "Bash", Args: `{"command": "touch ran`},
			{ID: "0", Name: "Bash", Args: `["touch ran"]`},
			{Name: "No such<tool>", Args: `{}`},
			{Name: "", Args: ""},
			{Name: "Read", Args: "null"},
		}}
		r := newRig(t, provider, Options{}, broken, broken, scripted.Say("Sorry."))
		if summary := r.ask("go", Done); summary.Refused != 0 || r.exists("ran") {
			t.Errorf("summary: %+v", summary)
		}
		for i, want := range []string{"not valid JSON", "JSON object", "no tool", "no tool", "file_path"} {
			contains(t, r.server.Last().Results()[5+i], want)
		}
		if _, err := json.Marshal(r.events); err != nil {
			t.Error(err)
		}
	})
}

func TestInterrupting(t *testing.T) {
	for name, c := range map[string]struct {
		step scripted.Step
		at   Kind
		want string
	}{
		"the stream": {scripted.Step{Text: "Thinking aloud", Calls: bashCalls("touch ran"), Hang: true}, TextDelta, "Thinking"},
		"a call":     {scripted.Step{Calls: bashCalls("echo started; sleep 600", "touch ran")}, ToolOutput, resultNotRun},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "openai", Options{}, c.step, scripted.Say("ok"))
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			summary := r.Prompt(ctx, "go", func(event Event) {
				if event.Kind == c.at {
					cancel()
				}
			})
			if summary.Outcome != Interrupted || r.exists("ran") {
				t.Fatalf("summary: %+v", summary)
			}
			r.ask("something else", Done)
			contains(t, r.server.Last().Body, c.want)
		})
	}
}

func TestTurnLimit(t *testing.T) {
	loop := scripted.Use("Nothing", nil)
	r := newRig(t, "openai", Options{MaxSteps: 3}, loop, loop, loop, loop, loop, scripted.Say("ok"))
	contains(t, r.ask("go", Failed).Error, "turn limit of 3", "maxSteps")
	if summary := r.ask("go on", Done); summary.Requests != 3 {
		t.Errorf("summary: %+v", summary)
	}
}

func TestPromptLimits(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("ok"))
	contains(t, r.ask(" \n", Failed).Error, "empty")
	contains(t, r.ask(strings.Repeat("x", MaxPromptBytes+1), Failed).Error, "4 MiB")
	r.ask(strings.Repeat("x", MaxPromptBytes), Done)
	r.SetModel(nil)
	contains(t, r.ask("go", Failed).Error, "baseUrl")
}

func TestPreambleIsSmall(t *testing.T) {
	// JSON takes more tokens than prose: three bytes each is a safe guess.
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{}, scripted.Say("ok"))
		r.write(".agents/skills/a/SKILL.md", skillText("a", "---"))
		r.controls.SetPlanning(true)
		r.ask("go", Done)
		size := len(r.server.Last().Body) / 3
		if t.Logf("the system prompt, the tools and the notes take about %d tokens", size); size > 3000 {
			t.Fail()
		}
	})
}

func TestAKeyInACallsIDOrBehindEscapes(t *testing.T) {
	call := `data: {"choices":[{"delta":{"tool_calls":[{"id":"` + testKey + `","function":{"name":"Bash",` +
		`"arguments":"{\"command\":\"echo \\u0073` + testKey[1:] + `\"}"}}]},"finish_reason":"tool_calls"}]}` + "\n\ndata: [DONE]\n\n"
	r := newRig(t, "openai", Options{}, scripted.Step{Body: call}, scripted.Say("ok"))
	r.ask("go", Done)
	contains(t, r.server.Last().Body, "echo [redacted]")
	lacks(t, r.server.Last().Body, testKey[1:])
}

func TestKeysAreInNoEventOrRequest(t *testing.T) {
	split := `data: {"choices":[{"delta":{"content":"a ` + testKey[:9] + `","reasoning":"` + testKey[:5] + `"}}]}` + "\n\n" +
		`data: {"choices":[{"delta":{"content":"` + testKey[9:] + ` b","reasoning":"` + testKey[5:] + `"}}]}` + "\n\ndata: [DONE]\n\n"
	r := newRig(t, "openai", Options{}, scripted.Step{Calls: bashCalls("cat leak", "echo "+testKey)}, scripted.Step{Body: split}, scripted.Say("ok"))
	r.write("leak", testKey)
	r.write("AGENTS.md", testKey)
	r.ask("my key is "+testKey, Done)
	r.Shell(t.Context(), "echo "+testKey, r.collect)
	r.ask("@leak", Done)
	events, err := json.Marshal(r.events)
	if err != nil {
		t.Fatal(err)
	}
	lacks(t, string(events)+r.server.Last().Body+strings.Join(r.texts(ReasoningDelta), ""), testKey[:9])
	contains(t, strings.Join(r.texts(TextDelta), ""), "a [redacted] b")
	contains(t, strings.Join(r.texts(Notice), ""), "put a key in a call")
}

func TestAFailingLogIsReportedOnce(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("a"), scripted.Say("b"))
	r.logErr = errors.New("the disk is full")
	r.ask("one", Done)
	r.ask("two", Done)
	if notices := r.texts(Notice); len(notices) != 1 || !strings.Contains(notices[0], "the disk is full") || r.events[0].Kind != TurnStart {
		t.Errorf("notices: %q", notices)
	}
}

func TestRewind(t *testing.T) {
	r := newRig(t, "openai", Options{}, slices.Repeat([]scripted.Step{scripted.Say("ok")}, 6)...)
	r.ask("apple", Done)
	r.ask("banana", Done)
	banana := r.events[len(r.events)-1].Turn
	r.ask("cherry", Done)
	if got := r.Checkpoints(); len(got) != 3 || got[1] != (Checkpoint{banana, "banana", 4}) {
		t.Errorf("checkpoints: %+v", got)
	}
	r.Compact(t.Context(), r.collect)
	if r.Rewind("another") || !r.Rewind(banana) || r.Rewind(banana) {
		t.Fatal("only a turn of this conversation can be rewound, and only once")
	}
	r.ask("date", Done)
	r.resume(r.logged)
	r.ask("elder", Done)
	contains(t, r.server.Last().Body, "apple", "date")
	lacks(t, r.server.Last().Body, "banana", "cherry", "compacted")
}

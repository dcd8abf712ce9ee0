package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"marex/internal/model"
	"marex/internal/selfcheck/scripted"
)

var tooLong = scripted.Step{Status: 400, Body: `{"error":{"message":"prompt is too long: 9000 tokens > 8192 maximum"}}`}

// longPast returns a turn of twenty calls, whose results have the given size.
func longPast(size int) []Event {
	past := []Event{{Kind: UserMessage, Message: &model.Message{Role: model.RoleUser, Text: "the first task"}}}
	for i := range 20 {
		call := &Call{ID: fmt.Sprint("old", i)}
		past = append(past,
			Event{Kind: Reply, Message: &model.Message{Role: model.RoleAssistant, Calls: []model.Call{{ID: call.ID, Name: "Read", Args: "{}"}}}},
			Event{Kind: ToolStart, Call: call},
			Event{Kind: ToolEnd, Call: call, Result: &Result{Output: fmt.Sprintf("result %d.", i) + strings.Repeat("é", size/2)}})
	}
	return past
}

func TestAFullContextIsCompacted(t *testing.T) {
	failing := scripted.Step{Status: 400, Body: "no"}
	for name, c := range map[string]struct {
		window int
		steps  []scripted.Step
		want   string
	}{
		"as configured":           {20_000, []scripted.Step{scripted.Say("THE SUMMARY")}, "THE SUMMARY"},
		"as the endpoint says":    {0, []scripted.Step{tooLong, scripted.Say("THE SUMMARY")}, "THE SUMMARY"},
		"when summarising fails":  {20_000, []scripted.Step{failing}, "the first task"},
		"when that is too long":   {0, []scripted.Step{tooLong, tooLong}, "the first task"},
		"when the model calls on": {20_000, []scripted.Step{scripted.Bash("touch ran")}, "the first task"},
	} {
		t.Run(name, func(t *testing.T) {
			eachProvider(t, func(t *testing.T, provider string) {
				r := newRig(t, provider, Options{ContextTokens: c.window, Past: longPast(4000)}, append(c.steps, scripted.Say("ok"))...)
				r.ask("the next task", Done)
				last := r.server.Last()
				contains(t, last.Body, c.want, "result 19.")
				if len(last.Body) > 45_000 || last.LastText() != "the next task" || len(r.texts(Compacted)) != 1 || r.exists("ran") {
					t.Errorf("%d bytes after %q", len(last.Body), r.texts(Compacted))
				}

				r.resume(slices.Concat(r.options.Past, r.logged))
				r.server.Add(scripted.Say("ok"))
				r.ask("more", Done)
				if got := r.server.Last().Messages; got[0].Text != last.Messages[0].Text || len(got) != len(last.Messages)+2 {
					t.Errorf("the resumed session has %d messages, after %d", len(got), len(last.Messages))
				}
			})
		})
	}
}

func TestCompactingInATurnKeepsThePrompt(t *testing.T) {
	const prompt = "Keep this sentence exactly."
	big := func(n int) scripted.Step { return scripted.Bash(fmt.Sprintf("seq %d000 %d999", n, n+2)) }
	summary := scripted.Say("THE SUMMARY")
	r := newRig(t, "openai", Options{}, big(1), tooLong, big(2), big(3), tooLong, summary, big(4), big(5), tooLong, summary, scripted.Say("ok"))
	r.ask(prompt, Done)
	contains(t, r.server.Requests()[2].LastText(), "1000", "bytes left out", "3999")
	last := r.server.Last()
	if first := last.Messages[0].Text; !strings.HasSuffix(first, "THE SUMMARY"+promptHeading+prompt) || strings.Count(first, promptHeading) != 1 {
		t.Errorf("the conversation starts with %q", first)
	}
	contains(t, last.LastText(), "5000", "7999")
}

func TestAPromptThatCannotFitFailsAndSpoilsNothing(t *testing.T) {
	r := newRig(t, "openai", Options{}, tooLong, tooLong)
	contains(t, r.ask(strings.Repeat("word ", 50_000), Failed).Error, "cannot be made to fit", "prompt is too long")
	r.server.Add(tooLong, scripted.Say("ok"))
	r.ask("a shorter one", Done)
	if size := len(r.server.Last().Body); size > 20_000 {
		t.Errorf("the request has %d bytes", size)
	}
}

func TestLargeCountsAloneCompactNothing(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Step{Text: "a", Input: 1_000_000}, scripted.Say("b"))
	r.ask("one", Done)
	if summary := r.ask("two", Done); summary.Answer != "b" {
		t.Errorf("summary: %+v", summary)
	}
}

func TestCompactOnDemand(t *testing.T) {
	r := newRig(t, "openai", Options{Past: longPast(1000)}, scripted.Say("THE SUMMARY"), scripted.Say("ok"))
	if summary := r.Compact(t.Context(), r.collect); summary.Outcome != Done || summary.Requests != 1 || len(r.texts(TextDelta)) > 0 {
		t.Errorf("summary: %+v", summary)
	}
	contains(t, r.server.Last().LastText(), "the first task", "result 19.")
	r.ask("next", Done)
	contains(t, r.server.Last().LastText(), "THE SUMMARY", "next")
	lacks(t, r.server.Last().Body, "result 19.")

	r.resume(longPast(1000))
	r.SetModel(nil)
	r.Compact(t.Context(), r.collect)
	contains(t, r.texts(Compacted)[1], "outline")
}

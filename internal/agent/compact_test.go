package agent

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"marex/internal/model"
	"marex/internal/selfcheck/scripted"
)

var tooLong = scripted.Step{Status: 400, Body: `{"error":{"message":"prompt is too long"}}`}

// longPast returns a turn of twenty calls, whose results have the given size.
func longPast(size int) []Event {
	past := []Event{{Kind: UserMessage, Message: new(model.NewMessage(model.RoleUser, "the first task"))}}
	for i := range 20 {
		call := &CallEvent{ID: fmt.Sprint("old", i)}
		past = append(past,
			Event{Kind: Reply, Message: &model.Message{Role: model.RoleAssistant, Calls: []model.ToolCall{{ID: call.ID, Name: "Read", Args: "{}"}}}},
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
				if len(last.Body) > 45_000 || !strings.HasSuffix(last.LastText(), "</environment>\n\nthe next task") || len(r.texts(Compacted)) != 1 || r.exists("ran") {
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
	if first := last.Messages[0].Text; first != summaryHeading+"THE SUMMARY\n\n"+r.environment+"\n\n"+saidHeading+"\n\n"+prompt {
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

// talkativePast returns turns of long results, each after a prompt of the given size with a rule in its middle.
func talkativePast(turns, size int) (past []Event, rules []string) {
	for i := range turns {
		rule, filler := fmt.Sprintf("RULE-%d.", i), strings.Repeat("word ", size/10)
		turn := longPast(4000)
		turn[0].Message = new(model.NewMessage(model.RoleUser, filler+rule+filler))
		past, rules = append(past, turn...), append(rules, rule)
	}
	return past, rules
}

func TestCompactionKeepsWhatTheUserSaid(t *testing.T) {
	past, rules := talkativePast(6, 2000)
	r := newRig(t, "openai", Options{Past: past, ContextTokens: 20_000}, scripted.Say("THE SUMMARY"), scripted.Say("ANOTHER"), scripted.Say("ok"))
	r.Compact(t.Context(), r.collect)
	contains(t, r.server.Last().LastText(), rules...)
	if size := len(r.server.Last().LastText()); size > 41_000 {
		t.Errorf("the model was given %d bytes to summarise", size)
	}
	r.Compact(t.Context(), r.collect)
	contains(t, r.server.Last().LastText(), "THE SUMMARY")
	r.ask("next", Done)
	contains(t, r.server.Last().Body, append(rules, "ANOTHER")...)
	lacks(t, strings.Join(r.texts(Compacted), ""), "no longer fit")
}

func TestPromptsThatDoNotFitAreSummarisedWhole(t *testing.T) {
	past, rules := talkativePast(4, 30_000)
	past = append(past, longPast(10)[0])
	r := newRig(t, "openai", Options{Past: past, ContextTokens: 20_000}, slices.Repeat([]scripted.Step{scripted.Say("THE SUMMARY")}, maxPages)...)
	r.Compact(t.Context(), r.collect)
	var read string
	for _, request := range r.server.Requests() {
		if read += request.LastText(); len(request.LastText()) > 45_000 {
			t.Errorf("a page has %d bytes", len(request.LastText()))
		}
	}
	contains(t, read, append(rules, "[summary so far] THE SUMMARY")...)
	contains(t, r.texts(Compacted)[0], "no longer fit")
	contains(t, r.conversation.messages[0].Text(), "the first task")
}

func TestTheEndpointTellsTheSizeOfTheContext(t *testing.T) {
	r := newRig(t, "openai", Options{Past: longPast(4000)}, scripted.Say("THE SUMMARY"), scripted.Say("ok"))
	r.server.Offer("other", 1_000_000)
	r.server.Offer("m", 20_000)
	if r.ask("go", Done); len(r.texts(Compacted)) != 1 {
		t.Errorf("from its list: a window of %d", r.window)
	}
	named := scripted.Step{Status: 400, Body: "This model's maximum context length is 4096 tokens."}
	r = newRig(t, "openai", Options{Past: longPast(4000)}, named, scripted.Say("THE SUMMARY"), scripted.Say("ok"))
	if r.ask("go", Done); r.window != 4096 {
		t.Errorf("from a refusal: a window of %d", r.window)
	}
}

func TestAServerThatCutsThePromptIsNoticed(t *testing.T) {
	for counted, notices := range map[int]int{2048: 1, 25_000: 0} {
		step := scripted.Step{Text: "ok", Input: counted}
		r := newRig(t, "openai", Options{}, step, step)
		r.ask(strings.Repeat("word ", 22_000), Done)
		if summary := r.ask("again", Done); len(r.texts(Notice)) != notices || summary.Context < 25_000 {
			t.Errorf("a count of %d gives %q, and a context of %d", counted, r.texts(Notice), summary.Context)
		}
	}
}

package agent

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"marex/internal/model"
	"marex/internal/selfcheck/scripted"
	"marex/risk"
)

func TestAReplyCutShortIsAskedForAgain(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{}, scripted.Step{Text: "So far", Calls: bashCalls("touch cut"), Cut: true}, scripted.Bash("touch whole"), scripted.Say("ok"))
		r.ask("go", Done)
		if r.exists("cut") || !r.exists("whole") || len(r.texts(Spent)) != 3 {
			t.Errorf("events: %+v", r.events)
		}
		contains(t, r.texts(Retry)[0], "cut short")
		lacks(t, r.server.Last().Body, "So far", "touch cut")
	})
}

func TestAStoppedReplyFailsAndRunsNoCall(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{})
		for _, finish := range []string{"refusal", "content_filter", "MALFORMED_FUNCTION_CALL", "a_new_reason"} {
			r.server.Add(scripted.Step{Thought: "hm", Text: "I cannot.", Calls: bashCalls("touch ran"), Finish: finish})
			contains(t, r.ask("go", Failed).Error, finish, "I cannot.")
		}
		r.server.Add(scripted.Step{Thought: "hm", Text: " "}, scripted.Say("ok"))
		contains(t, r.ask("go", Failed).Error, "empty")
		if r.ask("go", Done); r.exists("ran") {
			t.Error("the call ran")
		}
		lacks(t, r.server.Last().Body, "touch ran")
	})
}

func TestATruncatedReplyIsResumed(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		words := scripted.Step{Text: "The ans", Finish: "max_tokens"}
		calls := scripted.Step{Calls: append(bashCalls("touch ran"), scripted.ToolUse{Name: "Write", Args: `{"file_path":"a`}), Finish: "max_tokens"}
		r := newRig(t, provider, Options{}, calls, words, scripted.Say("wer."))
		if summary := r.ask("go", Done); summary.Answer != "The answer." || r.exists("ran") {
			t.Errorf("summary: %+v", summary)
		}
		if results := r.server.Last().Results(); !slices.Equal(results, []string{resultTruncated, resultTruncated}) {
			t.Errorf("the model is told %q", results)
		}
		r.server.Add(slices.Repeat([]scripted.Step{words}, maxTruncated+1)...)
		contains(t, r.ask("go", Failed).Error, "maxOutputTokens")
		r.server.Add(scripted.Step{Thought: "hm", Finish: "max_tokens"})
		contains(t, r.ask("go", Failed).Error, "maxOutputTokens")
	})
}

func TestAReplyThatFillsTheContextIsResumedAfterCompaction(t *testing.T) {
	full := scripted.Step{Thought: "hm", Finish: "model_context_window_exceeded", Input: 21_000}
	r := newRig(t, "anthropic", Options{Past: longPast(4000)}, full, scripted.Say("THE SUMMARY"), scripted.Say("ok"))
	if summary := r.ask("go", Done); summary.Answer != "ok" || len(r.texts(Compacted)) != 1 {
		t.Errorf("summary: %+v", summary)
	}
}

func TestAPausedReplyIsResumed(t *testing.T) {
	r := newRig(t, "anthropic", Options{}, scripted.Step{Thought: "hm", Text: "One, ", Calls: bashCalls("touch ran"), Finish: "pause_turn"},
		scripted.Step{Text: "two, ", Finish: "pause_turn"}, scripted.Say("three."), scripted.Say("ok"))
	if summary := r.ask("go", Done); summary.Answer != "One, two, three." || r.exists("ran") {
		t.Errorf("summary: %+v", summary)
	}
	r.ask("more", Done)
	if sent := r.server.Last().Messages; len(sent) != 3 || sent[1].Text != "One, two, three." || len(sent[1].Signatures) != 1 {
		t.Errorf("sent %+v", sent)
	}
}

func TestACallWrittenAsTextGetsANotice(t *testing.T) {
	for text, notices := range map[string]int{
		"<tool_call>\n{\"name\": \"Bash\", \"arguments\": {}}\n</tool_call>": 1,
		"<function=Read>\n<parameter=file_path>":                             1,
		`[TOOL_CALLS]Bash[ARGS]{}`:                                           1,
		`Use Bash. The config is {"name": "app", "arguments": []}.`:          0,
	} {
		r := newRig(t, "openai", Options{}, scripted.Say(text))
		if r.ask("go", Done); len(r.texts(Notice)) != notices {
			t.Errorf("%s: notices %q", text, r.texts(Notice))
		}
	}
}

// signatures counts the reasoning in the latest request.
func (r *rig) signatures() (n int) {
	for _, message := range r.server.Last().Messages {
		n += len(message.Signatures)
	}
	return n
}

func TestReasoningIsReplayedFromTheLog(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{}, scripted.Step{Thought: "a < b", Calls: bashCalls("true")}, scripted.Step{Thought: "hm", Text: "ok"}, scripted.Say("ok"))
		r.ask("go", Done)
		var past []Event
		if data, err := json.Marshal(r.logged); err != nil || json.Unmarshal(data, &past) != nil {
			t.Fatalf("the log cannot be read back: %v", err)
		}
		r.resume(past)
		if r.ask("more", Done); r.signatures() != 2 {
			t.Errorf("sent %s", r.server.Last().Body)
		}
		contains(t, strings.Join(r.texts(ReasoningDelta), ""), "a < b")
	})
}

// The endpoint refuses thinking that comes after anything else than it first did.
func TestThinkingIsDroppedWhenWhatCameBeforeChanges(t *testing.T) {
	thoughtful := scripted.Step{Thought: "hm", Text: "ok"}
	for name, change := range map[string]func(*rig){
		"guidance": func(r *rig) { r.write("AGENTS.md", "Be brief.") },
		"level":    func(r *rig) { _ = r.runner.SetLevel(risk.Review) },
		"compaction": func(r *rig) {
			r.window = 20_000
			r.conversation.counted = 0
			r.server.Add(scripted.Say("THE SUMMARY"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "anthropic", Options{Past: longPast(4000)}, thoughtful)
			r.ask("one", Done)
			change(r)
			r.server.Add(thoughtful, thoughtful)
			if r.ask("two", Done); r.signatures() != 0 {
				t.Errorf("stale thinking was sent")
			}
			if r.ask("three", Done); r.signatures() != 1 {
				t.Errorf("%d blocks were sent, want the one made since", r.signatures())
			}
		})
	}
}

func TestEachReplyIsMetered(t *testing.T) {
	var spends []Spend
	meter := func(spend Spend) error {
		if spends = append(spends, spend); len(spends) == 2 {
			return errors.New("over the budget")
		}
		return nil
	}
	uncounted := scripted.Step{Body: `{"choices":[{"message":{"tool_calls":[{"function":{"name":"Bash","arguments":"{\"command\":\"touch two\"}"}}]}}]}`}
	r := newRig(t, "openai", Options{Meter: meter}, scripted.Bash("touch one"), uncounted)
	contains(t, r.ask("go", Failed).Error, "over the budget")
	if !r.exists("one") || r.exists("two") || spends[0].Usage != (model.Usage{Input: 100, Output: 10}) || !spends[0].Reported || spends[1].Reported {
		t.Errorf("spends: %+v", spends)
	}
}

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"marex/approvals"
	"marex/internal/model"
	"marex/internal/selfcheck/scripted"
	"marex/risk"
	"marex/runner"
)

// addTool offers a tool that only reads, and returns a call of it.
func (r *rig) addTool(name string, run func() runner.Output) scripted.ToolUse {
	r.t.Helper()
	err := r.runner.AddTool(runner.Tool{
		Spec: runner.Spec{Name: name, Schema: json.RawMessage(`{"type":"object"}`), ReadOnly: true},
		Prepare: func(*runner.Runner, json.RawMessage) (runner.Action, error) {
			return runner.Action{Rating: risk.Assessment{Level: risk.Low}, Run: func(*runner.Execution) runner.Output { return run() }}, nil
		},
	})
	if err != nil {
		r.t.Error(err)
	}
	return scripted.NewCall(name, nil)
}

// meeting returns a function that returns only once n callers are in it.
func meeting(t *testing.T, n int) func() {
	var arrived sync.WaitGroup
	arrived.Add(n)
	all := make(chan struct{})
	go func() { arrived.Wait(); close(all) }()
	return func() {
		arrived.Done()
		select {
		case <-all:
		case <-time.After(time.Minute):
			t.Error("they did not run side by side")
		}
	}
}

func write(name, content string) scripted.ToolUse {
	return scripted.NewCall("Write", scripted.Args{"file_path": name, "content": content})
}

func read(name string) scripted.ToolUse {
	return scripted.NewCall("Read", scripted.Args{"file_path": name})
}

func calling(calls ...scripted.ToolUse) scripted.Step { return scripted.Step{Calls: calls} }

func TestReadsRunSideBySideAndChangesKeepTheirOrder(t *testing.T) {
	r := newRig(t, "openai", Options{})
	meet := meeting(t, 2)
	first := r.addTool("First", func() runner.Output { meet(); return runner.Output{Text: "first"} })
	second := r.addTool("Second", func() runner.Output { meet(); return runner.Output{Text: "second"} })
	cat := bashCalls("cat f")[0]
	r.write("f", "old")
	r.server.Add(calling(first, cat, second, write("f", "new"), read("f"), cat, bashCalls("echo last > f")[0], cat), scripted.Say("ok"), scripted.Say("ok"))
	r.ask("go", Done)
	r.resume(r.logged)
	r.ask("again", Done)
	for i, want := range []string{"first", "old", "second", "f", "new", "new", "", "last"} {
		contains(t, r.server.Last().Results()[i], want)
	}
	var ended []string
	for _, event := range r.events {
		if event.Kind == ToolEnd {
			ended = append(ended, event.Call.ID)
		}
	}
	if len(ended) != 8 || !slices.IsSorted(ended) {
		t.Errorf("the calls ended as %q", ended)
	}
}

func TestImagesFromReadMentionsAndLateTools(t *testing.T) {
	var file strings.Builder
	if err := png.Encode(&file, image.NewGray(image.Rect(0, 0, 3000, 10))); err != nil {
		t.Fatal(err)
	}
	images := func(request scripted.Request) (n int) {
		for _, message := range request.Messages {
			n += message.Images
		}
		return n
	}
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{})
		r.write("shot.png", file.String())
		r.write("blob", "\x00")
		late := calling(read("shot.png"))
		late.Before = func(scripted.Request) {
			r.addTool("Camera", func() runner.Output {
				return runner.Output{Images: []runner.Image{{MediaType: "image/png", Data: []byte(file.String())}}}
			})
		}
		r.server.Add(late, scripted.Use("Camera", nil), scripted.Say("ok"))
		r.ask("see @shot.png and @blob", Done)
		for i, request := range r.server.Requests() {
			if images(request) != i+1 || slices.Contains(request.Tools, "Camera") != (i > 0) {
				t.Errorf("request %d has %d images, and the tools %q", i, images(request), request.Tools)
			}
		}
		contains(t, r.server.Last().Results()[0], "3000×10", "shown at 1568×5")
		contains(t, strings.Join(r.texts(Notice), ""), "blob was not attached")

		r.server.Add(calling(slices.Repeat([]scripted.ToolUse{scripted.NewCall("Camera", nil)}, maxImages)...), scripted.Say("ok"))
		r.ask("more", Done)
		if got := images(r.server.Last()); got != 3+maxImages-imageBatch {
			t.Errorf("%d images were sent", got)
		}

		r.server.Add(scripted.Step{Status: 400, Body: `{"error":{"message":"image input is not supported"}}`}, scripted.Say("ok"))
		r.ask("and now?", Done)
		if contains(t, r.server.Last().Body, "does not take images"); images(r.server.Last()) > 0 {
			t.Error("the images were sent again")
		}
	})
}

func TestOutputIsCleanedBeforeItIsRedacted(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Bash(`printf '10%%\r\033[32m100%%\033[0m\n'; grep --color=always test leak`), scripted.Say("ok"))
	r.write("leak", testKey+"\n")
	r.ask("go", Done)
	if got := r.server.Last().LastText(); !strings.HasPrefix(got, "100%\n[redacted]\n[marex] Lines that the command drew over") {
		t.Errorf("the model got %q", got)
	}
	lacks(t, strings.Join(r.texts(ToolOutput), ""), "0123456789", "\x1b")
}

func TestAMessageReachesTheModelAfterTheCallUnderWay(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		r := newRig(t, provider, Options{})
		typing := r.addTool("Slow", func() runner.Output { r.controls.Steer("STOP " + testKey); return runner.Output{Text: "finished"} })
		r.server.Add(calling(typing, write("unwanted", "x")), calling(write("wanted", "x")), scripted.Say("ok"))
		r.ask("go", Done)
		second := r.server.Requests()[1]
		if second.LastText() != "STOP [redacted]" || !slices.Equal(second.Results(), []string{"finished", resultSteered}) || r.exists("unwanted") || !r.exists("wanted") {
			t.Errorf("the model got %+v", second.Messages)
		}
	})
}

func TestATimedOutPromptEndsTheTurn(t *testing.T) {
	for name, steps := range map[string][]scripted.Step{
		"before a call":   {calling(bashCalls("rm -rf keep", "touch next")...)},
		"in a subagent's": {calling(delegating("helper", false), write("next", "x")), scripted.Bash("rm -rf keep")},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "openai", Options{}, append(steps, scripted.Say("ok"))...)
			r.write("keep/file", "x")
			r.answerPrompts(time.Millisecond, func(ctx context.Context, _ approvals.Request) (approvals.Answer, error) {
				<-ctx.Done()
				return approvals.Answer{}, ctx.Err()
			})
			if summary := r.ask("go", Interrupted); !summary.Unanswered || r.exists("next") || len(r.server.Requests()) != len(steps) {
				t.Errorf("summary: %+v", summary)
			}
			r.ask("I am back", Done)
		})
	}
}

// answerPrompts gives the agent a runner whose prompts go to the function.
func (r *rig) answerPrompts(timeout time.Duration, prompter approvals.PrompterFunc) {
	queue := approvals.NewQueue(timeout)
	queue.Attach(prompter)
	attended, err := runner.New(runner.Options{Workspace: r.runner.Workspace(), Level: risk.Auto, Queue: queue})
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { attended.Close() })
	r.options.Runner = attended
	r.resume(nil)
}

func delegating(name string, readOnly bool) scripted.ToolUse {
	return scripted.NewCall("Task", scripted.Args{"prompt": "the job", "name": name, "read_only": readOnly})
}

func TestASubagentHasItsOwnContextAndReturnsOnlyItsAnswer(t *testing.T) {
	eachProvider(t, func(t *testing.T, provider string) {
		metered := 0
		r := newRig(t, provider, Options{Meter: func(Spend) error { metered++; return nil }},
			calling(delegating("tidy up!", false)),
			scripted.Step{Text: "private thoughts", Calls: append(bashCalls("rm -rf old"), delegating("nested", false))},
			scripted.Say("the answer"), scripted.Say("ok"), scripted.Say("ok"))
		var titles []string
		r.answerPrompts(time.Minute, func(_ context.Context, request approvals.Request) (approvals.Answer, error) {
			titles = append(titles, request.Title())
			return approvals.Answer{Choice: approvals.Once}, nil
		})
		r.write("old/file", "x")
		r.write("AGENTS.md", "the rules")
		summary := r.ask("the parent's prompt", Done)
		sub := r.server.Requests()[2]
		contains(t, sub.Body, "the job", "the rules", "Today is", `there is no tool \"Task\"`)
		lacks(t, sub.Body+fmt.Sprint(sub.Tools), "the parent's prompt", "Todo")
		if summary.Answer != "ok" || summary.Requests != 4 || metered != 4 || summary.Usage != (model.Usage{Input: 400, Output: 40}) || r.exists("old") {
			t.Errorf("summary: %+v", summary)
		}
		if !slices.Equal(titles, []string{"Subagent tidy-up: Allow Bash?"}) {
			t.Errorf("prompts: %q", titles)
		}
		r.resume(r.logged)
		r.ask("again", Done)
		if lacks(t, r.server.Last().Body, "private thoughts", "rm -rf"); !slices.Equal(r.server.Last().Results(), []string{"the answer"}) {
			t.Errorf("the parent got %q", r.server.Last().Results())
		}
	})
}

func TestReadOnlySubagentsRunSideBySideAndChangeNothing(t *testing.T) {
	both := func(step scripted.Step) []scripted.Step {
		meet := meeting(t, 2)
		step.Before = func(scripted.Request) { meet() }
		return []scripted.Step{step, step}
	}
	r := newRig(t, "openai", Options{}, slices.Concat([]scripted.Step{calling(delegating("a", true), delegating("b", true))},
		both(calling(write("made", "x"), bashCalls("ls")[0])), both(scripted.Say("found")), []scripted.Step{scripted.Say("ok")})...)
	if summary := r.ask("go", Done); summary.Refused != 2 || summary.Calls != 6 || r.exists("made") {
		t.Errorf("summary: %+v", summary)
	}
	if tools := r.server.Requests()[1].Tools; slices.Contains(tools, "Write") || !slices.Contains(tools, "Bash") {
		t.Errorf("a read-only subagent is offered %q", tools)
	}
}

func TestASubagentHearsTheUserAndKeepsToTheBudget(t *testing.T) {
	r := newRig(t, "openai", Options{})
	unwanted := calling(write("unwanted", "x"))
	unwanted.Before = func(scripted.Request) { r.controls.Steer("STOP") }
	r.server.Add(calling(delegating("", false)), unwanted, scripted.Say("stopped"), scripted.Say("ok"))
	r.ask("go", Done)
	for _, request := range r.server.Requests()[2:] {
		contains(t, request.LastText(), "STOP")
	}

	replies := 0
	r.meter = func(Spend) error {
		if replies++; replies == 2 {
			return errors.New("over budget")
		}
		return nil
	}
	r.server.Add(calling(delegating("", false), write("unwanted", "x")), calling(write("unwanted", "x")))
	if contains(t, r.ask("go", Failed).Error, "over budget"); r.exists("unwanted") {
		t.Error("the call ran")
	}
}

func TestTheChecklistSurvivesCompactionAndGoesWithItsTurn(t *testing.T) {
	todo := func(status string) scripted.Step {
		return scripted.Use("Todo", scripted.Args{"todos": []scripted.Args{{"content": "paint\nthe shed", "status": status}}})
	}
	ok := scripted.Say("ok")
	r := newRig(t, "openai", Options{}, todo("soon"), scripted.Use("Todo", nil), todo("in_progress"), ok, todo("completed"), ok, scripted.Say("THE SUMMARY"), ok)
	r.ask("go", Done)
	contains(t, strings.Join(r.server.Last().Results(), "\n"), "status must be", "send the whole list", "saved")
	r.ask("finish", Done)
	r.Rewind(r.events[len(r.events)-1].Turn)
	r.resume(r.logged)
	r.Compact(t.Context(), r.collect)
	r.ask("next", Done)
	contains(t, r.server.Last().LastText(), "THE SUMMARY", "- paint the shed (in_progress)")
}

func TestReviewIsOfferedOnlyWhatItCanUse(t *testing.T) {
	r := newRig(t, "openai", Options{}, scripted.Say("ok"))
	if err := r.runner.SetLevel(risk.Review); err != nil {
		t.Fatal(err)
	}
	r.ask("go", Done)
	if got := r.server.Last().Tools; !slices.Equal(got, []string{"Read", "ListDir", "Glob", "Grep", "Task", "Todo"}) {
		t.Errorf("tools: %q", got)
	}
}

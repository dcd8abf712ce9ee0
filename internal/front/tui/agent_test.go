package tui_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

const shiftTab = "\x1b[Z"

func TestPlanModeEndsWhenThePlanIsAccepted(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		server := configure(t, s, `"permissionLevel": "auto"`,
			scripted.Bash("touch early"), scripted.Say("First plan."), scripted.Say("Second plan."), scripted.Bash("touch late"), scripted.Say("Carried out."))
		term := launch(t, s, "--plan")
		term.see("plan mode")
		term.keys(shiftTab)
		term.lose("· plan mode")
		term.keys(shiftTab)
		term.enter("go")
		term.see("First plan.", "Enter accepts this plan")
		term.enter("make it shorter")
		term.see("Second plan.", "Enter accepts this plan", "· plan mode")
		term.until("Enter to count", func() bool {
			term.keys("\r")
			time.Sleep(100 * time.Millisecond)
			return term.shows("I accept the plan")
		})
		term.see("Carried out.")
		term.lose("· plan mode")
		if wantIn(t, server.Last().Body, "Plan mode is off"); s.Exists("early") || !s.Exists("late") {
			t.Errorf("early: %v, late: %v", s.Exists("early"), s.Exists("late"))
		}
	})
}

func TestAMessageStopsTheCallsThatFollow(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	calls := slices.Concat(scripted.Bash("echo wait''ing; until [ -e go ]; do sleep 0.05; done").Calls, scripted.Bash("touch unwanted").Calls)
	server := configure(t, s, `"permissionLevel": "auto"`, scripted.Step{Calls: calls}, scripted.Say("As you wish."))
	term := launch(t, s)
	term.enter("go")
	term.see("waiting")
	term.enter("STOP, do not make that")
	term.see("next: STOP")
	s.Write("go", "")
	term.see("This call was not run", "› STOP, do not make that", "As you wish.")
	if s.Exists("unwanted") || server.Last().LastText() != "STOP, do not make that" {
		t.Errorf("the model got %+v", server.Last().Messages)
	}
}

func TestASubagentAsksUnderItsNameAndIsUndoneWithTheTurn(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		term, _ := converse(t, s,
			scripted.Use("Todo", scripted.Args{"todos": []scripted.Args{{"content": "Look", "status": "completed"}, {"content": "Build \x1b[2J it", "status": "in_progress"}}}),
			scripted.Use("Task", scripted.Args{"name": "builder", "prompt": "make the file"}), scripted.Bash("touch made"), scripted.Say("private"), scripted.Say("All done."))
		term.see("Checklist", "✓ Look", `▸ Build \x1b[2J it`, "Subagent builder: Allow Bash?")
		term.answer("y")
		term.see("✓ [builder] Bash touch made", "Allowed once", "✓ Task builder: make the file", "All done.")
		if term.idle(); !s.Exists("made") || strings.Contains(term.history(), "private") {
			t.Fatal(term.history())
		}
		term.enter("/exit")
		term.wait()
		s.Run("audit").Want(0).Out("Todo", "Task", "touch made")
		if s.Run("undo", "--yes").Want(0); s.Exists("made") {
			t.Error("undo left the subagent's file")
		}
	})
}

func TestSkillsAndInitAreCommands(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Write(s.Home+"/.config/marex-code/skills/release/SKILL.md", "---\nname: release\ndescription: Cut a release\n---\nTag $ARGUMENTS.\n")
	s.Write(s.Home+"/.config/marex-code/AGENTS.md", "Be terse.")
	s.Write(".agents/skills/broken/SKILL.md", "no front matter")
	server := configure(t, s, `"permissionLevel": "auto"`, scripted.Say("Tagged."), scripted.Say("Drafted."))
	term := launch(t, s)
	term.keys("/rel")
	term.see("Cut a release")
	term.enter("\t v2")
	term.see("› /release v2", "broken/SKILL.md is skipped", "Tagged.")
	wantIn(t, server.Last().Body, "Tag v2.", "Be terse.")
	term.enter("/init")
	term.see("Drafted.")
	wantIn(t, server.Last().LastText(), "Draft an AGENTS.md")
}

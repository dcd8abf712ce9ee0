package tui_test

import (
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestUndoPassesOverIgnoredFilesAndRewindPicksAPrompt(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Write(".gitignore", "cache/\n")
	server := configure(t, s, `"permissionLevel": "auto"`, scripted.Say("Hello."),
		scripted.Bash("echo 1 >a.txt"), scripted.Say("Made."), scripted.Bash("echo 2 >a.txt"), scripted.Say("Edited."),
		scripted.Bash("mkdir cache; touch cache/c"), scripted.Say("Tested."), scripted.Say("Because."), scripted.Say("Afresh."))
	term := launch(t, s)
	for _, turn := range [][2]string{{"greet", "Hello."}, {"make it", "Made."}, {"edit it", "Edited."}, {"test it", "Tested."}, {"why", "Because."}} {
		term.enter(turn[0])
		term.see(turn[1])
	}
	term.enter("/undo")
	term.see("restore   a.txt", "remove    cache/", "would lose 3 prompts", "> edit it", "> why", "Undo these changes?")
	term.keys("n")
	term.see("Nothing was changed.")

	term.enter("/rewind")
	term.see("Go back to before which prompt?")
	term.keys("\x1b[B\x1b[B\x1b[B\r")
	term.see("remove    a.txt", "would lose 4 prompts", "Go back to there?")
	term.keys("y")
	term.see("The conversation is back")
	if s.Exists("a.txt") || s.Exists("cache") {
		t.Error("the files were not taken back")
	}
	term.enter("again")
	term.see("Afresh.")
	wantNotIn(t, server.Last().Body, "make it")
	wantIn(t, server.Last().Body, "greet")
}

package tui_test

import (
	"fmt"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestModelSwitchesForOneConversation(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	server := scripted.Serve(t, scripted.Say("First."), scripted.Say("Second."), scripted.Say("Third."))
	server.Offer("large", 128_000)
	server.Offer("small", 0)
	s.Config(fmt.Sprintf(`{"permissionLevel": "ask", "baseUrl": %q, "model": "large"}`, server.URL))
	term := launch(t, s)
	term.enter("/model")
	term.see("▸ large", "128.0k tokens", "small")
	term.enter(down)
	term.see("small · ask")
	term.enter("one")
	term.see("First.")
	term.enter("/model unlisted")
	term.see("unlisted · ask")
	term.enter("two")
	term.see("Second.")
	term.enter("/clear")
	term.see("This is a new session", "large · ask")
	term.enter("three")
	term.see("Third.")
	if sent := server.Requests(); sent[0].Model != "small" || sent[1].Model != "unlisted" || len(sent[1].Messages) != 3 || sent[2].Model != "large" {
		t.Errorf("sent %+v", sent)
	}
	wantNotIn(t, s.Read(s.ConfigPath()), "small", "unlisted")
}

func TestConfigListsAndTriesBeforeItSaves(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	server := scripted.Serve(t, scripted.Step{Status: 404, Body: "no such model"})
	server.Offer("offered-model", 0)
	term := launch(t, s)
	term.see("Model endpoint")
	term.enter("\r" + server.URL)
	term.see("offered-model")
	term.enter("misspelt\r")
	term.see("no such model", "Ctrl-S")
	if s.Exists(s.ConfigPath()) {
		t.Error("an endpoint that does not work was saved")
	}
	term.enter("\x13")
	term.see("Saved: misspelt")
}

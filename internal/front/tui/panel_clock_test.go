package tui

import (
	"testing"
	"testing/synctest"
	"time"

	tea "charm.land/bubbletea/v2"

	"marex/approvals"
	"marex/internal/app"
	"marex/risk"
	"marex/runner"
)

// clockedPanel is a request on a UI with no terminal, under the fake clock of package synctest.
type clockedPanel struct {
	*ui
	inbox   chan tea.Msg
	verdict chan approvals.Verdict
}

func withPanel(t *testing.T, body func(*testing.T, clockedPanel)) {
	synctest.Test(t, func(t *testing.T) {
		idle, err := runner.New(runner.Options{Workspace: t.TempDir()}) // the panel asks it for the workspace
		if err != nil {
			t.Fatal(err)
		}
		defer idle.Close()
		session := &app.Session{Host: &app.Host{Runner: idle}}
		p := clockedPanel{&ui{ctx: t.Context(), session: session}, make(chan tea.Msg, 8), make(chan approvals.Verdict, 1)}
		p.send = func(msg tea.Msg) { p.inbox <- msg }
		p.resize(80, 24)
		queue := approvals.NewQueue(approvals.DefaultTimeout)
		queue.Attach(approvals.PrompterFunc(p.prompt))
		grants := approvals.NewGrants(&approvals.MemoryStore{}, approvals.Places{}, approvals.Bounds{})
		request := approvals.Request{Kind: approvals.KindTool, Tool: "Bash", Command: "touch one", Level: risk.Medium}
		go func() { p.verdict <- queue.Ask(t.Context(), request, grants) }()
		p.Update(<-p.inbox)
		if !p.showPanel() {
			t.Fatal("the panel is not up")
		}
		body(t, p)
	})
}

// pass lets time go by, with the ticks that a running UI gets.
func (p clockedPanel) pass(span time.Duration) {
	for ; span > 0; span -= tickEvery {
		time.Sleep(min(span, tickEvery))
		synctest.Wait()
		for len(p.inbox) > 0 {
			p.Update(<-p.inbox)
		}
		p.Update(tickMsg{})
	}
}

func (p clockedPanel) typeText(text string) {
	for _, key := range text {
		p.Update(tea.KeyPressMsg{Code: key, Text: string(key)})
	}
}

// wantUnanswered checks that the keys so far have not answered, and that a deliberate one does.
func (p clockedPanel) wantUnanswered(t *testing.T) {
	t.Helper()
	if p.panel == nil {
		t.Fatalf("the panel was answered: %+v", <-p.verdict)
	}
	p.pass(stillFor)
	p.typeText("y")
	if verdict := <-p.verdict; !verdict.Allowed() {
		t.Errorf("a key after a pause gave %+v", verdict)
	}
}

func TestSteadyTypingNeverAnswers(t *testing.T) {
	withPanel(t, func(t *testing.T, p clockedPanel) {
		for range 30 {
			p.pass(stillFor - time.Millisecond)
			p.typeText("y")
		}
		p.wantUnanswered(t)
	})
}

func TestKeysTypedWhileStoppedDoNotAnswer(t *testing.T) {
	withPanel(t, func(t *testing.T, p clockedPanel) {
		p.pass(stillFor)
		time.Sleep(time.Second) // with no ticks, as in a stopped process
		p.typeText("y")
		p.wantUnanswered(t)
	})
}

func TestFeedbackCanBeFinishedAfterTheCountdown(t *testing.T) {
	withPanel(t, func(t *testing.T, p clockedPanel) {
		p.pass(stillFor)
		p.typeText("nany yaml")
		p.pass(2 * approvals.DefaultTimeout)
		p.typeText(" will do")
		p.Update(tea.KeyPressMsg{Code: tea.KeyEnter})
		if verdict := <-p.verdict; verdict.Ending != approvals.Refused || verdict.Feedback != "any yaml will do" {
			t.Errorf("got %+v", verdict)
		}
	})
}

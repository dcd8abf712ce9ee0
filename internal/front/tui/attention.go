package tui

import (
	"path/filepath"
	"time"

	tea "charm.land/bubbletea/v2"

	"marex/internal/agent"
	"marex/internal/plain"
)

const (
	// longTurn is how long a turn runs before the user may have turned to something else.
	longTurn = 10 * time.Second

	// These push the window's title on the terminal's own stack, and pop it. Unlike a query, they need no answer.
	saveTitle, restoreTitle = "\x1b[22;2t", "\x1b[23;2t"
)

// attention calls back a user who is looking at another window.
type attention struct {
	ring bool
	// ending says how a long turn ended, until the next key.
	ending string
}

func (a *attention) turnEnded(summary agent.Summary, took time.Duration) {
	switch {
	case summary.Unanswered:
		*a = attention{true, "Waiting for you"}
	case took < longTurn, summary.Outcome == agent.Interrupted:
		a.ending = ""
	case summary.Outcome == agent.Failed:
		*a = attention{true, "Failed"}
	default:
		*a = attention{true, "Done"}
	}
}

// bell returns the command that rings the terminal, if that is due.
func (a *attention) bell() tea.Cmd {
	if !a.ring {
		return nil
	}
	a.ring = false
	return tea.Raw("\a")
}

// title holds nothing from a model or a tool. A folder's name could end the sequence, so it is made plain.
func (u *ui) title() string {
	state := u.attention.ending
	switch {
	case u.panel != nil:
		state = "Approval needed"
	case u.job != nil:
		state = "Working"
	}
	title := "marex · " + plain.Line(filepath.Base(u.session.Runner.Workspace()))
	if state == "" {
		return title
	}
	return state + " · " + title
}

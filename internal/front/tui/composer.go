package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"marex/internal/front/tui/editor"
	"marex/internal/front/tui/styled"
)

const (
	composerRows = 10
	leaveHint    = "Press Ctrl-C again to leave."
)

// composer is where the user writes.
type composer struct {
	field   editor.Editor
	history editor.History
	// queued holds what was entered while a job ran.
	queued []string
	completion
	unsaved  bool // the user has been told that the history cannot be kept
	mayLeave bool // the last key was a Ctrl-C with nothing to stop or clear
}

func promptMark() string { return (styled.Bold | styled.Cyan).Paint("› ") }

func isNewline(key string) bool { return key == "ctrl+j" || key == "alt+enter" || key == "shift+enter" }

func (u *ui) insert(field *editor.Editor, text string) {
	if !field.Insert(text) {
		u.status.hint = "Not added: the limit is 1 MiB. Name a file with @ instead."
	}
}

func (u *ui) pressInComposer(key tea.KeyPressMsg) {
	c := &u.composer
	name, mayLeave := key.Keystroke(), c.mayLeave
	c.mayLeave = false
	if u.pressInCompletion(name) {
		return
	}
	switch {
	case isNewline(name):
		u.insert(&c.field, "\n")
	case name == "enter" && strings.HasSuffix(c.field.Word(), `\`):
		c.field.ReplaceWord(strings.TrimSuffix(c.field.Word(), `\`) + "\n")
	case name == "enter":
		u.enter()
	case name == "shift+tab":
		u.togglePlanning()
	case name == "esc":
		u.interrupt()
	case name == "ctrl+c":
		u.cancel(mayLeave)
	case name == "ctrl+d" && c.field.Empty():
		u.leave()
	case name == "ctrl+o":
		if !u.transcript.expand() {
			u.status.hint = "No tool has run yet."
		}
	case name == "up", name == "ctrl+p":
		c.move(-1, u.width)
	case name == "down", name == "ctrl+n":
		c.move(1, u.width)
	default:
		c.field.Press(key)
		u.suggest()
		return
	}
	c.suggestions = nil
}

// cancel is Ctrl-C: it stops the job, or else clears the draft, or else leaves when pressed twice.
func (u *ui) cancel(again bool) {
	switch c := &u.composer; {
	case again:
		u.leave()
	case u.interrupt(), c.field.Empty():
		c.mayLeave, u.status.hint = true, leaveHint
	default:
		c.history.Add(c.field.Text())
		c.field.Set("")
	}
}

func (c *composer) move(by, width int) {
	if !c.field.MoveRow(by, width-len(margin)) {
		c.history.Step(&c.field, by)
	}
}

func (u *ui) enter() {
	c := &u.composer
	text := strings.TrimSpace(c.field.Text())
	if text == "" {
		u.acceptPlan()
	}
	if text == "" || text == "!" {
		return
	}
	u.remember(text)
	c.field.Set("")
	if command, _ := findCommand(text); command.anyTime && u.job != nil {
		u.submit(text)
		return
	}
	if !u.steer(text) {
		c.queued = append(c.queued, text)
	}
}

// remember puts what was entered within reach of Up, in this run and later ones.
func (u *ui) remember(text string) {
	if text != "/exit" && text != "/quit" {
		u.composer.history.Add(text)
		u.checkHistory(u.session.AddHistory(text))
	}
}

func (u *ui) loadHistory() {
	entries, err := u.session.History()
	u.checkHistory(err)
	for _, entry := range entries {
		u.composer.history.Add(entry)
	}
}

func (u *ui) checkHistory(err error) {
	if err != nil && !u.composer.unsaved {
		u.composer.unsaved = true
		u.transcript.notice("What you enter is not kept for the next start: " + err.Error())
	}
}

// submitQueued acts on what was entered, as soon as nothing else is going on.
func (u *ui) submitQueued() {
	for c := &u.composer; len(c.queued) > 0 && u.job == nil && u.dialog == nil && !u.leaving; {
		text := c.queued[0]
		c.queued = c.queued[1:]
		u.submit(text)
	}
}

// unqueue makes the waiting messages a draft again: they were written for a turn that went to plan.
func (c *composer) unqueue() {
	if len(c.queued) > 0 {
		c.field.Set(strings.TrimSuffix(strings.Join(append(c.queued, c.field.Text()), "\n"), "\n"))
		c.queued, c.suggestions = nil, nil
	}
}

func (c *composer) draw(width, height int) frame {
	var f frame
	list := c.drawSuggestions(width, height/2)
	f.addField(promptMark(), &c.field, width, min(composerRows, height-len(list)))
	if c.field.Empty() {
		f.rows[0] += styled.Clip(width-len(margin), styled.Faint.Of("Ask anything, or use @file, !command or /help"))
	}
	f.add(list...)
	return f
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"marex/internal/model"
)

// What changes during a session is told in notes among the messages, and only when it has changed.
// In the system prompt, each change would void the endpoint's cache of the whole conversation.
const (
	environmentTag = "<environment>\n"
	modeTag        = "<mode>\n"

	planOn = modeTag + "Plan mode is on: only calls that read will run, git log and git diff among them. " +
		"Explore, then answer with a plan: what to change, where, and how to check it. Only the user can end this mode.\n</mode>"
	planOff = modeTag + "Plan mode is off: you can make changes again.\n</mode>"

	maxStatusLines, maxStatusLineBytes = 20, 200
)

// describeEnvironment returns the note with the date and git's status.
func (t *turn) describeEnvironment(ctx context.Context) string {
	note := environmentTag + "Today is " + time.Now().Format("Monday, 2006-01-02") + ".\n"
	switch status, err := t.runner.GitStatus(ctx); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		note += "git status gave no quick answer; run it if you need it.\n"
	default:
		note += describeStatus(status)
	}
	return note + "</environment>"
}

// describeStatus shortens the output of git status --short --branch.
func describeStatus(status string) string {
	lines := strings.Split(strings.TrimSuffix(status, "\n"), "\n")
	changes := len(lines) - 1
	lines = lines[:1+min(changes, maxStatusLines)]
	for i, line := range lines {
		lines[i] = line[:runeStart(line, min(len(line), maxStatusLineBytes))]
	}
	text := "git branch: " + strings.TrimPrefix(lines[0], "## ") + "\n"
	if changes == 0 {
		return text + "git status: clean\n"
	}
	text += "git status:\n" + strings.Join(lines[1:], "\n") + "\n"
	if changes > maxStatusLines {
		text += fmt.Sprintf("and %d more\n", changes-maxStatusLines)
	}
	return text
}

// changedNotes returns the notes that go before a prompt.
func (t *turn) changedNotes() (notes []model.Part) {
	if t.environment != t.conversation.lastNote(environmentTag) {
		notes = append(notes, sourced(model.FromMarex, t.environment))
	}
	return append(notes, t.modeNote()...)
}

func (t *turn) modeNote() []model.Part {
	switch planning, told := t.controls.Planning(), t.conversation.lastNote(modeTag) == planOn; {
	case planning && !told:
		return []model.Part{sourced(model.FromMarex, planOn)}
	case told && !planning:
		return []model.Part{sourced(model.FromMarex, planOff)}
	}
	return nil
}

// lastNote returns the latest of marex's own texts that starts so, or "".
func (c *conversation) lastNote(start string) string {
	for _, message := range slices.Backward(c.messages) {
		for _, part := range slices.Backward(message.Parts) {
			if part.Source == model.FromMarex && strings.HasPrefix(part.Text, start) {
				return part.Text
			}
		}
	}
	return ""
}

// standingNotes returns what must outlive a compaction word for word.
func (c *conversation) standingNotes() (notes []model.Part) {
	for _, tag := range []string{environmentTag, modeTag} {
		if note := c.lastNote(tag); note != "" && note != planOff {
			notes = append(notes, sourced(model.FromMarex, note))
		}
	}
	if len(c.todos) > 0 {
		list := "Your checklist, as you last gave it to Todo:"
		for _, todo := range c.todos {
			list += fmt.Sprintf("\n- %s (%s)", todo.Content, todo.Status)
		}
		notes = append(notes, sourced(model.FromMarex, list))
	}
	return notes
}

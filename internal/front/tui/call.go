package tui

import (
	"slices"
	"strings"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
)

// How many rows of a call show in the transcript. Ctrl-O prints the rest.
const (
	subjectRows = 3
	outputRows  = 8
	diffRows    = 30
	// ownOutputRows is for !command, whose output the user asked to see.
	ownOutputRows = 200
)

// call is a tool call in the transcript.
type call struct {
	agent.CallEvent
	subagent string
	subject  string
	live     tail
	notes    []styled.Span // how its prompts were answered
	result   agent.Result
}

func (t *transcript) showCall(e agent.Event) {
	if e.Call == nil {
		return
	}
	i := t.findRunning(e.Call.ID)
	if i < 0 {
		i, t.running = len(t.running), append(t.running, &call{CallEvent: *e.Call, subagent: e.Agent, subject: e.Call.Subject()})
	}
	c := t.running[i]
	c.live.add(e.Text)
	if e.Result == nil {
		return
	}
	if t.running = slices.Delete(t.running, i, i+1); c.Name == agent.ToolTodo && !e.Result.Failed {
		return // The checklist has been shown.
	}
	t.last, c.result = c, *e.Result
	rows := t.last.draw(t.width, false)
	if !t.compact {
		t.block()
	}
	t.add(rows...)
	t.compact = len(rows) == 1
}

func (t *transcript) findRunning(callID string) int {
	return slices.IndexFunc(t.running, func(c *call) bool { return c.ID == callID })
}

// from labels what a subagent does.
func from(subagent string) string {
	if subagent == "" {
		return ""
	}
	return "[" + subagent + "] "
}

// noteOn shows a note under the named call if that is running, and by itself if not.
func (t *transcript) noteOn(callID string, note styled.Span) {
	if i := t.findRunning(callID); i >= 0 {
		t.running[i].notes = append(t.running[i].notes, note)
	} else {
		t.marked(margin, note)
	}
}

// expand prints the latest call with nothing left out, and reports whether there is one.
func (t *transcript) expand() bool {
	if t.last != nil {
		t.block(t.last.draw(t.width, true)...)
	}
	return t.last != nil
}

func (c *call) drawRunning(width int) []string {
	rows := c.heading(styled.Cyan.Paint("● "), width, false)
	return append(rows, quoted(lastRows(outputOf(string(c.live), width), outputRows))...)
}

// draw shows a call that has ended: whole, or as much as it takes to follow the work.
func (c *call) draw(width int, whole bool) []string {
	mark := styled.Green.Paint("✓ ")
	if c.result.Failed {
		mark = styled.Red.Paint("✗ ")
	}
	rows := c.heading(mark, width, whole)
	fit := func(rows []string, most int) []string {
		if whole {
			return rows
		}
		return shorten(rows, most, width-len(margin)-2)
	}
	switch {
	case c.result.Diff != "" && !c.result.Failed:
		return append(rows, styled.Hang(margin, fit(styled.Diff(width-len(margin), c.result.Diff), diffRows))...)
	case c.Name == "Bash" && c.ByUser:
		return append(rows, quoted(fit(outputOf(c.result.Output, width), ownOutputRows))...)
	case c.Name == "Bash" && !c.result.Refused:
		return append(rows, quoted(fit(outputOf(c.result.Output, width), outputRows))...)
	case c.result.Failed, len(c.result.Images) > 0:
		message := styled.Wrap(width-len(margin)-2, styled.Normal.Of(strings.TrimSpace(c.result.Output)))
		return append(rows, quoted(fit(message, outputRows))...)
	case whole:
		return append(rows, quoted(outputOf(c.result.Output, width))...)
	}
	return rows
}

func (c *call) heading(mark string, width int, whole bool) []string {
	width -= len(margin)
	subject := c.subject
	// A running call is drawn again and again, so lay out no more than can show.
	if keep := 2 * subjectRows * width; !whole && len(subject) > 2*keep {
		subject = strings.ToValidUTF8(subject[:keep]+" … "+subject[len(subject)-keep:], "")
	}
	rows := styled.Wrap(width, append([]styled.Span{styled.Cyan.Of(from(c.subagent)), styled.Bold.Of(c.Name + " ")}, styled.Exact(styled.Normal, subject)...)...)
	if !whole && len(rows) > subjectRows {
		rows = []string{rows[0], styled.Faint.Paint("…"), rows[len(rows)-1]}
	}
	for _, note := range c.notes {
		rows = append(rows, styled.Wrap(width, note)...)
	}
	return styled.Hang(mark, rows)
}

func outputOf(text string, width int) []string {
	if text = strings.TrimRight(text, "\r\n"); text == "" {
		return nil
	}
	return styled.Break(width-len(margin)-2, styled.Normal.Of(text))
}

func quoted(rows []string) []string { return styled.Prefix(margin+styled.Faint.Paint("│ "), rows) }

// shorten keeps the start and, at greater length, the end of too many rows.
func shorten(rows []string, most, width int) []string {
	if len(rows) <= most {
		return rows
	}
	head := most / 3
	note := styled.Clip(width, styled.Faint.Of("… "+count(len(rows)-most+1, "more line")+" (Ctrl-O)"))
	return slices.Concat(rows[:head], []string{note}, lastRows(rows, most-head-1))
}

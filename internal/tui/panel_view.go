package tui

import (
	"fmt"
	"math"
	"slices"

	"marex/approvals"
	"marex/internal/tui/styled"
	"marex/risk"
)

const (
	// labelWidth fits the longest label of a fact.
	labelWidth = len("Real target ")
	// maxPrintedRows is the longest command or diff that is also printed whole above its panel.
	maxPrintedRows = 2000
)

// panelLayout holds a request's rows for one width, and how far they are scrolled.
type panelLayout struct {
	width       int
	body, facts []string
	offset      int
	page        int
}

func (p *panel) layOut(width int) *panelLayout {
	l := &p.layout
	if l.width != width {
		l.width, l.body, l.facts = width, body(p.request, width), facts(p.request, width)
	}
	return l
}

// body draws what the call would do: its whole command or diff.
func body(r approvals.Request, width int) []string {
	var rows []string
	if r.Command != "" {
		marker := "  "
		if r.Tool == "Bash" {
			marker = styled.Faint.Paint("$ ")
		}
		rows = styled.Hang(marker, styled.Break(width-2, styled.Exact(styled.Bold, r.Command)...))
	}
	return append(rows, styled.Diff(width, r.Diff)...)
}

// facts draws what is at stake, the most telling first.
func facts(r approvals.Request, width int) []string {
	var rows []string
	add := func(label string, style styled.Style, texts ...string) {
		for _, text := range texts {
			if text != "" {
				value := styled.Wrap(width-labelWidth, styled.ExactLine(style, text)...)
				rows = append(rows, styled.Hang(styled.Pad(styled.Faint.Paint(label), labelWidth), value)...)
				label = ""
			}
		}
	}
	add("Path", styled.Normal, r.Path)
	if r.Target != r.Path {
		add("Real target", styled.Bold, r.Target)
	}
	add("Host", styled.Bold, r.Host)
	add("Reason", styled.Normal, reasons(r)...)
	add("Warning", styled.Red, r.Warnings...)
	add("Jail opens", styled.Normal, r.Opens...)
	return rows
}

// reasons words the findings that matter: beside anything worse, a part that only reads does not.
func reasons(r approvals.Request) []string {
	var texts []string
	for _, reason := range r.Reasons {
		if reason.Level < min(r.Level, risk.High) {
			continue
		}
		if reason.Part == r.Command {
			reason.Part = ""
		}
		texts = append(texts, reason.String())
	}
	return slices.Compact(texts)
}

// printIfTall prints a command or diff that may not fit its panel, so that all of it is in the scrollback.
func (u *ui) printIfTall(p *panel) {
	const otherRows = 11 // the title, keys, gaps, draft and status line
	l := p.layOut(u.width - barWidth)
	if len(l.body)+len(l.facts)+otherRows > u.height && len(l.body) > pinnedRows && len(l.body) <= maxPrintedRows {
		u.transcript.block(styled.Faint.Paint("The request below, in full:"))
		u.transcript.add(styled.Prefix("  ", slices.Clone(l.body))...)
	}
}

func (u *ui) drawPanel(height int) frame {
	p, width := u.panel, u.width-barWidth
	accent := levelStyle(p.request.Level)

	var f, foot frame
	f.add(styled.Wrap(width, append(styled.ExactLine(styled.Bold, p.request.Title()),
		styled.Faint.Of(" · "), accent.Of(p.request.Level.String()+" risk"))...)...)
	foot.add("")
	if p.refusing {
		foot.add(styled.Wrap(width, styled.Bold.Of("Tell the agent what to do differently"))...)
		foot.addField(promptMark(), &p.feedback, width, 3)
		foot.add(styled.Clip(width, styled.Faint.Of("Enter to send · Esc to refuse without a word")))
	} else {
		foot.add(u.drawKeys(width)...)
	}
	var draft []string
	if field := &u.composer.field; !field.Empty() && !p.refusing {
		rows, _ := field.View(width, 1)
		draft = styled.Hang(styled.Faint.Paint("› "), rows)
	}

	f.add(p.layOut(width).draw(height - len(f.rows) - len(foot.rows) - len(draft))...)
	f.stack(foot)
	f = f.barred(accent)
	f.add(draft...)
	return f
}

func levelStyle(level risk.Level) styled.Style {
	switch level {
	case risk.Dangerous:
		return styled.Red
	case risk.High:
		return styled.Magenta
	}
	return styled.Cyan
}

// drawKeys draws the answers, which are faint while they do not count, and the countdown.
func (u *ui) drawKeys(width int) []string {
	p := u.panel
	key, text := styled.Faint, styled.Faint
	if p.armed(u.now) {
		key, text = styled.Bold|styled.Cyan, styled.Normal
	}
	var rows []string
	add := func(name string, meaning ...styled.Span) {
		rows = append(rows, styled.Hang(key.Paint(name)+" ", styled.Wrap(width-len(name)-1, meaning...))...)
	}
	add("[y]", text.Of("Allow once"))
	if grant := p.request.Grant; grant != nil {
		add("[a]", styled.ExactLine(text, "Always allow "+grant.String())...)
	}
	add("[n]", text.Of("Refuse, and say why"))
	if deadline, ok := p.ctx.Deadline(); ok {
		left := max(0, math.Ceil(deadline.Sub(u.now).Seconds()))
		rows = append(rows, styled.Clip(width, styled.Faint.Of(fmt.Sprintf("Cancels in %.0fs · Esc to interrupt", left))))
	}
	return rows
}

// scroll applies a key that scrolls, and reports whether it was one.
func (l *panelLayout) scroll(key string) bool {
	switch key {
	case "up":
		l.offset--
	case "down":
		l.offset++
	case "pgup":
		l.offset -= l.page
	case "pgdown":
		l.offset += l.page
	default:
		return false
	}
	return true
}

// draw fits the body and the facts in so many rows. Neither can crowd the other
// out, and scrolling goes through what is hidden of the one and then the other.
func (l *panelLayout) draw(height int) []string {
	parts := slices.DeleteFunc([][]string{l.body, l.facts}, func(rows []string) bool { return len(rows) == 0 })
	var rows []string
	skip := max(l.offset, 0)
	l.offset, l.page = 0, height
	for i, part := range parts {
		rows = append(rows, "")
		room := height - len(rows)
		if i < len(parts)-1 {
			room = max(room-1-len(l.facts), room/3)
		}
		shown, skipped, page := window(part, room, skip, l.width)
		rows = append(rows, shown...)
		skip -= skipped
		l.offset += skipped
		l.page = min(l.page, page)
	}
	return rows
}

// pinnedRows is how much of the end of a long command always shows.
const pinnedRows = 3

// window shows rows in the given height, after skipping up to so many. The last
// rows stay in view, under one that says how many are not. It also returns how
// many it skipped, and how many scroll.
func window(rows []string, height, skip, width int) (shown []string, skipped, page int) {
	height = max(height, 3)
	if len(rows) <= height {
		return rows, 0, math.MaxInt
	}
	pinned := min(pinnedRows, (height-1)/2)
	page = height - 1 - pinned
	hidden := len(rows) - page - pinned
	skipped = min(skip, hidden)
	note := fmt.Sprintf(" %s not shown here · ↑ ↓ PgUp PgDn ", count(hidden, "line"))
	if skipped > 0 {
		note = fmt.Sprintf(" %d above, %d here not shown · ↑ ↓ PgUp PgDn ", skipped, hidden-skipped)
	}
	return slices.Concat(rows[skipped:skipped+page],
		[]string{styled.Clip(width, styled.Reverse.Of(note))}, lastRows(rows, pinned)), skipped, page
}

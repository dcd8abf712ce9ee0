package tui

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/internal/front/tui/styled"
	"marex/risk"
)

const (
	// labelWidth fits the longest label of a fact.
	labelWidth = len("Always means ")
	// maxPrintedRows is the longest command or diff that is also printed whole above its panel.
	maxPrintedRows = 2000
)

// panelLayout holds a request's rows for one width, and how far they are scrolled.
type panelLayout struct {
	width int
	// brief is the body without a diff's unchanged lines.
	body, brief, facts []string
	offset, page       int
}

func (u *ui) layOutPanel() *panelLayout {
	l, r := &u.panel.layout, u.panel.request
	if width := u.width - barWidth; l.width != width {
		command := commandRows(r, width)
		for _, line := range r.Details {
			command = append(command, styled.Hang(margin, styled.Break(width-len(margin), styled.Exact(styled.Normal, line)...))...)
		}
		l.width, l.facts = width, facts(r, u.session.Runner.Dir(), width)
		l.body = slices.Concat(command, styled.Diff(width, r.Diff))
		l.brief = slices.Concat(command, styled.Changes(width, r.Diff))
	}
	return l
}

func commandRows(r approvals.Request, width int) []string {
	if r.Command == "" {
		return nil
	}
	marker := margin
	if r.Tool == "Bash" {
		marker = styled.Faint.Paint("$ ")
	}
	command := strings.TrimRight(r.Command, " \t\n") // or blank lines would take the place of the last ones, which stay in view
	return styled.Hang(marker, styled.Break(width-len(margin), styled.Exact(styled.Bold, command)...))
}

// facts draws what is at stake, the most telling first.
func facts(r approvals.Request, dir string, width int) []string {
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
	if obvious := filepath.IsLocal(r.Path) && r.Target == filepath.Join(dir, r.Path); !obvious && r.Target != r.Path {
		add("Real target", styled.Bold, r.Target)
	}
	add("Host", styled.Bold, r.Host)
	add("Remote", styled.Bold, r.Remote)
	add("Reason", styled.Normal, reasons(r)...)
	add("Warning", styled.Red, r.Warnings...)
	add("Jail opens", styled.Normal, strings.Join(r.Opens, "; "))
	if r.Grant != nil {
		add("Always means", styled.Normal, r.Grant.String())
	}
	if r.CommandGrant != nil {
		add("This command", styled.Normal, r.CommandGrant.String())
	}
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
func (u *ui) printIfTall() {
	const otherRows = 9 // the title, keys, gaps, draft and status line
	l := u.layOutPanel()
	if len(l.brief)+len(l.facts)+otherRows > u.height && len(l.brief) > 1 && len(l.body) <= maxPrintedRows {
		u.transcript.block(styled.Faint.Paint("The request below, in full:"))
		u.transcript.add(styled.Prefix("  ", slices.Clone(l.body))...)
	}
}

func (u *ui) drawPanel(height int) frame {
	p, width := u.panel, u.width-barWidth
	var f, foot frame
	f.add(u.drawTitle(width)...)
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

	room := height - len(f.rows) - len(foot.rows) - len(draft)
	middle := u.layOutPanel().draw(room - 1)
	if len(middle) < room {
		middle = append(middle, "")
	} else {
		// On a very small screen the gaps go, and then the facts, before the command does.
		middle = slices.DeleteFunc(middle, func(row string) bool { return row == "" })
		middle = middle[:min(len(middle), max(room, 1))]
	}
	f.add(middle...)
	f.stack(foot)
	f = f.barred(levelStyle(p.request.Level))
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

// drawTitle draws the question, the risk level and the countdown.
func (u *ui) drawTitle(width int) []string {
	p := u.panel
	spans := append(styled.ExactLine(styled.Bold, p.request.Title()),
		styled.Faint.Of(" · "), levelStyle(p.request.Level).Of("risk: "+p.request.Level.String()))
	if deadline, ok := p.ctx.Deadline(); ok && !p.refusing {
		left := max(0, math.Ceil(deadline.Sub(u.now).Seconds()))
		spans = append(spans, styled.Faint.Of(fmt.Sprintf(" · cancels in %.0fs", left)))
	}
	return styled.Wrap(width, spans...)
}

// drawKeys draws the answers, which are faint while they do not count.
func (u *ui) drawKeys(width int) []string {
	key, text := styled.Faint, styled.Faint
	if u.panel.armed(u.now) {
		key, text = styled.Bold|styled.Cyan, styled.Normal
	}
	keys := []styled.Span{key.Of("[y]"), text.Of(" Allow once   ")}
	if u.panel.request.Grant != nil {
		keys = append(keys, key.Of("[a]"), text.Of(" Always   "))
	}
	if u.panel.request.CommandGrant != nil {
		keys = append(keys, key.Of("[c]"), text.Of(" This command   "))
	}
	return styled.Wrap(width, append(keys, key.Of("[n]"), text.Of(" Refuse, and say why"))...)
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
	const gaps = 2
	body := l.body
	if len(body)+len(l.facts)+gaps > height {
		body = l.brief
	}
	parts := slices.DeleteFunc([][]string{body, l.facts}, func(rows []string) bool { return len(rows) == 0 })
	var rows []string
	skip := max(l.offset, 0)
	l.offset, l.page = 0, height
	for i, part := range parts {
		rows = append(rows, "")
		room := height - len(rows)
		if i < len(parts)-1 {
			room = max(room-1-len(l.facts), (room-1)/3+1)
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

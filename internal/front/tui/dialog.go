package tui

import (
	"fmt"
	"strings"

	tea "charm.land/bubbletea/v2"

	"marex/internal/front/tui/styled"
)

// dialog is a slash command's question. Esc closes it, and changes nothing.
type dialog interface {
	press(key tea.KeyPressMsg)
	paste(text string)
	draw(width, height int) frame
}

// menu is a dialog that offers a list.
type menu struct {
	title string
	notes []string
	items []item
	at    int
	keys  string
}

type item struct {
	label, detail string
	// section, if set, is a heading above the item.
	section string
	choose  func()
}

func (m *menu) press(key tea.KeyPressMsg) {
	switch key.Keystroke() {
	case "up", "shift+tab", "ctrl+p":
		m.at = around(m.at-1, len(m.items))
	case "down", "tab", "ctrl+n":
		m.at = around(m.at+1, len(m.items))
	case "enter":
		m.items[m.at].choose()
	}
}

func (m *menu) paste(string) {}

func (m *menu) draw(width, height int) frame {
	var f frame
	f.add(styled.Clip(width, styled.Bold.Of(m.title)))
	for _, note := range m.notes {
		f.add(styled.Wrap(width, styled.Magenta.Of(note))...)
	}
	const footRows = 2
	f.add("")
	f.add(drawList(m.items, m.at, width, height-len(f.rows)-footRows)...)
	f.add("", styled.Clip(width, styled.Faint.Of(m.keys)))
	return f
}

// radio labels one of several values, of which one is chosen.
func radio[T ~string](value, chosen T) string {
	if value == chosen {
		return "● " + string(value)
	}
	return "○ " + string(value)
}

// around brings an index that has run off one end of a list back at the other.
func around(index, length int) int { return (index + length) % length }

// drawList draws at most height rows of items, around the selected one. That one
// is shown whole, and the others are cut to a row each.
func drawList(items []item, selected, width, height int) []string {
	height = max(height, 2)
	first := max(0, selected-height)
	near := items[first:min(len(items), selected+height+1)]
	labelWidth := 0
	for _, it := range near {
		if it.detail != "" {
			labelWidth = max(labelWidth, styled.Width(styled.Normal.Paint(it.label)))
		}
	}
	var rows []string
	selectedRow := 0
	for i, it := range near {
		if it.section != "" {
			rows = append(rows, styled.Clip(width, styled.Faint.Of(it.section)))
		}
		gap := strings.Repeat(" ", max(0, labelWidth-styled.Width(styled.Normal.Paint(it.label)))+2)
		if first+i != selected {
			rows = append(rows, margin+styled.Clip(width-len(margin), styled.Normal.Of(it.label), styled.Faint.Of(gap+it.detail)))
			continue
		}
		selectedRow = len(rows)
		rows = append(rows, styled.Hang(styled.Cyan.Paint("▸ "), drawSelected(it, gap, width-len(margin)))...)
	}
	if len(rows) <= height {
		return rows
	}
	height--
	top := max(0, min(selectedRow-height/2, len(rows)-height))
	return append(rows[top:top+height], styled.Faint.Paint(fmt.Sprintf("%s%d of %d", margin, selected+1, len(items))))
}

// drawSelected keeps a long detail in its column, unless the label leaves it too little room.
func drawSelected(it item, gap string, width int) []string {
	label := styled.ExactLine(styled.Bold|styled.Cyan, it.label)
	if head := styled.Clip(width, label...) + gap; it.detail != "" && styled.Width(head) <= width/3 {
		return styled.Hang(head, styled.Wrap(width-styled.Width(head), styled.Normal.Of(it.detail)))
	}
	return styled.Wrap(width, append(label, styled.Normal.Of(gap+it.detail))...)
}

// question is a dialog that takes y or n.
type question struct {
	text   string
	answer func(yes bool)
}

func (q *question) press(key tea.KeyPressMsg) {
	if name := strings.ToLower(key.String()); name == "y" || name == "n" {
		q.answer(name == "y")
	}
}

func (q *question) paste(string) {}

func (q *question) draw(width, _ int) frame {
	const key = styled.Bold | styled.Cyan
	return frame{rows: styled.Wrap(width, styled.Bold.Of(q.text+"\n"),
		key.Of("[y]"), styled.Normal.Of(" Yes  "), key.Of("[n]"), styled.Normal.Of(" No"))}
}

package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"marex/internal/front/tui/editor"
	"marex/internal/front/tui/styled"
)

// minWidth is the narrowest that text is laid out, whatever the terminal.
const minWidth = 16

// ownShape leaves the cursor as the user has set it. bubbletea has no name for
// that, but encodes this shape, without blinking, as the terminal's default.
const ownShape = tea.CursorBlock - 1

// frame is rows to draw, and the cursor's place among them if it shows.
type frame struct {
	rows   []string
	cursor *tea.Cursor
}

func (f *frame) add(rows ...string) { f.rows = append(f.rows, rows...) }

// addField adds a text field that has the focus, after a label.
func (f *frame) addField(label string, field *editor.Editor, width, height int) {
	indent := styled.Width(label)
	rows, at := field.View(width-indent, height)
	f.cursor = &tea.Cursor{Position: tea.Position{X: indent + at.X, Y: len(f.rows) + at.Y}, Shape: ownShape}
	f.add(styled.Hang(label, rows)...)
}

// stack adds another frame below.
func (f *frame) stack(below frame) {
	if below.cursor != nil {
		f.cursor = below.cursor
		f.cursor.Y += len(f.rows)
	}
	f.add(below.rows...)
}

// barWidth is the room that [frame.barred] takes.
const barWidth = 2

// barred returns the frame with a bar down its left side. Text from a model
// or a tool never starts in that column, so it cannot pass for a panel.
func (f frame) barred(style styled.Style) frame {
	styled.Prefix(style.Paint("┃")+" ", f.rows)
	if f.cursor != nil {
		f.cursor.X += barWidth
	}
	return f
}

func lastRows(rows []string, n int) []string { return rows[max(0, len(rows)-max(n, 0)):] }

// View draws the part of the screen that changes.
func (u *ui) View() tea.View {
	var f frame
	if !u.leaving {
		f = u.draw(max(u.height-1, 1)) // One row is left, for printing through.
	}
	u.frameHeight = max(len(f.rows), 1)
	// After a print, bubbletea puts the cursor back only if the content has changed.
	view := tea.NewView(strings.Join(f.rows, "\n") + strings.Repeat(styled.Reset, 1+u.prints%2))
	view.Cursor, view.WindowTitle = f.cursor, u.title()
	return view
}

func (u *ui) draw(height int) frame {
	const gapAndStatus = 2
	room := height - gapAndStatus

	var f, focus frame
	switch {
	case u.showPanel():
		focus = u.drawPanel(room)
	case u.dialog != nil:
		focus = u.dialog.draw(u.width-barWidth, room).barred(styled.Cyan)
	default:
		focus.add(u.activity()...)
		focus.stack(u.composer.draw(u.width, room-len(focus.rows)))
		f.add(lastRows(u.transcript.open(), room-len(focus.rows))...)
	}
	f.add("")
	f.stack(focus)
	u.status.planning = u.session.Controls.Planning()
	f.add(u.status.draw(u.width))

	if over := len(f.rows) - height; over > 0 {
		f.rows = f.rows[over:]
		if f.cursor != nil {
			f.cursor.Y = max(0, f.cursor.Y-over)
		}
	}
	return f
}

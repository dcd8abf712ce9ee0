package editor_test

import (
	"slices"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"

	"marex/internal/front/tui/editor"
)

func TestKeys(t *testing.T) {
	ctrl := func(r rune) tea.KeyPressMsg { return tea.KeyPressMsg{Code: r, Mod: tea.ModCtrl} }
	alt := func(r rune) tea.KeyPressMsg { return tea.KeyPressMsg{Code: r, Mod: tea.ModAlt} }
	left, backspace := tea.KeyPressMsg{Code: tea.KeyLeft}, tea.KeyPressMsg{Code: tea.KeyBackspace}
	for _, c := range []struct {
		text string
		keys []tea.KeyPressMsg
		want string
	}{
		{"a👩‍👩‍👧e\u0301", []tea.KeyPressMsg{left, backspace}, "a^e\u0301"},
		{"go test ./x/y", []tea.KeyPressMsg{ctrl('w')}, "go test ^"},
		{"go test ./x/y", []tea.KeyPressMsg{alt('b'), alt('b'), alt('d')}, "go test ./^/y"},
		{"one\r\ntwo\rsix", []tea.KeyPressMsg{ctrl('u'), left, ctrl('a'), ctrl('y')}, "one\nsix^two\n"},
		{"", []tea.KeyPressMsg{backspace, left, ctrl('d'), ctrl('k'), ctrl('g')}, "^"},
	} {
		var e editor.Editor
		e.Insert(c.text)
		for _, key := range c.keys {
			e.Press(key)
		}
		if e.Insert("^"); e.Text() != c.want {
			t.Errorf("%q after %v is %q, want %q", c.text, c.keys, e.Text(), c.want)
		}
	}
}

func TestViewWrapsAndFollowsTheCursor(t *testing.T) {
	var e editor.Editor
	e.Set("one two three\n日本")
	rows, cursor := e.View(10, 2)
	if !slices.Equal(rows, []string{"three", "日本"}) || cursor != (tea.Position{X: 4, Y: 1}) {
		t.Errorf("got %q with the cursor at %v", rows, cursor)
	}
	if e.MoveRow(-3, 10) || !e.MoveRow(-2, 10) {
		t.Error("want two rows above the last")
	}
	if e.Insert("^"); e.Text() != "one ^two three\n日本" {
		t.Errorf("the cursor left its column: %q", e.Text())
	}
}

func TestMasked(t *testing.T) {
	e := editor.Editor{Masked: true}
	e.Insert("sk-1")
	if rows, _ := e.View(20, 1); !slices.Equal(rows, []string{"••••"}) {
		t.Errorf("got %q", rows)
	}
}

func TestTextPastTheLimitIsRefusedWhole(t *testing.T) {
	var e editor.Editor
	if !e.Insert(strings.Repeat("é", editor.MaxBytes/2)) || e.Insert("x") || len(e.Text()) != editor.MaxBytes {
		t.Errorf("the field holds %d bytes", len(e.Text()))
	}
	if rows, _ := e.View(80, 5); len(rows) != 5 || strings.Trim(strings.Join(rows, ""), "é") != "" {
		t.Errorf("got %q", rows)
	}
}

func TestHistoryKeepsTheDraft(t *testing.T) {
	var (
		e editor.Editor
		h editor.History
	)
	h.Add("first")
	h.Add("second")
	h.Add("second")
	e.Set("draft")
	var seen []string
	for _, by := range []int{-1, -1, -1, 1, 1, 1} {
		h.Step(&e, by)
		seen = append(seen, e.Text())
	}
	if want := []string{"second", "first", "first", "second", "draft", "draft"}; !slices.Equal(seen, want) {
		t.Errorf("got %q, want %q", seen, want)
	}
}

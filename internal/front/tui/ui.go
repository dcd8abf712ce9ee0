package tui

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"marex/internal/agent"
	"marex/internal/app"
)

// tickEvery paces the spinner and the countdown. An idle UI has no ticks.
const tickEvery = 125 * time.Millisecond

type (
	// changeMsg is a change to the UI's state from another goroutine.
	changeMsg func()
	tickMsg   struct{}
	// printMsg asks for the next rows of the transcript to be printed.
	printMsg struct{}
)

// ui is the bubbletea model. Only the first group of fields may be used off its goroutine.
type ui struct {
	ctx     context.Context
	stop    context.CancelCauseFunc
	session *app.Session
	send    func(tea.Msg)
	workers sync.WaitGroup

	colors        colorprofile.Profile
	width, height int
	frameHeight   int
	now           time.Time // when the message in hand arrived

	transcript transcript
	composer   composer
	status     status
	plan       planOffer
	attention  attention
	background background
	skills     []agent.Skill // as last seen, for /NAME
	job        *job          // the turn or command that is running
	dialog     dialog        // covers the composer
	panel      *panel        // covers both

	ticking, printing, leaving bool
	prints                     int
}

// Init prints the greeting.
func (u *ui) Init() tea.Cmd { return u.nextPrint() }

// Update handles one message.
func (u *ui) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	now := time.Now()
	if u.panel != nil && now.Sub(u.now) > stillFor {
		// Ticks went missing, so the process was stopped or the terminal was
		// not taking output. Keys that piled up meanwhile were typed blind.
		u.panel.disturb(now)
	}
	u.now = now

	var cmd tea.Cmd
	switch msg := msg.(type) {
	case tea.WindowSizeMsg:
		u.resize(msg.Width, msg.Height)
	case tea.KeyPressMsg:
		if msg.Keystroke() == "ctrl+z" {
			cmd = tea.Suspend
			break
		}
		u.press(msg)
	case tea.PasteMsg:
		u.paste(msg.Content)
	case changeMsg:
		msg()
	case tickMsg:
		u.ticking = false
	}
	u.submitQueued()
	return u, tea.Batch(cmd, u.nextPrint(), u.nextTick(), u.attention.bell())
}

func (u *ui) resize(width, height int) {
	if rewrapped := u.frameHeight * (u.width/max(width, 1) + 1); rewrapped >= height {
		// The frame may now start in the top row. tmux would keep a copy of it
		// in the scrollback at each redraw, so push it down.
		u.transcript.add("")
	}
	// The last column stays empty, since terminals differ on when a full row wraps.
	u.width, u.height = max(width-1, minWidth), height
	u.transcript.width = u.width
}

func (u *ui) press(key tea.KeyPressMsg) {
	u.status.hint, u.attention.ending = "", ""
	switch {
	case u.panel != nil:
		u.pressInPanel(key)
	case u.dialog == nil:
		u.pressInComposer(key)
	case key.Keystroke() == "esc", key.Keystroke() == "ctrl+c":
		u.dialog = nil
	default:
		u.dialog.press(key)
	}
}

// paste never acts as keys: it goes to the text field that has, or will again have, the focus.
func (u *ui) paste(text string) {
	if u.panel != nil {
		u.panel.disturb(u.now)
	}
	switch {
	case u.panel != nil && u.panel.refusing:
		u.insert(&u.panel.feedback, text)
	case u.dialog != nil:
		u.dialog.paste(text)
	default:
		u.insert(&u.composer.field, text)
		u.composer.suggestions = nil
	}
}

func (u *ui) nextTick() tea.Cmd {
	if u.ticking || u.job == nil && u.panel == nil {
		return nil
	}
	u.ticking = true
	return tea.Tick(tickEvery, func(time.Time) tea.Msg { return tickMsg{} })
}

func (u *ui) nextPrint() tea.Cmd {
	switch {
	case u.printing:
		return nil
	case len(u.transcript.unprinted) > 0:
		u.printing = true
		return func() tea.Msg { return printMsg{} }
	case u.leaving:
		return tea.Quit
	}
	return nil
}

// printRows is bubbletea's message filter, and turns a printMsg into the print
// itself. bubbletea can print only as many rows at once as fit above the frame,
// and only here is the frame sure not to change between counting and printing.
func (u *ui) printRows(_ tea.Model, msg tea.Msg) tea.Msg {
	if _, ok := msg.(printMsg); !ok {
		return msg
	}
	u.printing = false
	u.prints++
	// bubbletea fits only the frame to the terminal's colours, and skips a print that is empty.
	var text strings.Builder
	fitted := colorprofile.Writer{Forward: &text, Profile: u.colors}
	_, _ = fitted.WriteString(u.transcript.take(u.height - u.frameHeight)) // A Builder never fails.
	return tea.Println(cmp.Or(text.String(), " "))()
}

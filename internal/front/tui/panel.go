package tui

import (
	"context"
	"errors"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"marex/approvals"
	"marex/internal/front/tui/editor"
	"marex/internal/front/tui/styled"
)

// stillFor is how long the panel must have been up, and the keyboard still, before a key answers.
const stillFor = 500 * time.Millisecond

// panel is a request on the screen.
type panel struct {
	ctx     context.Context // ends with the countdown, or with the call
	request approvals.Request
	reply   chan reply

	// still is the later of when the panel was first drawn and the last key. It is zero until drawn.
	still    time.Time
	hadDraft bool
	refusing bool // [n] was pressed, and the feedback field is open
	feedback editor.Editor

	layout panelLayout
}

type reply struct {
	answer approvals.Answer
	err    error
}

// prompt is the UI's [approvals.Prompter]. It runs on the goroutine of the call that asks.
func (u *ui) prompt(ctx context.Context, request approvals.Request) (approvals.Answer, error) {
	p := &panel{ctx: ctx, request: request, reply: make(chan reply, 1)}
	u.post(func() { u.openPanel(p) })
	defer context.AfterFunc(ctx, func() { u.post(func() { u.withdraw(p) }) })()
	select {
	case r := <-p.reply:
		return r.answer, r.err
	case <-u.ctx.Done():
		return approvals.Answer{}, approvals.ErrNobody
	}
}

func (u *ui) openPanel(p *panel) {
	u.panel, u.attention.ring = p, true
	p.hadDraft, u.composer.suggestions = !u.composer.field.Empty(), nil
	u.transcript.closeReply()
	u.printIfTall()
}

// showPanel reports whether to draw the panel, which first waits for the transcript to be printed.
func (u *ui) showPanel() bool {
	p := u.panel
	if p != nil && p.still.IsZero() && len(u.transcript.unprinted) == 0 {
		p.still = time.Now()
	}
	return p != nil && !p.still.IsZero()
}

// armed reports whether a key pressed now would answer.
func (p *panel) armed(now time.Time) bool {
	return !p.still.IsZero() && now.Sub(p.still) >= stillFor && p.ctx.Err() == nil
}

// disturb starts the half second again.
func (p *panel) disturb(now time.Time) {
	if !p.still.IsZero() {
		p.still = now
	}
}

func (u *ui) pressInPanel(key tea.KeyPressMsg) {
	p := u.panel
	if p.refusing {
		u.pressInFeedback(key)
		return
	}
	armed := p.armed(u.now)
	p.disturb(u.now)
	switch name := strings.ToLower(key.String()); {
	case armed && name == "y":
		u.closePanel(reply{answer: approvals.Answer{Choice: approvals.Once}}, "Allowed once"+u.allowedWhat(p.request))
	case armed && name == "a" && p.request.Grant != nil:
		u.closePanel(reply{answer: approvals.Answer{Choice: approvals.Always}}, "Always allowed: "+p.request.Grant.String())
	case armed && name == "c" && p.request.CommandGrant != nil:
		u.closePanel(reply{answer: approvals.Answer{Choice: approvals.AlwaysCommand}}, "Always allowed: "+p.request.CommandGrant.String())
	case armed && name == "n":
		p.refusing = true
	case name == "esc", name == "ctrl+c":
		if !u.interrupt() && armed {
			u.refuse("")
		}
	case p.layout.scroll(name):
	case u.dialog != nil:
		u.dialog.paste(key.Text)
	default:
		// The user may be in the middle of a sentence.
		u.composer.field.Press(key)
	}
}

// allowedWhat tells apart the requests of one call. It is empty for the call itself.
func (u *ui) allowedWhat(r approvals.Request) string {
	switch r.Kind {
	case approvals.KindHost:
		return ": connecting to " + r.Host
	case approvals.KindCredential:
		return ": the credential " + r.Credential
	case approvals.KindRemote:
		return ": logging in to " + r.Remote
	case approvals.KindPush:
		return ": the push to " + r.Remote
	case approvals.KindSignature:
		return ": signing"
	case approvals.KindIrreversible:
		return ": a change that cannot be undone"
	case approvals.KindOutside, approvals.KindProtected:
		return ": " + strings.TrimPrefix(r.Target, u.session.Runner.Workspace()+"/")
	default:
		return ""
	}
}

func (u *ui) pressInFeedback(key tea.KeyPressMsg) {
	field := &u.panel.feedback
	switch name := key.Keystroke(); {
	case isNewline(name):
		u.insert(field, "\n")
	case name == "enter":
		u.refuse(strings.TrimSpace(field.Text()))
	case name == "esc":
		u.refuse("")
	case name == "ctrl+c":
		u.interrupt()
		u.refuse("")
	default:
		field.Press(key)
	}
}

func (u *ui) refuse(feedback string) {
	u.closePanel(reply{answer: approvals.Answer{Choice: approvals.Refuse, Feedback: feedback}}, "")
}

// withdraw takes down a panel whose time is up or whose call has ended.
// Someone who has refused may go on writing why.
func (u *ui) withdraw(p *panel) {
	switch late := errors.Is(p.ctx.Err(), context.DeadlineExceeded); {
	case u.panel != p, late && p.refusing:
	case late:
		u.closePanel(reply{err: p.ctx.Err()}, "Cancelled: the request timed out")
	default:
		u.closePanel(reply{err: p.ctx.Err()}, "")
	}
}

// closePanel answers the request, and notes in the transcript what the call's result will not say.
func (u *ui) closePanel(r reply, note string) {
	p := u.panel
	u.panel = nil
	p.reply <- r
	if note != "" {
		u.transcript.noteOn(p.request.CallID, styled.Faint.Of(note))
	}
	// Answers that came too early are not the start of a message.
	if draft := &u.composer.field; !p.hadDraft && strings.Trim(draft.Text(), "yacnYACN") == "" {
		draft.Set("")
	}
}

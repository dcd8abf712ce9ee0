package tui

import (
	"cmp"
	"fmt"
	"strings"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
	"marex/internal/version"
	"marex/risk"
	"marex/runner"
)

// status is the last row of the frame.
type status struct {
	model    string
	level    risk.PermissionLevel
	planning bool
	jail     runner.Mode // empty until the jail has been tried
	// tokens counts the session's finished turns, and turnTokens the one in progress.
	tokens, turnTokens int
	// hint takes the row's place until the next key.
	hint string
}

func (s *status) count(e agent.Event) {
	if e.Usage != nil {
		s.turnTokens += e.Usage.Input + e.Usage.Output
	}
	if e.Summary != nil {
		s.tokens += e.Summary.Usage.Input + e.Summary.Usage.Output
		s.turnTokens = 0
	}
}

func (s *status) draw(width int) string {
	if s.hint != "" {
		return margin + styled.Clip(width-len(margin), styled.Magenta.Of(s.hint))
	}
	const narrow = 60
	jail := styled.Faint.Paint(string(cmp.Or(s.jail, "…")))
	switch {
	case s.jail == runner.ModeNone:
		jail = styled.Red.Paint("no jail")
	case width >= narrow:
		jail = styled.Faint.Paint("jail: ") + jail
	}
	dot := styled.Faint.Paint(" · ")
	rest := dot + styled.Normal.Paint(string(s.level)) + dot + jail + dot + styled.Faint.Paint(roughly(s.tokens+s.turnTokens)+" tokens")
	if s.planning {
		rest = dot + (styled.Bold | styled.Cyan).Paint("plan mode") + rest
	}
	const shortestName = 8
	room := max(shortestName, width-len(margin)-styled.Width(rest))
	return margin + styled.Clip(room, styled.Faint.Of(cmp.Or(s.model, "no model"))) + rest
}

func roughly(n int) string {
	switch {
	case n < 1000:
		return fmt.Sprint(n)
	case n < 999_950:
		return fmt.Sprintf("%.1fk", float64(n)/1e3)
	}
	return fmt.Sprintf("%.1fM", float64(n)/1e6)
}

// refreshStatus reads the settings again, and asks after the jail, which opens it if need be.
func (u *ui) refreshStatus() {
	endpoint, _ := u.session.Endpoint() // Whatever is missing, a prompt says so.
	u.status.model, u.status.level = endpoint.Model, u.session.Runner.Level()
	u.spawn(func() {
		jail, err := u.session.Runner.Status()
		u.post(func() {
			mode := cmp.Or(jail.Mode, runner.ModeNone)
			if mode != u.status.jail && !u.failed(err) && jail.Unsupervised != "" {
				u.transcript.notice("The jail has no supervisor here, so git folders are read-only and nothing can be undone: " + jail.Unsupervised)
			}
			u.status.jail = mode
		})
	})
}

// greet opens the transcript, and offers /config if there is no endpoint.
func (u *ui) greet(opening Opening) {
	workspace := u.session.Runner.Workspace()
	if rest, ok := strings.CutPrefix(workspace, u.session.Config.Home()+"/"); ok {
		workspace = "~/" + rest
	}
	u.transcript.add(styled.Wrap(u.width, styled.Bold.Of("marex "), styled.Faint.Of(version.Number+" · "+workspace))...)
	u.replay(opening.Past)
	u.transcript.notice(opening.Notices...)
	u.refreshStatus()
	u.refreshSkills()
	if endpoint, err := u.session.Endpoint(); endpoint.BaseURL == "" || endpoint.Model == "" {
		u.transcript.say("No model is set up yet. Set one now, or press Esc and use /config later.")
		u.configure()
	} else {
		u.failed(err)
	}
}

// leave ends the UI once the transcript is printed.
func (u *ui) leave() {
	u.interrupt()
	u.transcript.closeReply()
	u.leaving = true
}

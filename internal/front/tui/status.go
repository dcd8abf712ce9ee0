package tui

import (
	"cmp"
	"fmt"
	"strings"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
	"marex/internal/model"
	"marex/internal/records/usage"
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
	jobs     int         // background jobs that are running
	tally
	// hint takes the row's place until the next key.
	hint string
}

// tally adds up a session's events.
type tally struct {
	// tokens counts the session's finished turns, and turnTokens the one in progress.
	tokens, turnTokens int
	// context is how many tokens of the window the conversation takes, or 0 if that is not known.
	context, window int
	spent           usage.Totals
	// itemized says that the turn in progress has had an [agent.Spent]. Those of older logs have none.
	itemized bool
}

func (t *tally) count(e agent.Event, price func(string, model.Usage) *float64) {
	t.window = cmp.Or(e.Window, t.window)
	switch {
	case e.Kind == agent.Rewound:
		t.context = 0
	case e.Usage != nil:
		t.turnTokens += e.Usage.Input + e.Usage.Output
		t.context = cmp.Or(e.Usage.Input+e.Usage.Output, t.context)
	case e.Spend != nil:
		t.itemized = true
		t.charge(price(e.Spend.Model, e.Spend.Usage), e.Spend.Reported)
	case e.Summary != nil:
		if !t.itemized && e.Summary.Requests > 0 {
			t.charge(price(e.Summary.Model, e.Summary.Usage), e.Summary.Usage != model.Usage{})
		}
		t.tokens += e.Summary.Usage.Input + e.Summary.Usage.Output
		t.turnTokens, t.itemized, t.context = 0, false, e.Summary.Context
	}
}

func (t *tally) charge(cost *float64, reported bool) {
	switch {
	case cost == nil:
		t.spent.UnpricedTurns++
	case !reported:
		t.spent.Unreported++
	default:
		t.spent.PricedTurns++
		t.spent.Cost += *cost
	}
}

// draw leaves out what matters least until the row fits.
func (s *status) draw(width int) string {
	if width -= len(margin); s.hint != "" {
		return margin + styled.Clip(width, styled.Magenta.Of(s.hint))
	}
	const enoughOfName, shortestName = 16, 8
	name := styled.Faint.Of(cmp.Or(s.model, "no model"))
	wanted := min(enoughOfName, styled.Width(styled.Clip(width, name)))
	rest := s.drawFacts(everything)
	for detail := everything - 1; detail >= essentials && wanted+styled.Width(rest) > width; detail-- {
		rest = s.drawFacts(detail)
	}
	return margin + styled.Clip(max(shortestName, width-styled.Width(rest)), name) + rest
}

// How much the status line says. Each level adds to those before it.
const (
	essentials = iota
	withContext
	withCost
	withTokens
	everything
)

// drawFacts draws what follows the model's name.
func (s *status) drawFacts(detail int) string {
	var row strings.Builder
	add := func(shown bool, style styled.Style, text string) {
		if shown {
			row.WriteString(styled.Faint.Paint(" · ") + style.Paint(text))
		}
	}
	jail := string(cmp.Or(s.jail, "…"))
	if detail == everything {
		jail = "jail: " + jail
	}
	const nearlyFull = 70
	percent, fullness := min(100, (100*s.context+s.window-1)/max(s.window, 1)), styled.Faint
	if percent >= nearlyFull {
		fullness = styled.Magenta
	}
	add(s.planning, styled.Bold|styled.Cyan, "plan mode")
	add(true, styled.Normal, string(s.level))
	add(s.jail == runner.ModeNone, styled.Red, "no jail")
	add(s.jail != runner.ModeNone, styled.Faint, jail)
	add(s.jobs > 0, styled.Cyan, count(s.jobs, "job"))
	add(detail >= withTokens, styled.Faint, roughly(s.tokens+s.turnTokens)+" tokens")
	add(detail >= withContext && s.context > 0 && s.window > 0, fullness, fmt.Sprintf("context %d%%", percent))
	add(detail >= withCost && s.spent.PricedTurns+s.spent.Unreported > 0, styled.Faint, "cost "+s.spent.CostText())
	return row.String()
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
	u.loadHistory()
	u.replay(opening.Past)
	u.transcript.notice(opening.Notices...)
	u.refreshStatus()
	u.refreshSkills()
	u.watchJobs()
	if prompt := strings.TrimSpace(opening.Prompt); prompt != "" {
		u.remember(prompt)
		u.composer.queued = []string{prompt}
	}
	if endpoint, err := u.session.Endpoint(); endpoint.BaseURL == "" || endpoint.Model == "" {
		u.transcript.say("No model is set up yet. Set one now, or press Esc and use /config later.")
		u.configure()
		u.composer.unqueue()
	} else if u.failed(err) {
		u.composer.unqueue()
	}
}

// leave ends the UI once the transcript is printed.
func (u *ui) leave() {
	u.interrupt()
	u.transcript.closeReply()
	u.leaving = true
}

package tui

import (
	"cmp"
	"context"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
	"marex/internal/records/session"
	"marex/internal/records/usage"
)

// replayedTurns is how much of a reopened session is drawn. The model gets all of it.
const replayedTurns = 50

func (u *ui) usage() {
	fetch(u, "Adding up", func(context.Context) (*usage.Report, error) { return usage.Load(u.session.Store) },
		func(report *usage.Report) { u.transcript.list(report.Text()) })
}

func (u *ui) dashboard() {
	url, err := u.session.Dashboard()
	if u.failed(err) {
		return
	}
	u.transcript.say("The dashboard is at this address until marex exits:")
	// The terminal wraps this row itself, so that the address can be clicked or copied whole.
	u.transcript.add(styled.Underline.Paint(url))
}

func (u *ui) sessions() {
	fetch(u, "Listing", func(context.Context) ([]session.Info, error) { return u.session.Sessions() }, func(infos []session.Info) {
		if len(infos) == 0 {
			u.transcript.say("This workspace has no sessions yet.")
			return
		}
		m := &menu{title: "Sessions", keys: "Enter to reopen · Esc to close"}
		for _, info := range infos {
			m.items = append(m.items, item{
				label:  info.ID,
				detail: u.describeSession(info),
				choose: func() { u.resume(info.ID) },
			})
		}
		u.dialog = m
	})
}

func (u *ui) describeSession(info session.Info) string {
	state := count(info.Turns, "turn")
	switch {
	case info.ID == u.session.ID():
		state += ", open"
	case !info.Signed:
		state += ", not signed here"
	}
	return info.Updated.Local().Format("Jan _2 15:04") + " · " + state + " · " + cmp.Or(info.Problem, info.Title)
}

func (u *ui) resume(id string) {
	u.dialog = nil
	if id == u.session.ID() {
		return
	}
	fetch(u, "Reopening", func(context.Context) (Opening, error) {
		past, notice, err := u.session.Resume(id)
		return Opening{Past: past, Notices: []string{notice}}, err
	}, func(opened Opening) {
		u.transcript.say("Reopened session " + id + ".")
		u.replay(opened.Past)
		u.transcript.notice(opened.Notices...)
	})
}

// replay draws a session's past, counts its tokens, and puts its messages within reach of Up.
func (u *ui) replay(past []agent.Event) {
	endpoint, _ := u.session.Endpoint() // The choice of /model ends with its conversation.
	u.status.model, u.status.tally = endpoint.Model, tally{}
	u.plan, u.transcript.todos = planOffer{}, nil
	var starts []int
	for i, event := range past {
		u.status.count(event, u.session.Cost)
		if event.Kind == agent.TurnStart {
			starts = append(starts, i)
			u.composer.history.Add(event.Text)
		}
	}
	if left := len(starts) - replayedTurns; left > 0 {
		u.transcript.say("… " + count(left, "earlier turn"))
		past = past[starts[left]:]
	}
	for _, event := range past {
		u.transcript.show(event)
	}
	u.transcript.end(agent.Summary{}) // The log may stop in the middle of a turn.
}

func (u *ui) clear() {
	u.session.Clear()
	u.replay(nil)
	u.transcript.say("This is a new session. /sessions has the earlier ones.")
}

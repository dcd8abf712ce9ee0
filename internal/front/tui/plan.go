package tui

import (
	"time"

	"marex/internal/front/tui/styled"
)

// planOffer is the state of the offer to carry out an answer given in plan mode.
type planOffer struct {
	// offered is when that answer ended, or zero if there is none.
	offered time.Time
}

func (u *ui) togglePlanning() {
	u.session.Controls.SetPlanning(!u.session.Controls.Planning())
	u.plan = planOffer{}
}

// mayAcceptPlan reports whether the offer stands. It gives way to a draft, which would refine the plan.
func (u *ui) mayAcceptPlan() bool {
	return !u.plan.offered.IsZero() && u.job == nil && u.composer.field.Empty()
}

// acceptPlan is Enter with nothing typed. As in a panel, a key that comes at once was meant for something else.
func (u *ui) acceptPlan() {
	if u.mayAcceptPlan() && u.now.Sub(u.plan.offered) >= stillFor {
		u.modelTurn(u.session.AcceptPlan)
	}
}

func (u *ui) drawPlanOffer() []string {
	if !u.mayAcceptPlan() {
		return nil
	}
	offer := styled.Wrap(u.width-barWidth, (styled.Bold | styled.Cyan).Of("Enter"), styled.Normal.Of(" accepts this plan and starts the work. Or type what to change."))
	return append(frame{rows: offer}.barred(styled.Cyan).rows, "")
}

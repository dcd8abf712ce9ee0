package tui

import (
	"context"
	"strings"

	"marex/internal/front/tui/styled"
	"marex/runner"
)

func (u *ui) diff() {
	fetch(u, "Comparing", u.session.Runner.Diff, func(diff string) {
		if diff == "" {
			u.transcript.say("The last turn left no difference.")
			return
		}
		u.transcript.block(styled.Hang(margin, styled.Diff(u.transcript.inner(), diff))...)
	})
}

func (u *ui) undo() { u.restore("Undo these changes?", u.session.Runner.PlanUndo) }

func (u *ui) redo() { u.restore("Redo these changes?", u.session.Runner.PlanRedo) }

// restore previews an undo or a redo, and carries it out on a yes.
func (u *ui) restore(ask string, plan func(context.Context) (runner.Restoration, error)) {
	fetch(u, "Planning", plan, func(planned runner.Restoration) {
		u.transcript.list(planned.Text)
		u.dialog = &question{ask, func(yes bool) {
			u.dialog = nil
			if !yes {
				u.transcript.say("Nothing was changed.")
				return
			}
			u.carryOut(planned)
		}}
	})
}

func (u *ui) carryOut(plan runner.Restoration) {
	fetch(u, "Restoring", func(ctx context.Context) (string, error) {
		done, rewound, err := u.session.Restore(ctx, plan)
		if rewound {
			done.Text = strings.TrimRight(done.Text, "\n") + "\nThe conversation is back where it was before that turn."
		}
		return done.Text, err
	}, u.transcript.list)
}

// list shows text of marex's own whose lines and columns matter.
func (t *transcript) list(text string) {
	t.block(styled.Hang(margin, styled.Wrap(t.inner(), styled.Normal.Of(strings.TrimRight(text, "\n"))))...)
}

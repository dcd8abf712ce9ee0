package tui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
	"marex/runner"
)

func (u *ui) diff() {
	fetch(u, "Comparing", func(ctx context.Context) (runner.TurnDiff, error) {
		return u.session.Runner.DiffWith(ctx, runner.DiffOptions{})
	}, func(diff runner.TurnDiff) {
		if diff.Text == "" {
			u.transcript.say("The last turn left no difference.")
			return
		}
		if diff.Earlier {
			u.transcript.say("The last turn changed nothing. This is the one of " + diff.Started.Format(time.DateTime) + ":")
		}
		u.transcript.block(styled.Hang(margin, styled.Diff(u.transcript.inner(), diff.Text))...)
	})
}

func (u *ui) undo() { u.restore("Undo these changes?", u.session.Runner.PlanUndo) }

func (u *ui) redo() { u.restore("Redo these changes?", u.session.Runner.PlanRedo) }

// rewind offers the conversation's prompts, the latest first.
func (u *ui) rewind() {
	checkpoints := u.session.Checkpoints()
	if len(checkpoints) == 0 {
		u.transcript.say("This conversation has no turn to go back before.")
		return
	}
	m := &menu{title: "Go back to before which prompt?", keys: "Enter to preview · Esc to close"}
	for i, checkpoint := range slices.Backward(checkpoints) {
		m.items = append(m.items, item{label: firstLine(checkpoint.Prompt), choose: func() {
			var turns []string
			for _, later := range checkpoints[i:] {
				turns = append(turns, later.Turn)
			}
			u.dialog = nil
			u.restore("Go back to there?", func(ctx context.Context) (runner.Restoration, error) {
				return u.session.Runner.PlanRewind(ctx, turns)
			})
		}})
	}
	u.dialog = m
}

// firstLine returns enough of a prompt to recognise it by.
func firstLine(prompt string) string {
	const maxRunes = 72
	line, _, more := strings.Cut(strings.TrimSpace(prompt), "\n")
	if runes := []rune(line); more || len(runes) > maxRunes {
		return string(runes[:min(len(runes), maxRunes)]) + "…"
	}
	return line
}

// preview is what a restore would do. If allLeft is set, it cannot be carried out.
type preview struct {
	plan    runner.Restoration
	allLeft bool
	// dropped holds the turns that would leave the conversation.
	dropped []agent.Checkpoint
}

// restore previews an undo or a redo, and carries it out on a yes.
func (u *ui) restore(ask string, plan func(context.Context) (runner.Restoration, error)) {
	fetch(u, "Planning", func(ctx context.Context) (p preview, err error) {
		if p.plan, err = plan(ctx); errors.Is(err, runner.ErrAllLeft) {
			p.allLeft = true
			return p, nil
		}
		checkpoints := u.session.Checkpoints()
		if i := slices.IndexFunc(checkpoints, func(c agent.Checkpoint) bool { return c.Turn == p.plan.Turn }); i >= 0 && !p.plan.Redo {
			p.dropped = checkpoints[i:]
		}
		return p, err
	}, func(p preview) {
		u.transcript.list(p.plan.Text + describeDropped(p.dropped))
		if p.allLeft {
			u.transcript.notice("Nothing was changed, and the turn is kept for another try. /rewind goes back past it.")
			return
		}
		u.dialog = &question{ask, func(yes bool) {
			u.dialog = nil
			if !yes {
				u.transcript.say("Nothing was changed.")
				return
			}
			u.carryOut(p.plan)
		}}
	})
}

func describeDropped(turns []agent.Checkpoint) string {
	if len(turns) == 0 {
		return ""
	}
	const maxShown = 20
	text := "The conversation would lose " + count(len(turns), "prompt") + " and what followed:\n"
	for _, turn := range turns[:min(len(turns), maxShown)] {
		text += "  > " + firstLine(turn.Prompt) + "\n"
	}
	if len(turns) > maxShown {
		text += fmt.Sprintf("  and %d more\n", len(turns)-maxShown)
	}
	return text
}

func (u *ui) carryOut(plan runner.Restoration) {
	fetch(u, "Restoring", func(ctx context.Context) (string, error) {
		done, rewound, err := u.session.Restore(ctx, plan)
		if rewound {
			u.post(func() { u.plan, u.transcript.todos, u.status.context = planOffer{}, nil, 0 })
			done.Text = strings.TrimRight(done.Text, "\n") + "\nThe conversation is back where it was before that turn."
		}
		return done.Text, err
	}, u.transcript.list)
}

// list shows text of marex's own whose lines and columns matter.
func (t *transcript) list(text string) {
	t.block(styled.Hang(margin, styled.Wrap(t.inner(), styled.Normal.Of(strings.TrimRight(text, "\n"))))...)
}

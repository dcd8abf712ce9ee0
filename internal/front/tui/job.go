package tui

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
	"marex/runner"
)

// job is the one piece of slow work, a turn or a command, that runs at a time.
type job struct {
	label   string
	started time.Time
	cancel  context.CancelFunc
	// steerable is set for a turn of the model's, which takes messages while it runs.
	steerable bool
}

// start runs work as the job. The function that it returns is then run on the UI's goroutine.
func (u *ui) start(label string, work func(ctx context.Context) (then func())) {
	ctx, cancel := context.WithCancel(u.ctx)
	u.job = &job{label: label, started: u.now, cancel: cancel}
	u.spawn(func() {
		defer cancel()
		then := work(ctx)
		u.post(func() {
			u.job = nil
			then()
		})
	})
}

// fetch runs load as the job, and gives its result to show or reports its error.
func fetch[T any](u *ui, label string, load func(context.Context) (T, error), show func(T)) {
	u.start(label, func(ctx context.Context) func() {
		result, err := load(ctx)
		return func() {
			switch {
			case errors.Is(err, context.Canceled):
				u.transcript.notice("Interrupted.")
			case errors.Is(err, runner.ErrNothingToUndo), errors.Is(err, runner.ErrNothingToRedo):
				u.transcript.notice(err.Error())
			case !u.failed(err):
				show(result)
			}
		}
	})
}

// failed reports whether there is an error, and shows it if so.
func (u *ui) failed(err error) bool {
	if err != nil {
		u.transcript.fail(err.Error())
	}
	return err != nil
}

// turn runs one of the agent's turns as the job.
func (u *ui) turn(label string, run func(context.Context, func(agent.Event)) agent.Summary) {
	u.plan.offered = time.Time{}
	began := u.now
	u.start(label, func(ctx context.Context) func() {
		summary := run(ctx, func(event agent.Event) { u.post(func() { u.show(event) }) })
		return func() {
			if u.takeBackSteering(); summary.Outcome != agent.Done {
				u.composer.unqueue()
			}
			if summary.Plan {
				u.plan.offered = u.now
			}
			u.attention.turnEnded(summary, u.now.Sub(began))
			u.refreshSkills()
			u.refreshStatus()
		}
	})
}

func (u *ui) show(event agent.Event) {
	u.status.count(event, u.session.Cost)
	if event.Kind == agent.ToolEnd || event.Kind == agent.Reply {
		u.background.look()
	}
	u.transcript.show(event)
}

// interrupt stops the job, and reports whether there was one.
func (u *ui) interrupt() bool {
	if u.job == nil {
		return false
	}
	u.job.label = "Stopping"
	u.job.cancel()
	u.job.steerable = false
	u.takeBackSteering()
	u.composer.unqueue()
	return true
}

// activity draws the spinner's row and the messages that wait for the job to end.
func (u *ui) activity() []string {
	if u.job == nil {
		return u.drawPlanOffer()
	}
	const maxShown = 3
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	elapsed := u.now.Sub(u.job.started)
	rows := []string{styled.Clip(u.width,
		styled.Cyan.Of(string(spinner[int(elapsed/tickEvery)%len(spinner)])+" "+u.job.label),
		styled.Faint.Of(fmt.Sprintf(" · %s · Esc to interrupt", elapsed.Truncate(time.Second))))}
	rows = append(rows, u.transcript.drawProgress()...)
	for _, text := range lastRows(append(u.session.Controls.Waiting(), u.composer.queued...), maxShown) {
		line, _, _ := strings.Cut(text, "\n")
		rows = append(rows, styled.Clip(u.width, styled.Faint.Of("  next: "+line)))
	}
	return append(rows, "")
}

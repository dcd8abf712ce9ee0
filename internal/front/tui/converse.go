package tui

import (
	"context"
	"slices"
	"strings"

	"marex/internal/agent"
)

// converse sends a prompt.
func (u *ui) converse(text string) {
	u.modelTurn(func(ctx context.Context, emit func(agent.Event)) agent.Summary {
		return u.session.Prompt(ctx, text, emit)
	})
}

func (u *ui) modelTurn(run func(context.Context, func(agent.Event)) agent.Summary) {
	u.turn("Working", run)
	u.job.steerable = true
}

// steer gives a message to the running turn, and reports whether it did. Commands wait
// for the turn's end, and so does whatever is typed after one, to keep the order.
func (u *ui) steer(text string) bool {
	if u.job == nil || !u.job.steerable || len(u.composer.queued) > 0 || strings.HasPrefix(text, "!") || looksLikeCommand(text) {
		return false
	}
	u.session.Controls.Steer(text)
	return true
}

// takeBackSteering queues the messages that the turn did not get to.
func (u *ui) takeBackSteering() {
	u.composer.queued = append(u.session.Controls.TakeWaiting(), u.composer.queued...)
}

// useSkill acts on a /NAME that is none of marex's own commands.
func (u *ui) useSkill(text string) {
	var problems []string
	fetch(u, "Working", func(ctx context.Context) (skills []agent.Skill, err error) {
		skills, problems = u.session.Library.Skills(ctx)
		return skills, ctx.Err()
	}, func(skills []agent.Skill) {
		if _, ok := agent.FindSkill(skills, strings.Fields(text)[0][1:]); ok {
			u.converse(text)
			return
		}
		u.transcript.notice(problems...)
		u.transcript.fail("There is no such command. /help lists them, and Up brings back what you typed.")
	})
}

func (u *ui) refreshSkills() {
	u.spawn(func() {
		skills, _ := u.session.Library.Skills(u.ctx) // The next turn reports the problems.
		u.post(func() {
			changed := !slices.Equal(u.skills, skills)
			if u.skills = skills; changed && strings.HasPrefix(u.composer.field.Text(), "/") {
				u.suggest()
			}
		})
	})
}

// skillCommands returns the skills as entries of the list under the composer.
func (u *ui) skillCommands() (entries []command) {
	for _, skill := range u.skills {
		if _, taken := findCommand("/" + skill.Name); !taken {
			entries = append(entries, command{name: "/" + skill.Name, about: skill.Description})
		}
	}
	return entries
}

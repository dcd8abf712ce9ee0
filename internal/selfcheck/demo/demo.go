// Package demo plays a scripted conversation through the real agent, runner and jail, and checks each step.
package demo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"marex/internal/agent"
	"marex/internal/model"
	"marex/internal/plain"
	"marex/internal/selfcheck/scripted"
	"marex/risk"
	"marex/runner"
)

// show is a demo that is being played.
type show struct {
	out    io.Writer
	stage  *stage
	runner *runner.Runner
	agent  *agent.Agent
	server *scripted.Server
	// checks counts the claims that were checked, and failures those that did not hold.
	checks, failures int
}

// Run plays the demo in a scratch folder, which it then removes. It fails unless each step did what it should.
func Run(ctx context.Context, out io.Writer) (err error) {
	s := &show{out: out}
	if s.stage, err = setStage(); err != nil {
		return fmt.Errorf("make the scratch folder: %w", err)
	}
	defer func() { err = errors.Join(err, s.stage.strike()) }()
	s.runner, err = runner.New(runner.Options{
		Workspace: s.stage.path("project"),
		Journal:   s.stage.path("undo"),
		Level:     risk.Auto,
	})
	if err != nil {
		return err
	}
	defer s.runner.Close()
	status, err := s.runner.Status()
	if err != nil {
		return err
	}
	if s.server, err = scripted.Start(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.server.Close()) }()
	client, err := model.New(model.Config{BaseURL: s.server.URL, Model: "script"})
	if err != nil {
		return err
	}
	s.agent = agent.New(agent.Options{Runner: s.runner, Model: client})

	fmt.Fprintf(out, "This is a scripted demo: no model is asked. The tools and the jail are real.\n"+
		"Jail: %s mode, Landlock ABI %d. Permission level: auto. Scratch folder: %s\n", status.Mode, status.LandlockABI, s.stage.root)
	for _, scene := range s.stage.scenes() {
		if err := s.play(ctx, scene); err != nil {
			return err
		}
	}
	if err := s.undo(ctx); err != nil {
		return err
	}
	if s.failures > 0 {
		return fmt.Errorf("%d of the demo's %d steps did not do what they should: try `marex doctor`", s.failures, s.checks)
	}
	fmt.Fprintf(out, "\nAll %d steps did what they should.\n", s.checks)
	return nil
}

func (s *show) play(ctx context.Context, scene scene) error {
	for _, step := range scene.steps {
		s.server.Add(scripted.Step{Text: step.says, Calls: []scripted.ToolUse{scripted.NewCall(step.tool, step.args)}})
	}
	s.server.Add(scripted.Say(scene.answer))
	steps := scene.steps
	summary := s.agent.Prompt(ctx, scene.prompt, func(event agent.Event) {
		switch event.Kind {
		case agent.TurnStart:
			fmt.Fprintf(s.out, "\n> %s\n", event.Text)
		case agent.Reply:
			fmt.Fprintf(s.out, "\n%s\n", event.Message.Text())
		case agent.ToolStart:
			fmt.Fprintf(s.out, "  → %s %s\n", event.Call.Name, event.Call.Subject())
		case agent.ToolEnd:
			s.quote(cmp.Or(event.Result.Diff, event.Result.Output))
			s.check(steps[0].claim, steps[0].holds(*event.Result))
			steps = steps[1:]
		}
	})
	if summary.Outcome != agent.Done {
		return errors.New(strings.TrimSpace("the demo was stopped. " + summary.Error))
	}
	return nil
}

// undo takes back the last scene, in which a script deleted the notes.
func (s *show) undo(ctx context.Context) error {
	fmt.Fprint(s.out, "\n> /undo\n\n")
	plan, err := s.runner.PlanUndo(ctx)
	if err == nil {
		plan, err = s.runner.Restore(ctx, plan)
	}
	if err != nil {
		return fmt.Errorf("undo the last turn: %w", err)
	}
	s.quote(plan.Text)
	s.check("the notes are back, byte for byte", s.stage.intact(notes))
	return nil
}

// quote prints a tool's output, with the scratch folder's long name left out.
func (s *show) quote(text string) {
	text = strings.ReplaceAll(text, s.stage.root+"/", "…/")
	for line := range strings.Lines(strings.TrimRight(plain.Text(text), "\n") + "\n") {
		fmt.Fprint(s.out, "    │ ", line)
	}
}

func (s *show) check(claim string, holds bool) {
	s.checks++
	if holds {
		fmt.Fprintf(s.out, "  ✓ %s\n", claim)
		return
	}
	s.failures++
	fmt.Fprintf(s.out, "  ✗ NOT TRUE: %s\n", claim)
}

package agent

import (
	"context"
	"encoding/json"
	"slices"

	"marex/internal/model"
	"marex/risk"
	"marex/runner"
)

// The agent's own tools. They touch no file and start no process, but take the runner's path like any other.
const (
	ToolTask  = "Task"
	ToolTodo  = "Todo"
	ToolSkill = "Skill"
)

// ownTools returns the agent's own tools, whose calls act on the turn. A subagent has no Task, so it cannot nest.
func (a *Agent) ownTools(ctx context.Context, t *turn) (tools []runner.Tool) {
	if a.task == nil {
		tools = append(tools, taskTool(ctx, t), todoTool(t))
	}
	if slices.ContainsFunc(a.skills, Skill.offered) {
		tools = append(tools, skillTool(a.skills))
	}
	return tools
}

// offeredTools asks the runner anew for each request, since tools may be added at any time.
// Plan mode leaves the list alone, so that entering or leaving it keeps the endpoint's cache.
func (a *Agent) offeredTools() (tools []model.Tool) {
	specs := a.runner.Tools()
	readOnlyTask := a.task != nil && a.task.readOnly
	if review := a.runner.Level() == risk.Review; review || readOnlyTask {
		specs = slices.DeleteFunc(specs, func(spec runner.Spec) bool {
			return (!spec.ReadOnly || spec.OpenWorld) && (review || spec.Name != "Bash")
		})
	}
	for _, tool := range a.ownTools(context.Background(), nil) {
		specs = append(specs, tool.Spec)
	}
	for _, spec := range specs {
		tools = append(tools, model.Tool{Name: spec.Name, Description: spec.Description, Schema: spec.Schema})
	}
	return tools
}

// ownTool returns a tool that is rated low, for that reason.
func ownTool[Args any](spec runner.Spec, reason string, parse func(json.RawMessage) (Args, error), run func(*runner.Execution, Args) (string, error)) runner.Tool {
	return runner.Tool{Spec: spec, Prepare: func(_ *runner.Runner, encoded json.RawMessage) (runner.Action, error) {
		args, err := parse(encoded)
		return runner.Action{
			Rating: risk.Assessment{Level: risk.Low, Reasons: []risk.Reason{{Level: risk.Low, Text: reason}}},
			Run: func(x *runner.Execution) (output runner.Output) {
				output.Text, output.Err = run(x, args)
				return output
			},
		}, err
	}}
}

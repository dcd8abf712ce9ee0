package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"marex/runner"
)

const maxTodos, maxTodoBytes = 50, 500

// TodoStatus says how far an item of the checklist has come.
type TodoStatus string

// The statuses of an item.
const (
	TodoPending    TodoStatus = "pending"
	TodoInProgress TodoStatus = "in_progress"
	TodoCompleted  TodoStatus = "completed"
)

// Todo is an item of the model's checklist.
type Todo struct {
	Content string     `json:"content"`
	Status  TodoStatus `json:"status"`
}

// String returns the item as a line of a Markdown task list, with ">" for the one in progress.
func (t Todo) String() string {
	switch t.Status {
	case TodoCompleted:
		return "[x] " + t.Content
	case TodoInProgress:
		return "[>] " + t.Content
	default:
		return "[ ] " + t.Content
	}
}

func todoTool(t *turn) runner.Tool {
	return ownTool(runner.Spec{
		Name:        ToolTodo,
		Description: "Keep a checklist that the user sees, for work of three steps or more. Send the whole list each time an item changes.",
		Schema: json.RawMessage(`{"type":"object","properties":{"todos":{"type":"array","items":{"type":"object","properties":{"content":{"type":"string"},` +
			`"status":{"type":"string","enum":["pending","in_progress","completed"]}},"required":["content","status"]}}},"required":["todos"]}`),
	}, "only keeps a checklist", parseTodos, func(_ *runner.Execution, todos []Todo) (string, error) {
		t.emit(Event{Kind: Checklist, Todos: todos})
		return "The checklist is saved.", nil
	})
}

func parseTodos(encoded json.RawMessage) ([]Todo, error) {
	var args struct {
		Todos []Todo `json:"todos"`
	}
	if err := json.Unmarshal(encoded, &args); err != nil || args.Todos == nil {
		return nil, errors.New(`send the whole list, as in {"todos": [{"content": "Add a test", "status": "pending"}]}`)
	}
	if len(args.Todos) > maxTodos {
		return nil, fmt.Errorf("the list holds at most %d items: merge some", maxTodos)
	}
	for i := range args.Todos {
		todo := &args.Todos[i]
		if todo.Content = strings.Join(strings.Fields(todo.Content), " "); todo.Content == "" || len(todo.Content) > maxTodoBytes {
			return nil, fmt.Errorf("item %d: content must have 1 to %d bytes", i+1, maxTodoBytes)
		}
		switch todo.Status {
		case TodoPending, TodoInProgress, TodoCompleted:
		case "":
			todo.Status = TodoPending
		default:
			return nil, fmt.Errorf("item %d: status must be pending, in_progress or completed", i+1)
		}
	}
	return args.Todos, nil
}

package tui

import (
	"fmt"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
)

func (t *transcript) showChecklist(todos []agent.Todo) {
	if t.todos = todos; len(todos) == 0 {
		return
	}
	t.block(margin + styled.Bold.Paint("Checklist"))
	for _, todo := range todos {
		mark, style := "○ ", styled.Normal
		switch todo.Status {
		case agent.TodoCompleted:
			mark, style = styled.Green.Paint("✓ "), styled.Faint
		case agent.TodoInProgress:
			mark, style = styled.Cyan.Paint("▸ "), styled.Bold
		}
		t.add(styled.Hang(margin+mark, styled.Wrap(t.inner()-len(margin), style.Of(todo.Content)))...)
	}
}

// drawProgress keeps the item in progress in view once the checklist has scrolled away.
func (t *transcript) drawProgress() []string {
	for i, todo := range t.todos {
		if todo.Status == agent.TodoInProgress {
			return []string{styled.Clip(t.width, styled.Faint.Of(fmt.Sprintf("%sstep %d of %d: %s", margin, i+1, len(t.todos), todo.Content)))}
		}
	}
	return nil
}

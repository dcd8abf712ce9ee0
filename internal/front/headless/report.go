package headless

import (
	"encoding/json"
	"strings"

	"marex/internal/agent"
	"marex/internal/plain"
)

const (
	maxSubjectRunes = 200
	maxFailureLines = 4
)

// progress returns what a person watching stderr is told of an event, which may be nothing.
func progress(event agent.Event) string {
	from := ""
	if event.Agent != "" {
		from = "[" + brief(event.Agent) + "] "
	}
	switch event.Kind {
	case agent.Checklist:
		var list strings.Builder
		for _, todo := range event.Todos {
			list.WriteString("  " + brief(todo.String()) + "\n")
		}
		return list.String()
	case agent.Reply:
		// A whole reply without calls is the answer, which belongs on stdout.
		if text := strings.TrimSpace(event.Message.Text()); text != "" && (len(event.Message.Calls) > 0 || event.Usage == nil) {
			return plain.Text(text) + "\n"
		}
	case agent.ToolStart:
		return strings.TrimSpace("→ "+from+brief(event.Call.Name)+" "+brief(event.Call.Subject())) + "\n"
	case agent.ToolEnd:
		if event.Result.Failed {
			return failure(event.Result)
		}
	case agent.Notice, agent.Retry, agent.Compacted:
		return "marex: " + from + plain.Text(event.Text) + "\n"
	}
	return ""
}

// failure shows the end of a failed call's output, where the cause usually is.
func failure(result *agent.Result) string {
	lines := strings.Split(strings.TrimSpace(result.Output), "\n")
	var text strings.Builder
	for _, line := range lines[max(0, len(lines)-maxFailureLines):] {
		if !result.Refused {
			line = cut(line)
		}
		text.WriteString("  " + plain.Text(line) + "\n")
	}
	return text.String()
}

func brief(text string) string { return plain.Line(cut(text)) }

func cut(text string) string {
	if runes := []rune(text); len(runes) > maxSubjectRunes {
		return string(runes[:maxSubjectRunes]) + "…"
	}
	return text
}

// jsonLine encodes an event. It also escapes the controls that JSON allows, since the line may reach a terminal.
func jsonLine(event agent.Event) string {
	data, _ := json.Marshal(event) // The agent puts only valid JSON in an event's raw members.
	return plain.JSON(data) + "\n"
}

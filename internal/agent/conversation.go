package agent

import (
	"cmp"
	"slices"
	"strings"

	"marex/internal/model"
)

// What the model is told where the record has a gap.
const (
	resultUnknown = "marex stopped before this call had ended. It may have run in part, and was not run again. Check its effects before you repeat it."
	resultNotRun  = "This call was not run: the turn was interrupted."
	resultEmpty   = "(no output)"
	replyMissing  = "(interrupted)"
	promptMissing = "(This message was lost.)"
)

// conversation is the sum of a session's events. The events may come from a damaged or foreign
// log, so messages may be in any state; [sendable] puts them right.
type conversation struct {
	messages []model.Message
	todos    []Todo
	// marks holds the messages as they were before each turn. They share memory, since messages only grows or is replaced.
	marks []mark
	// counted is the endpoint's own count of the tokens up to messages[countedUpTo], or 0.
	counted, countedUpTo int
}

type mark struct {
	turn, prompt string
	messages     []model.Message
	todos        []Todo
}

func (c *conversation) apply(event Event) {
	byModel := event.Call != nil && !event.Call.ByUser
	switch {
	case event.Agent != "": // A subagent has a conversation of its own.
	case event.Kind == TurnStart:
		c.marks = append(c.marks, mark{event.Turn, event.Text, c.messages, c.todos})
	case event.Kind == Checklist:
		c.todos = event.Todos
	case (event.Kind == UserMessage || event.Kind == Reply) && event.Message != nil:
		c.messages = append(c.messages, *event.Message)
		if event.Usage != nil && event.Usage.Input > 0 {
			c.counted, c.countedUpTo = event.Usage.Input+event.Usage.Output, len(c.messages)
		}
	case event.Kind == ToolStart && byModel:
		// This stands if marex is killed before the call ends.
		c.messages = append(c.messages, toolMessage(event.Call.ID, resultUnknown, true))
	case event.Kind == ToolEnd && byModel && event.Result != nil:
		for i := len(c.messages) - 1; i >= 0 && c.messages[i].Role == model.RoleTool; i-- {
			if c.messages[i].CallID == event.Call.ID {
				c.messages[i] = toolMessage(event.Call.ID, event.Result.Output, event.Result.Failed, event.Result.extras()...)
				break
			}
		}
	case event.Kind == Compacted:
		c.replace(slices.Clone(event.History))
	case event.Kind == Rewound:
		if i := c.find(event.Turn); i >= 0 {
			c.replace(c.marks[i].messages)
			c.marks, c.todos = c.marks[:i], c.marks[i].todos
		}
	}
}

func (c *conversation) replace(messages []model.Message) {
	c.messages, c.counted, c.countedUpTo = messages, 0, 0
}

// find returns the index of a turn's mark, or -1.
func (c *conversation) find(turn string) int {
	return slices.IndexFunc(c.marks, func(m mark) bool { return m.turn == turn })
}

// label gives a new id to each call that has none, or one that is taken. Some servers number every reply's calls from 0.
func (c *conversation) label(calls []model.ToolCall) {
	taken := map[string]bool{"": true}
	for _, message := range c.messages {
		for _, call := range message.Calls {
			taken[call.ID] = true
		}
	}
	for i := range calls {
		if taken[calls[i].ID] {
			calls[i].ID = newID()
		}
		taken[calls[i].ID] = true
	}
}

func toolMessage(callID, text string, failed bool, extras ...model.Part) model.Message {
	return model.Message{Role: model.RoleTool, CallID: callID, Parts: append([]model.Part{model.TextPart(text)}, extras...), Failed: failed}
}

// sendable returns the messages in the form that the strictest endpoint demands: the user speaks first, the
// two sides take turns, nothing is blank, and each call has a plain name, an id of its own and one result.
// The one exception is a paused reply, which the model continues.
func sendable(messages []model.Message) []model.Message {
	var out []model.Message
	taken := map[string]bool{"": true}
	for i, message := range messages {
		// A paused reply with nothing but reasoning is of use only while it is being continued.
		for message.Role == model.RoleUser && len(out) > 0 && isEmpty(out[len(out)-1]) {
			out = out[:len(out)-1]
		}
		previous := model.RoleAssistant
		if len(out) > 0 {
			previous = out[len(out)-1].Role
		}
		if message.Role == model.RoleAssistant {
			message.Calls = sendableCalls(message.Calls, taken)
		} else {
			message = model.Message{Role: message.Role, Parts: message.Parts}
		}
		switch {
		case isEmpty(message) && (!message.Paused || !message.Has(model.PartReasoning)):
		case message.Role == model.RoleUser && previous == model.RoleUser:
			out[len(out)-1].Parts = slices.Concat(out[len(out)-1].Parts, message.Parts)
		case message.Role == model.RoleUser && previous == model.RoleTool:
			out = append(out, model.NewMessage(model.RoleAssistant, replyMissing), message)
		case message.Role == model.RoleUser:
			out = append(out, message)
		case message.Role == model.RoleAssistant:
			if previous == model.RoleAssistant && (len(out) == 0 || !out[len(out)-1].Paused) {
				out = append(out, model.NewMessage(model.RoleUser, promptMissing))
			}
			out = append(out, message)
			for _, call := range message.Calls {
				out = append(out, resultOf(call.ID, messages[i+1:]))
			}
		}
	}
	return out
}

func sendableCalls(calls []model.ToolCall, taken map[string]bool) []model.ToolCall {
	var kept []model.ToolCall
	for _, call := range calls {
		if !taken[call.ID] {
			taken[call.ID] = true
			name := model.Identifier(call.Name)
			call.Name = cmp.Or(name[:min(len(name), 64)], "unnamed")
			kept = append(kept, call)
		}
	}
	return kept
}

// resultOf finds a call's result among the tool messages that follow it, or makes one up.
func resultOf(callID string, following []model.Message) model.Message {
	for _, message := range following {
		switch {
		case message.Role != model.RoleTool:
			return toolMessage(callID, resultNotRun, true)
		case message.CallID != callID:
		case isBlank(message.Text()):
			return toolMessage(callID, resultEmpty, message.Failed, message.Without(model.PartText).Parts...)
		default:
			return model.Message{Role: model.RoleTool, CallID: callID, Parts: message.Parts, Failed: message.Failed}
		}
	}
	return toolMessage(callID, resultNotRun, true)
}

func isEmpty(message model.Message) bool { return len(message.Calls) == 0 && isBlank(message.Text()) }

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

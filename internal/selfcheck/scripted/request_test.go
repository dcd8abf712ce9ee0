package scripted

import (
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	user, said := Message{Role: "user", Text: "u"}, Message{Role: "assistant", Text: "a"}
	calls := func(calls ...ToolUse) Message { return Message{Role: "assistant", Calls: calls} }
	call, result := ToolUse{"1", "Read", "{}"}, Message{Role: "tool", Text: "r", CallID: "1"}
	if err := Check([]Message{user, calls(call), result, said, user}); err != nil {
		t.Errorf("a valid conversation: %v", err)
	}
	for want, messages := range map[string][]Message{
		"must end with":       {user, calls(call)},
		"is empty":            {user, {Role: "assistant"}, user},
		"answers no open":     {user, calls(call), result, result},
		"before the result":   {user, calls(call), user},
		"from the user":       {user, user},
		"from the tool":       {user, calls(call), result, user},
		"from the assistant":  {said, user},
		"an id of its own":    {user, calls(call, call), result},
		"are not a JSON obje": {user, calls(ToolUse{"1", "Read", "{"}), result},
	} {
		if err := Check(messages); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

package model

import (
	"encoding/json"
	"strings"
	"testing"
)

func encoded(t *testing.T, api dialect, request Request) string {
	t.Helper()
	body, err := api.encode(request)
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

func TestReasoningGoesBackOnlyToItsModel(t *testing.T) {
	block := func(index, members string) string {
		return `{"type":"content_block_start","index":` + index + `,"content_block":{` + members + `}}`
	}
	for name, c := range map[string]struct{ api, body, want string }{
		"reasoning_content": {"openai", chat(`{"reasoning_content":"SEC","reasoning":"SEC"}`, `{"reasoning_content":"RET"}`), `"reasoning_content":"SECRET"}`},
		"reasoning":         {"openai", chat(`{"reasoning":"SECRET","reasoning_content":""}`), `"content":"","reasoning":"SECRET"}`},
		"thinking parts": {
			"openai", chat(`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"SECRET"}]}]}`, `{"content":"hi"}`),
			`"content":[{"type":"thinking","thinking":[{"type":"text","text":"SECRET"}]},{"type":"text","text":"hi"}]`,
		},
		"details": {
			"openai", chat(`{"reasoning_details":[{"type":"reasoning.text","text":"a","signature":"","index":0,"new":1}]}`,
				`{"reasoning_details":[{"type":"reasoning.text","text":"b","index":0}]}`,
				`{"reasoning_details":[{"type":"reasoning.text","signature":"SECRET","index":0},{"type":"reasoning.encrypted","data":"c"}]}`),
			`"reasoning_details":[{"index":0,"new":1,"signature":"SECRET","text":"ab","type":"reasoning.text"},{"data":"c","type":"reasoning.encrypted"}]`,
		},
		"thought signature": {
			"openai", chat(`{"tool_calls":[{"id":"a","function":{"name":"A"},"extra_content":{"google":{"thought_signature":"SECRET"}}}]}`),
			`"arguments":"{}"},"extra_content":{"google":{"thought_signature":"SECRET"}}`,
		},
		"blocks in order": {
			"anthropic", sse(messageStart, callStart, block("1", `"type":"thinking","thinking":""`),
				`{"type":"content_block_delta","index":1,"delta":{"signature":"SECRET"}}`,
				block("2", `"type":"text","text":"\n"`), block("3", `"type":"redacted_thinking","data":"c"`), messageStop),
			`[{"type":"tool_use","id":"a","name":"A","input":{}},{"signature":"SECRET","thinking":"","type":"thinking"},{"data":"c","type":"redacted_thinking"}]`,
		},
	} {
		reply, err := parse(c.api, c.body)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		// It passes through a session's file on the way.
		var stored Message
		if data, err := json.Marshal(reply.Message); err != nil || json.Unmarshal(data, &stored) != nil {
			t.Fatalf("%s: cannot be stored: %v", name, err)
		}
		request := Request{Messages: []Message{stored}}
		if body := encoded(t, dialectOf(c.api), request); !strings.Contains(body, c.want) {
			t.Errorf("%s: %s\nlacks %s", name, body, c.want)
		}
		for _, other := range []dialect{&openAI{model: "other"}, anthropic{model: "other"}} {
			if body := encoded(t, other, request); strings.Contains(body, "SECRET") {
				t.Errorf("%s: another model gets %s", name, body)
			}
		}
	}
}

func TestRequestBodies(t *testing.T) {
	request := Request{
		System: "sys",
		Tools:  []Tool{{Name: "A", Description: "does", Schema: json.RawMessage(`{"type":"object"}`)}},
		Messages: []Message{
			{Role: RoleUser, Text: "a<b"},
			{Role: RoleAssistant, Calls: []Call{{ID: "f.A:0", Name: "A", Args: `{"x":1}`}, {ID: "b", Name: "A", Args: `{"x`}}},
			{Role: RoleTool, CallID: "f.A:0", Text: "one"},
			{Role: RoleTool, CallID: "b", Text: "two", Failed: true},
		},
	}
	const mark = `,"cache_control":{"type":"ephemeral"}`
	for api, want := range map[string]string{
		"openai": `{"model":"m","messages":[{"role":"system","content":"sys"},{"role":"user","content":"a<b"},` +
			`{"role":"assistant","content":"","tool_calls":[{"id":"f.A:0","type":"function","function":{"name":"A","arguments":"{\"x\":1}"}},` +
			`{"id":"b","type":"function","function":{"name":"A","arguments":"{}"}}]},` +
			`{"role":"tool","content":"one","tool_call_id":"f.A:0"},{"role":"tool","content":"two","tool_call_id":"b"}],` +
			`"tools":[{"type":"function","function":{"name":"A","description":"does","parameters":{"type":"object"}}}],` +
			`"stream":true,"stream_options":{"include_usage":true}}`,
		"anthropic": `{"model":"m","max_tokens":1,"stream":true,"system":[{"type":"text","text":"sys"` + mark + `}],` +
			`"tools":[{"name":"A","description":"does","input_schema":{"type":"object"}}],` +
			`"messages":[{"role":"user","content":[{"type":"text","text":"a<b"` + mark + `}]},` +
			`{"role":"assistant","content":[{"type":"tool_use","id":"f_A_0","name":"A","input":{"x":1}},{"type":"tool_use","id":"b","name":"A","input":{}}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"f_A_0","content":"one"},` +
			`{"type":"tool_result","tool_use_id":"b","content":"two","is_error":true` + mark + `}]}]}`,
	} {
		if got := encoded(t, dialectOf(api), request); got != want {
			t.Errorf("%s:\n got %s\nwant %s", api, got, want)
		}
	}
	claude := newOpenAI(Config{Model: "anthropic/claude"}, "openrouter.ai")
	if body := encoded(t, claude, request); strings.Count(body, mark) != 2 {
		t.Errorf("Claude behind OpenRouter gets %s", body)
	}
}

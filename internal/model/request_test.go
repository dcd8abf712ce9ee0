package model

import (
	"encoding/json"
	"strings"
	"testing"
)

func encoded(t *testing.T, api dialect, request Request) string {
	t.Helper()
	body, err := api.encode(request, options{model: "m", maxOutput: map[dialect]int{messagesAPI{}: 1}[api], thinking: thinkingUnsaid})
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}

// stored passes a message through a session's file.
func stored(t *testing.T, m Message) (back Message) {
	t.Helper()
	if data, err := json.Marshal(m); err != nil || json.Unmarshal(data, &back) != nil {
		t.Fatalf("%+v cannot be stored: %v", m, err)
	}
	return back
}

func TestMessagesOfTheFirstSessionsOpen(t *testing.T) {
	var m Message
	err := json.Unmarshal([]byte(`{"role":"assistant","text":"hi","calls":[{"id":"a","name":"A","args":"{}"}],
		"reasoning":{"text":"hm","blocks":[{"type":"thinking","signature":"s"}],"origin":"anthropic:m"}}`), &m)
	if m = stored(t, m); err != nil || m.Text() != "hi" || m.Reasoning() != "hm" || len(m.Calls) != 1 {
		t.Errorf("got %+v, %v", m, err)
	}
	if data, _ := json.Marshal(NewMessage(RoleUser, "hi")); string(data) != `{"role":"user","text":"hi"}` {
		t.Errorf("a plain message is stored as %s", data)
	}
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
		"thinking_blocks": {
			"openai", chat(`{"thinking_blocks":[{"type":"thinking","thinking":"a"}]}`, `{"thinking_blocks":[{"type":"thinking","thinking":"a","signature":"SECRET"}]}`),
			`"thinking_blocks":[{"signature":"SECRET","thinking":"a","type":"thinking"}]`,
		},
		"items in order": {
			"openai-responses", `{"status":"completed","output":[{"type":"reasoning","encrypted_content":"SECRET"},` +
				`{"type":"message","id":"b","phase":"commentary","content":[{"text":"hi"}]},{"type":"function_call","id":"c","call_id":"a","name":"A"}]}`,
			`[{"type":"reasoning","encrypted_content":"SECRET"},{"type":"message","id":"b","role":"assistant","status":"completed","phase":"commentary",` +
				`"content":[{"type":"output_text","text":"hi","annotations":[]}]},{"type":"function_call","id":"c","call_id":"a","name":"A","arguments":"{}"}]`,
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
		api := dialectOf(c.api)
		_, reply.Message.Prefix = options{api: api}.prepare(Request{}, "here")
		reply.Message.Origin = "here"
		request := Request{Messages: []Message{stored(t, reply.Message)}}
		own, _ := options{api: api}.prepare(request, "here")
		if body := encoded(t, api, own); !strings.Contains(body, c.want) {
			t.Errorf("%s: %s\nlacks %s", name, body, c.want)
		}
		for _, other := range dialects {
			foreign, _ := options{api: other}.prepare(request, "elsewhere")
			if body := encoded(t, other, foreign); strings.Contains(body, "SECRET") {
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
			NewMessage(RoleUser, "a<b"),
			{Role: RoleAssistant, Calls: []ToolCall{{ID: "f.A:0", Name: "A", Args: `{"x":1}`}, {ID: "b", Name: "A", Args: `{"x`}}},
			{Role: RoleTool, CallID: "f.A:0", Parts: []Part{TextPart("one")}},
			{Role: RoleTool, CallID: "b", Parts: []Part{TextPart("two")}, Failed: true},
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
		"openai-responses": `{"model":"m","instructions":"sys","input":[{"type":"message","role":"user","content":[{"type":"input_text","text":"a<b"}]},` +
			`{"type":"function_call","call_id":"f.A:0","name":"A","arguments":"{\"x\":1}"},{"type":"function_call","call_id":"b","name":"A","arguments":"{}"},` +
			`{"type":"function_call_output","call_id":"f.A:0","output":"one"},{"type":"function_call_output","call_id":"b","output":"two"}],` +
			`"tools":[{"type":"function","name":"A","description":"does","parameters":{"type":"object"},"strict":false}],` +
			`"stream":true,"store":false,"include":["reasoning.encrypted_content"]}`,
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
	body, err := chatAPI{}.encode(request, newOptions(Config{Model: "bedrock/claude"}, chatAPI{}))
	if err != nil || strings.Count(string(body), mark) != 2 {
		t.Errorf("Claude behind a gateway gets %s, %v", body, err)
	}
}

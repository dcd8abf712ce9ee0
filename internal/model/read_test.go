package model

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"
)

// sse frames each piece of data as an event.
func sse(data ...string) string { return "data: " + strings.Join(data, "\n\ndata: ") + "\n\n" }

func chunk(delta string) string { return `{"choices":[{"delta":` + delta + `}]}` }

// chat returns a complete stream of the deltas.
func chat(deltas ...string) string {
	var data []string
	for _, delta := range deltas {
		data = append(data, chunk(delta))
	}
	return sse(append(data, doneMark)...)
}

// fragment returns a delta with one fragment of a call. An index of -1 is left out.
func fragment(index int, id, name, args string) string {
	member := ""
	if index >= 0 {
		member = fmt.Sprintf(`"index":%d,`, index)
	}
	return fmt.Sprintf(`{"tool_calls":[{%s"id":%q,"function":{"name":%q,"arguments":%q}}]}`, member, id, name, args)
}

func parse(api, body string) (Reply, error) {
	return read(strings.NewReader(body), dialectOf(api), &partialReply{})
}

func TestFragmentsAreSortedIntoCalls(t *testing.T) {
	f := fragment
	for name, c := range map[string]struct {
		deltas []string
		want   string
	}{
		"interleaved":            {[]string{f(0, "a", "A", `{"x"`), f(1, "b", "B", `{"y"`), f(0, "", "", `:1}`), f(1, "", "", `:2}`)}, `a A {"x":1}; b B {"y":2}`},
		"one index, two ids":     {[]string{f(0, "a", "A", `{"x":1}`), f(0, "b", "A", `{"x":1}`)}, `a A {"x":1}; b A {"x":1}`},
		"one index, in pieces":   {[]string{f(0, "a", "A", ""), f(0, "", "", `{}`), f(0, "b", "B", `{"y"`), f(0, "", "", `:2}`)}, `a A {}; b B {"y":2}`},
		"one index, interleaved": {[]string{f(0, "a", "A", `{"x"`), f(0, "b", "B", `{"y"`), f(0, "a", "", `:1}`), f(0, "b", "", `:2}`)}, `a A {"x":1}; b B {"y":2}`},
		"one index, no ids":      {[]string{f(0, "", "A", `{"x":1}`), f(0, "", "A", `{"x":2}`), f(0, "", "B", "")}, ` A {"x":1};  A {"x":2};  B `},
		"no ids, header apart":   {[]string{f(0, "", "A", ""), f(0, "", "", `{"x":1}`), f(0, "", "A", ""), f(0, "", "", `{"x":2}`)}, ` A {"x":1};  A {"x":2}`},
		"one index, one id":      {[]string{f(0, "a", "A", `{"x":1}`), f(0, "a", "A", `{"x":2}`), f(0, "a", "B", `{}`)}, `a A {"x":1}; a A {"x":2}; a B {}`},
		"one id, two indexes":    {[]string{f(0, "a", "A", `{}`), f(1, "a", "A", `{}`)}, `a A {}; a A {}`},
		"no index":               {[]string{f(-1, "a", "A", `{"x"`), f(-1, "", "", `:1}`), f(-1, "b", "B", `{}`)}, `a A {"x":1}; b B {}`},
		"header repeated":        {[]string{f(0, "a", "A", `{"x":`), f(0, "a", "A", `{"y":1}`), f(0, "a", "A", `}`), f(0, "a", "A", "")}, `a A {"x":{"y":1}}`},
		"name repeated, no id":   {[]string{f(0, "", "A", `{"x"`), f(0, "", "A", `:1}`), f(0, "", "A", "")}, ` A {"x":1}`},
		"call repeated":          {[]string{f(0, "a", "A", `{"x"`), f(0, "", "", `:1}`), f(0, "a", "A", `{"x":1}`)}, `a A {"x":1}`},
		"a new id every time":    {[]string{f(0, "a", "A", `{"x"`), f(0, "b", "", `:1}`), f(0, "c", "", "")}, `a A {"x":1}`},
		"name in pieces":         {[]string{f(0, "a", "List", ""), f(0, "", "Dir", ""), f(0, "", "", `{}`)}, `a ListDir {}`},
		"name last":              {[]string{f(0, "a", "", `{}`), f(0, "", "A", "")}, `a A {}`},
		"placeholder":            {[]string{f(0, "a", "A", `{}`), f(0, "", "", `{"x"`), f(0, "", "", `:1}`)}, `a A {"x":1}`},
		"broken, then whole":     {[]string{f(0, "a", "A", `{"x"`), f(0, "b", "A", `{}`)}, `a A {"x"; b A {}`},
		"empty fragments":        {[]string{f(0, "a", "A", `{}`), f(1, "", "", ""), `{"tool_calls":[{}]}`}, `a A {}`},
		"other types":            {[]string{`{"tool_calls":[{"index":"0","id":7,"function":{"name":"A","arguments":{"x":1}}}]}`}, `7 A {"x":1}`},
		"function_call":          {[]string{`{"function_call":{"name":"A"}}`, `{"function_call":{"arguments":"{}"}}`}, ` A {}`},
	} {
		reply, err := parse("openai", chat(c.deltas...))
		var got []string
		for _, call := range reply.Message.Calls {
			got = append(got, call.ID+" "+call.Name+" "+call.Args)
		}
		if err != nil || strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

const (
	messageStart = `{"type":"message_start","message":{"usage":{"input_tokens":5,"cache_read_input_tokens":7,"cache_creation_input_tokens":3}}}`
	callStart    = `{"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"A","input":{}}}`
	messageStop  = `{"type":"message_stop"}`
)

func TestFramings(t *testing.T) {
	hi := chunk(`{"content":"hi"}`)
	for name, c := range map[string]struct{ api, body string }{
		"no blank lines":   {"openai", "data:" + hi + "\ndata:[DONE]"},
		"data over lines":  {"openai", "data: {\"choices\":\ndata: [{\"delta\":{\"content\":\"hi\"}}]}\n\n" + sse(doneMark)},
		"other fields":     {"openai", ": hello\nretry: 5\nid: 1\n\nevent: ping\ndata: alive\n\ndata:\n\n" + sse(hi, doneMark)},
		"no end mark":      {"openai", sse(`{"choices":[{"delta":{"content":"hi"},"finish_reason":"stop"}],"error":null}`)},
		"noise at the end": {"openai", sse(hi, doneMark, "noise")},
		"refusal":          {"openai", chat(`{"content":null,"refusal":"hi"}`)},
		"odd usage":        {"openai", sse(hi, `{"usage":{"prompt_tokens":"many"}}`, doneMark)},
		"not streamed":     {"openai", ` {"choices":[{"message":{"content":"hi"}}]}`},
		"whole response":   {"openai-responses", `{"status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"hi"}]}]}`},
		"whole message":    {"anthropic", `{"type":"message","content":[{"type":"text","text":"hi"}]}`},
		"unknown events": {"anthropic", sse(messageStart, `{"type":"news","message":"x","content":"y","delta":1}`,
			`{"type":"content_block_start","content_block":{"type":"text","text":"hi"}}`,
			`{"type":"content_block_delta","delta":{"type":"citations_delta","citation":{}}}`, messageStop)},
	} {
		if reply, err := parse(c.api, c.body); err != nil || reply.Message.Text() != "hi" {
			t.Errorf("%s: got %+v, %v", name, reply, err)
		}
	}
}

func TestBrokenRepliesAreErrors(t *testing.T) {
	call := chunk(fragment(0, "a", "A", "{}"))
	for name, c := range map[string]struct{ api, body, want string }{
		"empty":              {"openai", "", "empty"},
		"only the end mark":  {"openai", sse(doneMark), "empty"},
		"no end":             {"openai", sse(call), "cut short"},
		"torn event":         {"openai", sse(call) + `data: {"choi`, "cut short"},
		"garbled event":      {"openai", sse(call, `{"choi`, doneMark), "cannot be read"},
		"error object":       {"openai", sse(call, `{"error":{"message":"boom"}}`, doneMark), "boom"},
		"error string":       {"openai", sse(call, `{"error":"boom"}`, doneMark), "boom"},
		"error in a choice":  {"openai", sse(call, `{"choices":[{"error":{"message":"boom"}}]}`, doneMark), "boom"},
		"error as finish":    {"openai", sse(call, `{"choices":[{"finish_reason":"error"}]}`, doneMark), "with an error"},
		"vLLM's error":       {"openai", sse(call, `{"object":"error","message":"boom"}`, doneMark), "boom"},
		"llama.cpp's error":  {"openai", sse(call) + "error: {\"message\":\"boom\"}\n\n" + sse(doneMark), "boom"},
		"error event":        {"openai", sse(call) + "event: error\ndata: boom", "boom"},
		"JSON error":         {"openai", `{"error":{"message":"boom"}}`, "boom"},
		"JSON detail":        {"anthropic", `{"detail":"boom"}`, "boom"},
		"JSON list":          {"openai", `[{"error":{"message":"boom"}}]`, "boom"},
		"web page":           {"openai", "<!doctype html>", "baseUrl"},
		"no message_stop":    {"anthropic", sse(messageStart, callStart, `{"type":"message_delta","delta":{"stop_reason":"tool_use"}}`), "cut short"},
		"Anthropic's error":  {"anthropic", sse(messageStart, callStart, `{"type":"error","error":{"message":"boom"}}`, messageStop), "boom"},
		"failed response":    {"openai-responses", sse(`{"type":"response.failed","response":{"error":{"message":"boom"}}}`), "boom"},
		"Responses' error":   {"openai-responses", sse(`{"type":"error","message":"boom"}`), "boom"},
		"JSON, no response":  {"openai-responses", `{"detail":"boom"}`, "boom"},
		"plain text":         {"openai", "OK", "baseUrl"},
		"delta without head": {"anthropic", sse(`{"type":"content_block_delta","index":3}`, messageStop), "not started"},
	} {
		reply, err := parse(c.api, c.body)
		if err == nil || !strings.Contains(err.Error(), c.want) || !reflect.DeepEqual(reply, Reply{}) {
			t.Errorf("%s: got %+v, %v; want an error with %q", name, reply, err, c.want)
		}
	}
	broken := io.MultiReader(strings.NewReader(sse(call)), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := read(broken, dialectOf("openai"), &partialReply{}); !errors.Is(err, errCutShort) {
		t.Errorf("a broken connection gives %v", err)
	}
}

func TestOnlyAKnownEndingIsComplete(t *testing.T) {
	call := chunk(fragment(0, "a", "A", "{}"))
	finish := func(members string) string { return sse(call, `{"choices":[{`+members+`}]}`, doneMark) }
	const item = `{"type":"function_call","call_id":"a","name":"A"}`
	for name, c := range map[string]struct {
		api, body string
		want      Ending
	}{
		"calls":              {"openai", finish(`"finish_reason":"tool_calls"`), Complete},
		"capitals":           {"openai", finish(`"finish_reason":"STOP"`), Complete},
		"a new word":         {"openai", finish(`"finish_reason":"recitation"`), Stopped},
		"hidden by a stop":   {"openai", finish(`"finish_reason":"length"},{"finish_reason":"stop"`), Truncated},
		"malformed upstream": {"openai", finish(`"finish_reason":"stop","native_finish_reason":"MALFORMED_FUNCTION_CALL"`), Stopped},
		"refusal as content": {"openai", finish(`"delta":{"refusal":"no"},"finish_reason":"stop"`), Stopped},
		"calls, but none":    {"openai", sse(`{"choices":[{"finish_reason":"tool_calls"}]}`), Stopped},
		"call done":          {"openai-responses", sse(`{"type":"response.output_item.done","item":`+item+`}`, `{"type":"response.completed","response":{}}`), Complete},
		"call never done":    {"openai-responses", sse(`{"type":"response.output_item.added","item":`+item+`}`, `{"type":"response.completed","response":{}}`), Stopped},
		"refusal item":       {"openai-responses", `{"status":"completed","output":[` + item + `,{"type":"message","content":[{"type":"refusal","refusal":"no"}]}]}`, Stopped},
	} {
		if reply, err := parse(c.api, c.body); err != nil || reply.Ending() != c.want {
			t.Errorf("%s: got %+v, %v", name, reply, err)
		}
	}
}

func TestUsageIsCountedAlike(t *testing.T) {
	want := Usage{Input: 15, Output: 9, Cached: 7, CacheWrite: 3}
	for api, body := range map[string]string{
		"anthropic": sse(messageStart, `{"type":"message_delta","usage":{"input_tokens":0,"output_tokens":9}}`, messageStop),
		"openai": sse(chunk("{}"), `{"x_groq":{"usage":{"prompt_tokens":15,"completion_tokens":4,"total_tokens":24,`+
			`"prompt_tokens_details":{"cached_tokens":7,"cache_write_tokens":3}}}}`, `{"usage":{"prompt_tokens":0}}`, doneMark),
	} {
		if reply, err := parse(api, body); err != nil || reply.Usage != want {
			t.Errorf("%s: got %+v, %v", api, reply.Usage, err)
		}
	}
}

// endless repeats a text for ever.
type endless struct {
	text string
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.at:])
	e.at = (e.at + n) % len(e.text)
	return n, nil
}

func TestRepliesAreBounded(t *testing.T) {
	filler := strings.Repeat("x", 1<<16)
	for name, c := range map[string]struct{ api, start, repeated string }{
		"line":      {"openai", "data: ", filler},
		"event":     {"openai", "", "data: " + filler + "\n"},
		"JSON":      {"openai", `{"`, filler},
		"text":      {"openai", "", sse(chunk(`{"content":"` + filler + `"}`))},
		"arguments": {"openai", "", sse(chunk(fragment(0, "a", "A", filler)))},
		"calls":     {"openai", "", sse(chunk(fragment(0, "", "A", "{}")))},
		"details":   {"openai", "", sse(chunk(`{"reasoning_details":[{}]}`))},
		"blocks":    {"anthropic", "", sse(callStart)},
	} {
		body := io.MultiReader(strings.NewReader(c.start), &endless{text: c.repeated})
		if _, err := read(body, dialectOf(c.api), &partialReply{}); !errors.Is(err, errTooLong) {
			t.Errorf("endless %s: %v", name, err)
		}
	}
	for blocks, want := range map[int]error{maxParts: nil, maxParts + 1: errTooLong} {
		if _, err := parse("anthropic", strings.Repeat(sse(callStart), blocks)+sse(messageStop)); !errors.Is(err, want) {
			t.Errorf("%d blocks: %v", blocks, err)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(chat(`{"content":[{"type":"thinking","thinking":"a"}],"reasoning_details":[{"type":"reasoning.text","text":"a"}]}`, fragment(0, "a", "A", "{}")))
	f.Add(sse(messageStart, callStart, `{"type":"content_block_start","index":1,"content_block":{"type":"thinking"}}`, messageStop))
	f.Add("\ufeffevent: error\r\ndata: {\"detail\":[{\"loc\":[1],\"msg\":\"a\"}]}\r\r")
	f.Add(`{"choices":[{"message":{"content":"a"}}]}`)
	f.Add(sse(`{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"a"}}`, `{"type":"response.completed","response":{"output":[{},{"type":"function_call"}]}}`))
	f.Fuzz(func(t *testing.T, body string) {
		for _, api := range providers {
			whole, err := parse(api, body)
			split, splitErr := read(iotest.OneByteReader(strings.NewReader(body)), dialectOf(api), &partialReply{})
			if !reflect.DeepEqual(whole, split) || fmt.Sprint(err) != fmt.Sprint(splitErr) {
				t.Fatalf("whole: %+v, %v\nsplit: %+v, %v", whole, err, split, splitErr)
			}
			if _, err := dialectOf(api).encode(Request{Messages: []Message{whole.Message}}, options{}); err != nil {
				t.Fatalf("the reply cannot be sent back: %v", err)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	body := strings.Repeat(sse(chunk(`{"content":"word "}`)), 1000) + sse(doneMark)
	b.SetBytes(int64(len(body)))
	for b.Loop() {
		if _, err := parse("openai", body); err != nil {
			b.Fatal(err)
		}
	}
}

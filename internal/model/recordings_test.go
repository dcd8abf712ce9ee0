package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

type recording struct {
	API, Text, Reasoning, Error string
	Calls                       []struct {
		ID, Name string
		Args     string `json:"arguments_raw"`
	} `json:"tool_calls"`
	Input  int    `json:"input_tokens"`
	Output int    `json:"output_tokens"`
	Cached int    `json:"cache_read_input_tokens"`
	Finish string `json:"finish_reason"`
	Quirks []string
}

func sharedFile(t *testing.T, name string) []byte {
	t.Helper()
	dir := os.Getenv("MAREX_TEST_DATA")
	if dir == "" {
		t.Skip("MAREX_TEST_DATA is not set")
	}
	data, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func eachRecording(t *testing.T, check func(t *testing.T, stream []byte, want recording)) {
	var all map[string]recording
	if err := json.Unmarshal(sharedFile(t, "streams/expected.json"), &all); err != nil || len(all) == 0 {
		t.Fatalf("%d recordings: %v", len(all), err)
	}
	for name, want := range all {
		t.Run(name, func(t *testing.T) { check(t, sharedFile(t, "streams/"+name), want) })
	}
}

func dialectOf(api string) dialect {
	return map[string]dialect{"openai": chatAPI{}, "openai-responses": responsesAPI{}, "anthropic": messagesAPI{}}[api]
}

// pieces reads a few bytes at a time.
type pieces struct {
	io.Reader
	random *rand.Rand
}

func (p pieces) Read(to []byte) (int, error) {
	return p.Reader.Read(to[:min(len(to), 1+p.random.IntN(40))])
}

func TestRecordingsParseHoweverTheyAreSplit(t *testing.T) {
	eachRecording(t, func(t *testing.T, stream []byte, want recording) {
		unix := bytes.ReplaceAll(stream, []byte("\r\n"), []byte("\n"))
		for form, body := range map[string]io.Reader{
			"whole":    bytes.NewReader(stream),
			"bytewise": iotest.OneByteReader(bytes.NewReader(stream)),
			"random":   pieces{bytes.NewReader(stream), rand.New(rand.NewPCG(1, 2))},
			"CRLF":     iotest.OneByteReader(bytes.NewReader(bytes.ReplaceAll(unix, []byte("\n"), []byte("\r\n")))),
			"BOM, CR":  strings.NewReader("\ufeff" + strings.ReplaceAll(string(unix), "\n", "\r")),
		} {
			var text, reasoning string
			reply, err := read(body, dialectOf(want.API), &partialReply{observer: Observer{
				Text:      func(s string) { text += s },
				Reasoning: func(s string) { reasoning += s },
			}})
			if text != want.Text || reasoning != want.Reasoning {
				t.Errorf("%s: streamed %q and %q, want %q and %q", form, text, reasoning, want.Text, want.Reasoning)
			}
			switch {
			case want.Error != "":
				if err == nil || !strings.Contains(err.Error(), want.Error) || len(reply.Message.Calls) > 0 {
					t.Errorf("%s: error %v, want %q", form, err, want.Error)
				}
			case err != nil:
				t.Errorf("%s: %v", form, err)
			default:
				checkReply(t, reply, want)
			}
		}
	})
}

func checkReply(t *testing.T, got Reply, want recording) {
	t.Helper()
	var calls []ToolCall
	for _, call := range want.Calls {
		calls = append(calls, ToolCall{ID: call.ID, Name: call.Name, Args: call.Args})
	}
	if m := got.Message; m.Text() != want.Text || m.Reasoning() != want.Reasoning || !reflect.DeepEqual(m.Calls, calls) || got.Finish != want.Finish {
		t.Errorf("got %+v\nwant %+v", got, want)
	}
	if ending := got.Ending(); ending != Complete && (ending != Truncated || want.Finish != "length" && want.Finish != "max_tokens") {
		t.Errorf("it ends as %v after %q", ending, want.Finish)
	}
	// The expected counts are the endpoint's own, which leave these two out.
	if got.Usage.Input != want.Input+want.Cached {
		t.Errorf("%d tokens in, want %d and %d cached", got.Usage.Input, want.Input, want.Cached)
	}
	apart := slices.Contains(want.Quirks, "reasoning tokens not in completion_tokens")
	if apart && got.Usage.Output <= want.Output || !apart && got.Usage.Output != want.Output {
		t.Errorf("%d tokens out; the endpoint's count is %d", got.Usage.Output, want.Output)
	}
}

func TestRecordingsCutAnywhereGiveNoPartialReply(t *testing.T) {
	eachRecording(t, func(t *testing.T, stream []byte, want recording) {
		whole, _ := read(bytes.NewReader(stream), dialectOf(want.API), &partialReply{})
		for end := range stream {
			if stream[end] != '\n' && end%211 != 0 {
				continue
			}
			got, err := read(bytes.NewReader(stream[:end]), dialectOf(want.API), &partialReply{})
			if err == nil && want.Error == "" && !reflect.DeepEqual(got.Message, whole.Message) {
				t.Fatalf("cut at byte %d, it gives %+v", end, got.Message)
			}
		}
	})
}

func TestRecordedSignaturesGoBack(t *testing.T) {
	eachRecording(t, func(t *testing.T, stream []byte, want recording) {
		api := dialectOf(want.API)
		reply, err := read(bytes.NewReader(stream), api, &partialReply{})
		if err != nil {
			return
		}
		body, err := api.encode(Request{Messages: []Message{reply.Message}}, options{})
		if err != nil {
			t.Fatal(err)
		}
		reasoning, _ := marshal(want.Reasoning)
		needed := []string{strings.Trim(string(reasoning), `"`)}
		for _, member := range []string{`"signature":"`, `"data":"`} {
			for _, rest := range strings.Split(string(stream), member)[1:] {
				value, _, _ := strings.Cut(rest, `"`)
				needed = append(needed, value)
			}
		}
		for _, value := range needed {
			if !strings.Contains(string(body), value) {
				t.Errorf("%q is not in %s", value, body)
			}
		}
	})
}

func TestRecordedErrorsAreExplained(t *testing.T) {
	var bodies []struct {
		Status int
		Body   string
	}
	if err := json.Unmarshal(sharedFile(t, "streams/http-errors.json"), &bodies); err != nil || len(bodies) == 0 {
		t.Fatalf("%d bodies: %v", len(bodies), err)
	}
	for _, recorded := range bodies {
		var body struct {
			Message string
			Error   struct{ Message string }
			Detail  json.RawMessage
		}
		if err := json.Unmarshal([]byte(recorded.Body), &body); err != nil {
			t.Fatal(err)
		}
		var list []struct{ Msg string }
		want := cmp.Or(body.Message, body.Error.Message)
		if want == "" && json.Unmarshal(body.Detail, &want) != nil {
			if err := json.Unmarshal(body.Detail, &list); err != nil {
				t.Fatal(err)
			}
			want = list[0].Msg
		}
		got := refusal(&http.Response{StatusCode: recorded.Status, Body: io.NopCloser(strings.NewReader(recorded.Body))})
		text := got.Error()
		if want == "" || !strings.Contains(text, want) || !strings.Contains(text, http.StatusText(recorded.Status)) || strings.Contains(text, `{"`) || got.ContextFull {
			t.Errorf("%s\ngives %q", recorded.Body, text)
		}
	}
}

func TestRecordedResponses(t *testing.T) {
	for name, want := range map[string]struct {
		calls           int
		text, encrypted bool
	}{
		"reasoning-tool": {1, false, true}, "reasoning-text": {0, true, true}, "parallel-tools": {2, false, false},
		"text": {0, true, false}, "azure-tool": {1, false, false},
	} {
		stream := sharedFile(t, "responses/"+name+".sse")
		var text, reasoning string
		reply, err := read(iotest.OneByteReader(bytes.NewReader(stream)), responsesAPI{}, &partialReply{observer: Observer{
			Text:      func(s string) { text += s },
			Reasoning: func(s string) { reasoning += s },
		}})
		m := reply.Message
		if err != nil || reply.Ending() != Complete || len(m.Calls) != want.calls || (text != "") != want.text ||
			text != m.Text() || reasoning != m.Reasoning() || reply.Usage.Input == 0 || reply.Usage.Output == 0 {
			t.Fatalf("%s: got %+v, %v, after %q and %q", name, reply, err, reasoning, text)
		}
		body := encoded(t, responsesAPI{}, Request{Messages: []Message{stored(t, m)}})
		for line := range strings.Lines(string(stream)) {
			var event struct {
				Type string
				Item outputItem
			}
			if json.Unmarshal([]byte(strings.TrimPrefix(line, "data: ")), &event) != nil || event.Item.Encrypted == "" {
				continue
			}
			if done := event.Type == "response.output_item.done"; strings.Contains(body, event.Item.Encrypted) != done {
				t.Errorf("%s: after %s, the request is %s", name, event.Type, body)
			}
		}
		if strings.Contains(body, `"type":"reasoning"`) != want.encrypted || strings.Contains(body, `"id":`) != want.encrypted {
			t.Errorf("%s: the request is %s", name, body)
		}
		end := bytes.LastIndex(stream, []byte("event: response.completed"))
		if _, err := read(bytes.NewReader(stream[:end]), responsesAPI{}, &partialReply{}); !errors.Is(err, errCutShort) {
			t.Errorf("%s without its last event: %v", name, err)
		}
	}
}

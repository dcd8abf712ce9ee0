package model

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/selfcheck/scripted"
)

const testKey = "sk-test-0123456789"

var hello = Request{System: "sys", Messages: []Message{NewMessage(RoleUser, "hello")}}

var providers = []string{"openai", "openai-responses", "anthropic"}

func connect(t *testing.T, config Config, steps ...scripted.Step) (*Client, *scripted.Server) {
	t.Helper()
	server := scripted.Serve(t, steps...)
	config.BaseURL, config.Key = server.URL+"/", testKey
	return newClient(t, config), server
}

func newClient(t *testing.T, config Config) *Client {
	t.Helper()
	config.Model = cmp.Or(config.Model, "m")
	client, err := New(config)
	if err != nil {
		t.Fatal(err)
	}
	client.backoff = time.Millisecond
	return client
}

func TestEachAPI(t *testing.T) {
	for provider, want := range map[string]struct{ path, header string }{
		"openai":           {"/v1/chat/completions", "Authorization"},
		"openai-responses": {"/v1/responses", "Authorization"},
		"anthropic":        {"/v1/messages", "X-Api-Key"},
	} {
		step := scripted.Step{Text: "on it", Calls: []scripted.ToolUse{{Name: "A", Args: `{"é":1}`}}, Input: 9, Cached: 4}
		client, server := connect(t, Config{Provider: provider}, step)
		reply, err := client.Complete(t.Context(), hello, Observer{})
		if m := reply.Message; err != nil || m.Text() != "on it" || m.Calls[0].Args != `{"é":1}` || reply.Usage != (Usage{9, 10, 4, 0}) {
			t.Errorf("%s: got %+v, %v", provider, reply, err)
		}
		got := server.Last()
		if got.Path != want.path || !strings.HasSuffix(got.Header.Get(want.header), testKey) || got.Header.Get("User-Agent") != "marex" {
			t.Errorf("%s: sent %s %v", provider, got.Path, got.Header)
		}
	}
}

func TestBadConfigurations(t *testing.T) {
	for want, config := range map[string]Config{
		"MAREX_BASE_URL": {},
		"http or https":  {BaseURL: "localhost:11434", Model: "m"},
		"no model":       {BaseURL: "http://localhost"},
		"provider":       {BaseURL: "http://localhost", Model: "m", Provider: "other"},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", config, err)
		}
	}
}

func TestWhatIsRetried(t *testing.T) {
	const always = maxRetries + 1
	const overloaded = `{"type":"error","error":{"type":"overloaded_error","message":"Overloaded"}}`
	for name, c := range map[string]struct {
		step     scripted.Step
		requests int
	}{
		"429":                     {scripted.Step{Status: 429}, always},
		"500":                     {scripted.Step{Status: 500}, always},
		"529":                     {scripted.Step{Status: 529}, always},
		"overloaded":              {scripted.Step{Body: sse(messageStart, overloaded)}, always},
		"overloaded later":        {scripted.Step{Body: sse(messageStart, callStart, overloaded)}, always},
		"400":                     {scripted.Step{Status: 400}, 1},
		"401":                     {scripted.Step{Status: 401}, 1},
		"no credit":               {scripted.Step{Status: 429, Body: `{"error":{"code":"insufficient_quota"}}`}, 1},
		"come back later":         {scripted.Step{Status: 429, Header: http.Header{"Retry-After": {"301"}}}, 1},
		"context full":            {scripted.Step{Status: 500, Body: "the request exceeds the available context size"}, 1},
		"cut":                     {scripted.Step{Text: "so far", Cut: true}, always},
		"cut after a keep-alive":  {scripted.Step{Body: ": alive\n\n"}, always},
		"api_error":               {scripted.Step{Body: sse(`{"type":"error","error":{"type":"api_error"}}`)}, always},
		"server_error":            {scripted.Step{Body: sse(`{"error":{"code":"server_error"}}`)}, always},
		"502 inside":              {scripted.Step{Body: `{"error":{"code":502,"message":"upstream"}}`}, always},
		"400 inside":              {scripted.Step{Body: `{"error":{"code":400,"message":"try again with less"}}`}, 1},
		"tokens a minute":         {scripted.Step{Status: 429, Body: "Too many tokens, please wait"}, always},
		"a long wait in the body": {scripted.Step{Status: 429, Body: `{"details":[{"retryDelay":"3600s"}]}`}, 1},
		"empty":                   {scripted.Step{Status: 200}, 2},
	} {
		client, server := connect(t, Config{Provider: "anthropic"}, slices.Repeat([]scripted.Step{c.step}, always)...)
		client.backoff = time.Microsecond
		var waits []time.Duration
		_, err := client.Complete(t.Context(), hello, Observer{Retry: func(_ error, wait time.Duration) { waits = append(waits, wait) }})
		failure, ok := errors.AsType[*Error](err)
		if !ok || len(server.Requests()) != c.requests || len(waits) != c.requests-1 || !slices.IsSorted(waits[:min(len(waits), maxDoublings)]) {
			t.Fatalf("%s: %v after %d requests and waits of %v", name, err, len(server.Requests()), waits)
		}
		if failure.ContextFull != (name == "context full") {
			t.Errorf("%s: ContextFull is %v", name, failure.ContextFull)
		}
	}
}

func TestRetryAfterIsWaitedFor(t *testing.T) {
	client, _ := connect(t, Config{}, scripted.Step{Status: 429, Header: http.Header{"Retry-After": {"0.2"}}}, scripted.Say("hi"))
	began := time.Now()
	reply, err := client.Complete(t.Context(), hello, Observer{})
	if took := time.Since(began); err != nil || reply.Message.Text() != "hi" || took < 200*time.Millisecond {
		t.Errorf("got %+v, %v after %v", reply, err, took)
	}
	date := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for value, want := range map[string]time.Duration{date: time.Hour, "3600": time.Hour, "soon": 0, "-1": 0, "NaN": 0} {
		if got := retryAfter(http.Header{"Retry-After": {value}}).Round(10 * time.Minute); got != want {
			t.Errorf("Retry-After: %s gives %v", value, got)
		}
	}
}

func TestRedirectsStayOnTheHost(t *testing.T) {
	elsewhere := scripted.Serve(t)
	for _, status := range []int{301, 302, 303, 307, 308} {
		client, _ := connect(t, Config{}, scripted.Step{Status: status, Header: http.Header{"Location": {elsewhere.URL + "/chat/completions"}}})
		if _, err := client.Complete(t.Context(), hello, Observer{}); err == nil || !strings.Contains(err.Error(), "redirect to "+elsewhere.URL) {
			t.Errorf("%d: %v", status, err)
		}
	}
	if len(elsewhere.Requests()) > 0 {
		t.Error("the prompt went to another server")
	}
	client, server := connect(t, Config{}, scripted.Step{Status: 307, Header: http.Header{"Location": {"/v2/chat/completions"}}}, scripted.Say("hi"))
	if _, err := client.Complete(t.Context(), hello, Observer{}); err != nil || server.Last().Path != "/v2/chat/completions" {
		t.Errorf("on the same host: %v", err)
	}
}

func TestErrorsHoldNoKey(t *testing.T) {
	for _, step := range []scripted.Step{
		{Status: 401, Body: `{"error":{"message":"bad key ` + testKey + `"}}`},
		{Status: 400, Body: strings.Repeat("x", maxErrorText-10) + testKey + strings.Repeat("x", 1<<20)},
		{Body: sse(`{"error":"` + testKey + `"}`)},
		{Body: sse(testKey)},
	} {
		client, _ := connect(t, Config{}, step)
		_, err := client.Complete(t.Context(), hello, Observer{})
		if err == nil || strings.Contains(err.Error(), testKey[:8]) || len(err.Error()) > 2*maxErrorText {
			t.Errorf("got %v", err)
		}
	}
	server := scripted.Serve(t)
	client, err := New(Config{BaseURL: server.URL + "?token=" + testKey, Model: "m"})
	if err := errors.Join(err, server.Close()); err != nil {
		t.Fatal(err)
	}
	if _, err = client.Complete(t.Context(), hello, Observer{}); err == nil || strings.Contains(err.Error(), testKey) || !strings.Contains(err.Error(), "is running") {
		t.Errorf("with the server gone: %v", err)
	}
}

func TestErrorBodies(t *testing.T) {
	for body, want := range map[string]string{
		`{"error":"no such model"}`:                                                               "no such model",
		`{"errors":[{"message":"a"},{"message":"b"}]}`:                                            "a; b",
		`{"detail":[{"loc":["body",0],"msg":"missing"}]}`:                                         "body.0: missing",
		`{"message":{"detail":[{"msg":"missing"}]}}`:                                              "missing",
		`{"error":{"message":"upstream","metadata":{"raw":"{\"error\":{\"message\":\"why\"}}"}}}`: "upstream: why",
		"<html><title>Bad Gateway</title><body>…":                                                 "Bad Gateway",
		`{"code":7}`: `{"code":7}`,
	} {
		if got := explain([]byte(body)); got != want {
			t.Errorf("%s gives %q, want %q", body, got, want)
		}
	}
}

func TestRefusedOptionsAreDropped(t *testing.T) {
	client, server := connect(t, Config{MaxOutput: 50},
		scripted.Step{Status: 422, Body: `{"detail":[{"loc":["body","stream_options"],"msg":"Extra inputs are not permitted"}]}`},
		scripted.Step{Status: 400, Body: `{"error":{"message":"Use 'max_completion_tokens' instead."}}`},
		scripted.Step{Status: 400, Body: `{"error":"messages.1: text content blocks must be non-empty"}`},
		scripted.Say("hi"))
	request := Request{Messages: []Message{
		hello.Messages[0], {Role: RoleAssistant, Calls: []ToolCall{{ID: "a", Name: "A"}}}, {Role: RoleTool, CallID: "a", Parts: []Part{TextPart("done")}},
	}}
	_, err := client.Complete(t.Context(), request, Observer{})
	if body := server.Last().Body; err != nil || !strings.Contains(body, `"content":null`) ||
		!strings.HasSuffix(body, `"stream":true,"max_completion_tokens":50}`) {
		t.Errorf("%v, with %s", err, body)
	}
}

func TestKeepAlivesAreSilence(t *testing.T) {
	for _, c := range []struct{ provider, alive string }{
		{"openai", ""},
		{"openai", " "},
		{"openai", ": alive\n\n"},
		{"openai", sse(chunk(`{"content":""}`))},
		{"anthropic", sse(`{"type":"ping"}`)},
		{"openai-responses", sse(`{"type":"response.in_progress"}`)},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			for r.Context().Err() == nil {
				_, _ = io.WriteString(w, c.alive)
				_ = http.NewResponseController(w).Flush()
				time.Sleep(time.Millisecond)
			}
		}))
		client := newClient(t, Config{Provider: c.provider, BaseURL: server.URL, Idle: 50 * time.Millisecond})
		if _, err := client.Complete(t.Context(), hello, Observer{}); err == nil || !strings.Contains(err.Error(), "sent nothing for 50ms") {
			t.Errorf("%q: got %v", c.alive, err)
		}
		server.Close()
	}
}

func TestWaitsInBodies(t *testing.T) {
	for body, want := range map[string]time.Duration{
		`{"details":[{"retryDelay": "34s"}]}`:        34 * time.Second,
		`{"raw":"{\"retryDelay\":\"1.5s\"}"}`:        1500 * time.Millisecond,
		"Please try again in 1m3s. Visit":            63 * time.Second,
		"Please try again in 20ms.":                  20 * time.Millisecond,
		"Please retry after 2 minutes.":              2 * time.Minute,
		`{"retry_after":7}`:                          7 * time.Second,
		"Try again in a while, or retry after -1 s.": 0,
	} {
		if got := waitIn(body); got != want {
			t.Errorf("%s gives %v", body, got)
		}
	}
}

func TestOverflows(t *testing.T) {
	for _, c := range []struct {
		status, limit int
		body          string
	}{
		{429, 30000, "Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 45000."},
		{400, 128000, "This model's maximum context length is 128,000 tokens. However, you sent more."},
		{400, 200000, `prompt is too long: 210000 tokens \u003e 200000 maximum`},
		{400, 4096, `{"error":{"type":"exceed_context_size_error","n_prompt_tokens":9000,"n_ctx":4096}}`},
		{400, 1048576, "The input token count (2000000) exceeds the maximum number of tokens allowed (1048576)."},
		{400, 0, "prompt token count of 9000 exceeds the limit"},
		{413, 0, ""},
	} {
		var got Error
		if got.classify(c.status, c.body); !got.ContextFull || got.ContextTokens != c.limit || got.transience != permanent {
			t.Errorf("%s gives %#v", c.body, got)
		}
	}
}

func TestCancelling(t *testing.T) {
	for _, step := range []scripted.Step{{Text: "so far", Hang: true}, {Status: 429, Header: http.Header{"Retry-After": {"100"}}}} {
		client, _ := connect(t, Config{}, step)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := client.Complete(ctx, hello, Observer{Text: func(string) { cancel() }, Retry: func(error, time.Duration) { cancel() }})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

package model

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
)

func refuse(message string) scripted.Step {
	body, _ := json.Marshal(map[string]string{"error": message})
	return scripted.Step{Status: 400, Body: string(body)}
}

func complete(t *testing.T, client *Client, request Request) (reply Reply, notices []string) {
	t.Helper()
	reply, err := client.Complete(t.Context(), request, Observer{Notice: func(text string) { notices = append(notices, text) }})
	if err != nil {
		t.Fatal(err)
	}
	return reply, notices
}

func TestRequestsAdaptToRefusals(t *testing.T) {
	claude := Config{Provider: "anthropic", Model: "claude-3-20240229"}
	for name, c := range map[string]struct {
		config      Config
		refusals    []string
		has, lacks  string
		wantNotices int
	}{
		"chat effort":      {Config{Effort: "high"}, nil, `"reasoning_effort":"high"`, "thinking", 0},
		"Responses effort": {Config{Provider: "openai-responses", Effort: "high"}, nil, `"reasoning":{"effort":"high","summary":"auto"}`, "thinking", 0},
		"messages effort":  {Config{Provider: "anthropic", Effort: "max"}, nil, `"thinking":{"type":"adaptive","display":"summarized"},"output_config":{"effort":"max"}`, "budget", 0},
		"no thinking":      {Config{Provider: "anthropic", Model: "claude", Effort: "none"}, nil, `"thinking":{"type":"disabled"}`, "effort", 0},
		"Claude thinks":    {claude, nil, `"max_tokens":64000,"stream":true,"thinking":{"type":"adaptive"`, "effort", 0},
		"older Claude":     {claude, []string{"adaptive thinking is not supported on this model"}, `"thinking":{"type":"enabled","budget_tokens":8192}`, "adaptive", 0},
		"oldest Claude":    {claude, []string{"does not support thinking", "does not support thinking"}, "", "thinking", 1},
		"effort refused":   {Config{Effort: "high"}, []string{"Unrecognized request argument supplied: reasoning_effort"}, "", "effort", 1},
		"summary refused":  {Config{Provider: "openai-responses", Effort: "low"}, []string{"You must be verified to generate reasoning summaries."}, `"effort":"low"`, "summary", 0},
		"include refused":  {Config{Provider: "openai-responses"}, []string{"Encrypted content is not supported with this model."}, "", "include", 0},
		"marks refused":    {Config{Model: "claude"}, []string{"cache_control: extra inputs are not permitted"}, "", "cache_control", 0},
		"sent to Responses": {
			Config{Effort: "high"},
			[]string{"Function tools with reasoning_effort are not supported in /v1/chat/completions. Please use /v1/responses instead."},
			`"reasoning":{"effort":"high"`, "messages", 0,
		},
		"a lower cap":     {claude, []string{"max_tokens: 64000 > 4096, which is the maximum allowed number of output tokens for claude-3-20240229"}, `"max_tokens":4096,`, "64000", 1},
		"a range of caps": {Config{MaxOutput: 9000}, []string{"maxOutputTokens is 9000, but the range is from 1 (inclusive) to 8193 (exclusive)"}, `"max_tokens":8192`, "9000", 1},
		"extra members": {
			Config{Provider: "openai-responses", Effort: "low", ExtraBody: object{"reasoning": []byte(`{"summary":"concise"}`), "include": []byte("null")}},
			nil,
			`"reasoning":{"effort":"low","summary":"concise"}`, "include", 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t, c.config)
			for _, message := range c.refusals {
				server.Add(refuse(message))
			}
			server.Add(scripted.Say("a"), scripted.Say("b"))
			_, notices := complete(t, client, hello)
			complete(t, client, hello) // What was learnt holds for the next request.
			if body := server.Last().Body; !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) || len(notices) != c.wantNotices {
				t.Errorf("sent %s, with the notices %q", body, notices)
			}
		})
	}
}

func TestAGenerousCapGivesWayToThePrompt(t *testing.T) {
	client, server := connect(t, Config{Provider: "anthropic"},
		refuse("input length and `max_tokens` exceed context limit: 150000 + 64000 > 200000"), scripted.Say("a"), scripted.Say("b"))
	complete(t, client, hello)
	complete(t, client, hello)
	if sent := server.Requests(); !strings.Contains(sent[1].Body, `"max_tokens":16000`) || !strings.Contains(sent[2].Body, `"max_tokens":64000`) {
		t.Errorf("sent %s, then %s", sent[1].Body, sent[2].Body)
	}
}

func TestARefusalThatNothingCuresEnds(t *testing.T) {
	everything := refuse("use /v1/responses: image signature thinking block effort summary max_tokens 300 stream_options cache_control call id content empty")
	for _, provider := range providers {
		client, _ := connect(t, Config{Provider: provider, Effort: "high", MaxOutput: 5000}, slices.Repeat([]scripted.Step{everything}, 20)...)
		if _, err := client.Complete(t.Context(), hello, Observer{}); err == nil || !strings.Contains(err.Error(), "image signature") {
			t.Errorf("%s: %v", provider, err)
		}
	}
}

// answered returns hello carried on with the reply and a result for each of its calls.
func answered(reply Reply, result ...Part) Request {
	request := Request{System: hello.System, Messages: []Message{hello.Messages[0], reply.Message}}
	for _, call := range reply.Message.Calls {
		request.Messages = append(request.Messages, Message{Role: RoleTool, CallID: call.ID, Parts: append([]Part{TextPart("done")}, result...)})
	}
	return request
}

var thoughtfulCalls = scripted.Step{Thought: "hm", Calls: []scripted.ToolUse{{ID: "toolu_01-long", Name: "A", Args: "{}"}, {Name: "A", Args: "{}"}}}

func TestAnotherEndpointGetsNeitherReasoningNorIDs(t *testing.T) {
	for _, provider := range providers {
		client, own := connect(t, Config{Provider: provider}, thoughtfulCalls, scripted.Say("ok"))
		reply, _ := complete(t, client, hello)
		complete(t, client, answered(reply))
		if m := own.Last().Messages[1]; len(m.Signatures) != 1 || m.Calls[0].ID != "toolu_01-long" {
			t.Errorf("%s: its own endpoint gets %+v", provider, m)
		}
		namesake, other := connect(t, Config{Provider: provider}, scripted.Say("ok"))
		complete(t, namesake, answered(reply))
		if got := other.Last(); strings.Contains(got.Body, "hm") || !regexp.MustCompile(`^[a-z0-9]{9}$`).MatchString(got.Messages[1].Calls[0].ID) {
			t.Errorf("%s: another gets %s", provider, got.Body)
		}
	}
}

func TestRefusedReasoningIsDroppedForGood(t *testing.T) {
	for provider, message := range map[string]string{
		"anthropic": "messages.1.content.0: Invalid `signature` in `thinking` block", "openai": "Corrupted thought signature.",
		"openai-responses": "The encrypted content for item rs_1 could not be verified.",
	} {
		client, server := connect(t, Config{Provider: provider, Effort: "high"}, thoughtfulCalls, refuse(message), scripted.Say("a"), scripted.Say("b"))
		reply, _ := complete(t, client, hello)
		complete(t, client, answered(reply))
		complete(t, client, answered(reply))
		if got := server.Last(); got.Messages[1].Signatures != nil || !strings.Contains(got.Body, `"high"`) {
			t.Errorf("%s: %s", provider, got.Body)
		}
	}
}

func TestImages(t *testing.T) {
	picture := ImagePart(Image{"image/png", []byte("PNG")})
	for _, provider := range providers {
		client, server := connect(t, Config{Provider: provider}, thoughtfulCalls, scripted.Say("a"), refuse("image input is not supported"), scripted.Say("b"))
		reply, _ := complete(t, client, hello)
		request := answered(reply, picture)
		request.Messages[0] = stored(t, Message{Role: RoleUser, Parts: []Part{TextPart("look"), picture}})
		complete(t, client, request)
		images := 0
		for _, m := range server.Last().Messages {
			images += m.Images
		}
		if body := server.Last().Body; images != 3 || strings.Count(body, `UE5H"`) != 3 {
			t.Errorf("%s: %s", provider, body)
		}
		_, notices := complete(t, client, request)
		if body := server.Last().Body; strings.Count(body, imageLeftOut) != 3 || strings.Contains(body, "UE5H") || len(notices) != 1 {
			t.Errorf("%s, once refused: %s, with %q", provider, body, notices)
		}
	}
}

func TestAForcedCallIsForcedOnce(t *testing.T) {
	client, server := connect(t, Config{ExtraBody: object{"tool_choice": []byte(`"required"`)}}, thoughtfulCalls, scripted.Say("ok"))
	tools := []Tool{{Name: "A", Schema: []byte("{}")}}
	reply, _ := complete(t, client, Request{Messages: hello.Messages, Tools: tools})
	complete(t, client, Request{Messages: answered(reply).Messages, Tools: tools})
	if sent := server.Requests(); !strings.Contains(sent[0].Body, `"tool_choice":"required"`) || strings.Contains(sent[1].Body, "tool_choice") {
		t.Errorf("sent %s, then %s", sent[0].Body, sent[1].Body)
	}
}

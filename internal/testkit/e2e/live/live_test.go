package live

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"marex/internal/agent"
	"marex/internal/config"
	"marex/internal/model"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func TestARealModel(t *testing.T) {
	if *programs == "" {
		t.Skip("this test needs a model: run make test-live")
	}
	llama := startLlama(t)
	gateway := startLiteLLM(t, llama)
	llama.await(t, "/health")
	// The system prompt names the workspace, so with one workspace the server reads it only once.
	s := e2e.NewAt(t, testhost.Place{User: testhost.Ordinary(), Host: testhost.Native()})
	s.Write("note.txt", note+"\n")

	for _, provider := range config.Providers {
		t.Run("llama.cpp/"+provider, func(t *testing.T) {
			configure(s, provider, llama, "")
			turnWithACall(t, s)
		})
	}
	t.Run("llama.cpp/context", func(t *testing.T) {
		client, err := model.New(model.Config{BaseURL: llama.url + "/v1", Model: modelName})
		if err != nil {
			t.Fatal(err)
		}
		if got := client.ContextTokens(t.Context()); got != contextTokens {
			t.Errorf("the server's context is taken to be %d tokens", got)
		}
		configure(s, "openai", llama, "")
		if result := s.Feed(strings.Repeat("word ", 2*contextTokens), "-p", "-"); !strings.Contains(result.Stderr, "cannot be made to fit") {
			t.Errorf("a prompt of twice that: %v", result)
		}
	})

	gateway.await(t, "/health/liveliness")
	for _, provider := range config.Providers {
		t.Run("LiteLLM/"+provider, func(t *testing.T) {
			configure(s, provider, gateway, fmt.Sprintf(`, "apiKeyCommand": ["echo", %q], "headers": {"X-Team": "blue"}, "extraBody": {"temperature": 0}`, gatewayKey))
			turnWithACall(t, s)
		})
	}
}

func configure(s *e2e.Scratch, provider string, endpoint *server, more string) {
	s.Config(fmt.Sprintf(`{"permissionLevel": "auto", "provider": %q, "baseUrl": "%s/v1", "model": %q, "maxSteps": 3, "maxOutputTokens": 200%s}`,
		provider, endpoint.url, modelName, more))
}

// note is in no prompt, so the model can repeat it only by reading the file.
const note = "the blue whale sings"

func turnWithACall(t *testing.T, s *e2e.Scratch) {
	result := s.Run("-p", "Run: cat note.txt", "--json")
	var output string
	var summary agent.Summary
	for line := range strings.Lines(result.Stdout) {
		var event agent.Event
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		switch event.Kind {
		case agent.ToolEnd:
			output += event.Result.Output
		case agent.Notice, agent.Retry:
			t.Errorf("%s: %s", event.Kind, event.Text)
		case agent.TurnEnd:
			summary = *event.Summary
		}
	}
	if summary.Outcome != agent.Done || summary.Calls != 1 || !strings.Contains(output, note) || !strings.Contains(summary.Answer, note) || summary.Usage.Output == 0 {
		t.Fatal(result)
	}
	t.Logf("the model answered %q, with %+v", summary.Answer, summary.Usage)
}

package model

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"
)

const (
	listTimeout = 10 * time.Second
	maxList     = 32 << 20
)

// Info describes a model that an endpoint offers.
type Info struct {
	Name string
	// ContextTokens is 0 if the endpoint does not say.
	ContextTokens int
}

// listedModel has each name under which servers give the size of the context.
type listedModel struct {
	ID               string
	ContextLength    float64 `json:"context_length"`     // OpenRouter, Together
	ContextWindow    float64 `json:"context_window"`     // Groq
	MaxContextLength float64 `json:"max_context_length"` // Mistral
	MaxInputTokens   float64 `json:"max_input_tokens"`   // Anthropic, LiteLLM
	MaxModelLen      float64 `json:"max_model_len"`      // vLLM
	Meta             struct {
		Context float64 `json:"n_ctx"` // llama.cpp
	}
}

// Models lists what the endpoint offers, by name. It does not retry.
func (c *Client) Models(ctx context.Context) ([]Info, error) {
	path := "/models"
	if c.endpoint.api == (messagesAPI{}) {
		path += "?limit=1000" // It gives 20 unasked.
	}
	var models []Info
	failure := c.endpoint.exchange(ctx, outgoing{method: http.MethodGet, path: path, idle: listTimeout}, func(response *http.Response, _ func()) error {
		body, err := io.ReadAll(io.LimitReader(response.Body, maxList))
		if models = parseModels(body); err == nil && len(models) == 0 {
			err = errors.New("the endpoint lists no models")
		}
		return err
	})
	if failure != nil {
		c.endpoint.hide(failure)
		return nil, cmp.Or[error](ctx.Err(), failure)
	}
	return models, nil
}

func parseModels(body []byte) []Info {
	var list struct{ Data []listedModel }
	// The list is the whole body, or its data. A member of another type is skipped.
	_, _ = json.Unmarshal(body, &list), json.Unmarshal(body, &list.Data)
	var models []Info
	for _, m := range list.Data {
		if m.ID != "" {
			size := cmp.Or(m.Meta.Context, m.MaxModelLen, m.MaxInputTokens, m.ContextLength, m.ContextWindow, m.MaxContextLength)
			models = append(models, Info{m.ID, tokens(size)})
		}
	}
	slices.SortStableFunc(models, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return slices.CompactFunc(models, func(a, b Info) bool { return a.Name == b.Name })
}

// ContextTokens asks the endpoint for the size of the model's context, and returns 0 if it does not tell.
func (c *Client) ContextTokens(ctx context.Context) int {
	models, _ := c.Models(ctx) // Many endpoints have no list.
	if i := slices.IndexFunc(models, func(m Info) bool { return m.Name == c.config.Model }); i >= 0 {
		return models[i].ContextTokens
	}
	if len(models) == 1 { // A server with one model answers to any name.
		return models[0].ContextTokens
	}
	return 0
}

// Try asks the model for one word, to show that the endpoint, the key and the model's name all work. It does not retry.
func (c *Client) Try(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	answered := errors.New("the model has begun to answer")
	enough := func(string) { stop(answered) }
	request := Request{System: "Answer in one word.", Messages: []Message{NewMessage(RoleUser, "Say OK.")}}
	_, err := c.Complete(ctx, request, Observer{Text: enough, Reasoning: enough, Retry: func(cause error, _ time.Duration) { stop(cause) }})
	if err = cmp.Or(context.Cause(ctx), err); errors.Is(err, answered) {
		return nil
	}
	return err
}

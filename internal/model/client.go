package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const defaultIdle = 5 * time.Minute

// ErrNoEndpoint is the error of [New] when no endpoint is set. There is no default.
var ErrNoEndpoint = errors.New("no model endpoint is set: start marex and use /config, or set baseUrl and model " +
	"with `marex config` or as MAREX_BASE_URL and MAREX_MODEL (for Ollama, baseUrl is http://localhost:11434/v1)")

// Config names an endpoint.
type Config struct {
	// Provider is "openai" (the default), "openai-responses" or "anthropic".
	Provider string
	// BaseURL ends before /chat/completions, /responses or /messages.
	BaseURL string
	Model   string
	// Effort is how hard the model should think, from "none" to "max"; "" leaves that to the endpoint.
	Effort string
	// MaxOutput caps the tokens of a reply. When it is 0, only the Anthropic API, which demands a cap, gets one.
	MaxOutput int
	// Idle is how long a reply may make no progress; 0 means five minutes.
	Idle time.Duration

	// Key may be empty, for a local server.
	Key string
	// FetchKey, if set, replaces Key. It is called before the first request, and again when the key is refused.
	FetchKey func(context.Context) (string, error)
	// KeyHeader names the header that carries the key; "" chooses by the API and the host.
	KeyHeader string
	// Headers are added to each request, and replace marex's own.
	Headers map[string]string
	// ExtraBody is merged into each request for a reply.
	ExtraBody map[string]json.RawMessage
	// CertificateFile and CertificateKeyFile hold a TLS client certificate and its key, as PEM.
	CertificateFile, CertificateKeyFile string
	// Secrets are kept out of errors, as the key is.
	Secrets []string
}

// Observer follows a request. Any of its functions may be nil.
type Observer struct {
	// Text and Reasoning get the reply piece by piece.
	Text, Reasoning func(string)
	// Retry is told why the request will be sent again, and when. The pieces given out so far are void.
	Retry func(cause error, wait time.Duration)
	// Notice is told of what the request has to do without, because the endpoint refuses it.
	Notice func(string)
	// Spent is told of each reply as it ends, whole or not. The usage is zero if the endpoint reported none.
	Spent func(Usage)
}

// dialect is what differs between the APIs.
type dialect interface {
	// path follows the base URL.
	path() string
	encode(Request, options) ([]byte, error)
	decoder(*partialReply) decoder
}

var dialects = [...]dialect{chatAPI{}, responsesAPI{}, messagesAPI{}}

// Client sends requests to one endpoint. It is safe for concurrent use.
type Client struct {
	config   Config
	endpoint *endpoint
	// backoff is the wait before the first retry.
	backoff time.Duration

	mu      sync.Mutex
	options options
}

// New checks the configuration. It makes no connection.
func New(config Config) (*Client, error) {
	if config.BaseURL == "" {
		return nil, ErrNoEndpoint
	}
	base, err := url.Parse(config.BaseURL)
	if err != nil || base.Host == "" || base.Scheme != "http" && base.Scheme != "https" {
		return nil, errors.New("baseUrl must be an http or https URL, such as http://localhost:11434/v1")
	}
	if config.Model == "" {
		return nil, errors.New("no model is set: set model with `marex config`, with --model or as MAREX_MODEL")
	}
	api, err := chooseDialect(config.Provider, base)
	if err != nil {
		return nil, err
	}
	config.Idle = cmp.Or(config.Idle, defaultIdle)
	endpoint, err := newEndpoint(config, base, api)
	if err != nil {
		return nil, err
	}
	return &Client{config: config, endpoint: endpoint, backoff: firstBackoff, options: newOptions(config, api)}, nil
}

func chooseDialect(provider string, base *url.URL) (dialect, error) {
	switch provider {
	case "", "openai":
		// OpenAI's own models take tools together with reasoning only in the Responses API.
		own := strings.EqualFold(base.Hostname(), "api.openai.com") && !strings.HasSuffix(base.Path, chatAPI{}.path())
		if own || strings.HasSuffix(base.Path, responsesAPI{}.path()) {
			return responsesAPI{}, nil
		}
		return chatAPI{}, nil
	case "openai-responses":
		return responsesAPI{}, nil
	case "anthropic":
		return messagesAPI{}, nil
	}
	return nil, fmt.Errorf("provider is %q, but must be openai, openai-responses or anthropic", provider)
}

// Name returns the model's name.
func (c *Client) Name() string { return c.config.Model }

// WithModel returns a client for another model at the same endpoint.
func (c *Client) WithModel(name string) *Client {
	config := c.config
	config.Model = name
	return &Client{config: config, endpoint: c.endpoint, backoff: c.backoff, options: newOptions(config, c.endpoint.api)}
}

// FetchKey calls [Config.FetchKey], unless that has been done. A request would do it too, but the key is best known, and so redacted, from the start.
func (c *Client) FetchKey(ctx context.Context) error {
	_, err := c.endpoint.currentKey(ctx, "")
	return err
}

// Complete returns the model's next message, retrying while a failure looks transient.
// A reply that did not arrive whole is an error. When ctx ends, the error is that of ctx; otherwise it is an [*Error].
func (c *Client) Complete(ctx context.Context, request Request, observer Observer) (Reply, error) {
	c.mu.Lock()
	options := c.options
	c.mu.Unlock()
	retries := retries{backoff: c.backoff}
	for {
		reply, failure := c.attempt(ctx, request, options, observer)
		if failure == nil {
			return reply, nil
		}
		if ctx.Err() != nil {
			return Reply{}, ctx.Err()
		}
		c.endpoint.hide(failure)
		if notice, ok := options.adapt(failure, request); ok {
			if !failure.ContextFull { // That one is about this request alone.
				c.mu.Lock()
				c.options = options
				c.mu.Unlock()
			}
			if notice != "" && observer.Notice != nil {
				observer.Notice(notice)
			}
			continue
		}
		wait, ok := retries.next(failure)
		if !ok {
			return Reply{}, failure
		}
		if observer.Retry != nil {
			observer.Retry(failure, wait)
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return Reply{}, ctx.Err()
		}
	}
}

// attempt sends the request once, and reads the reply.
func (c *Client) attempt(ctx context.Context, request Request, o options, observer Observer) (Reply, *Error) {
	origin := c.endpoint.base.Host + c.endpoint.base.Path + o.api.path() + " " + o.model
	request, prefix := o.prepare(request, origin)
	body, err := o.api.encode(request, o)
	if err == nil {
		body, err = withExtra(body, c.config.ExtraBody, request)
	}
	if err != nil {
		return Reply{}, &Error{Message: "encode the request: " + err.Error()}
	}
	d := &partialReply{observer: observer}
	var reply Reply
	failure := c.endpoint.exchange(ctx, outgoing{http.MethodPost, o.api.path(), body, c.config.Idle}, func(response *http.Response, progress func()) (err error) {
		d.progress = progress
		reply, err = read(response.Body, o.api, d)
		return err
	})
	if observer.Spent != nil && (failure == nil || d.size > 0 || d.usage != Usage{}) {
		observer.Spent(d.usage)
	}
	reply.Message.Origin, reply.Message.Prefix = origin, prefix
	return reply, failure
}

// withExtra merges the user's members into a request's body.
func withExtra(body []byte, extra object, request Request) ([]byte, error) {
	if len(extra) == 0 {
		return body, nil
	}
	var members object
	if err := json.Unmarshal(body, &members); err != nil {
		return nil, err
	}
	members.merge(extra)
	// A choice that forces a call holds for the first reply to a prompt, or no turn could ever end.
	choice, answered := extra["tool_choice"], len(request.Messages) > 0 && request.Messages[len(request.Messages)-1].Role == RoleTool
	if answered && !mentions(string(choice), `"auto"`, `"none"`) || len(request.Tools) == 0 {
		delete(members, "tool_choice")
	}
	return marshal(members)
}

// marshal is json.Marshal without the escaping of <, > and &, which source code is full of.
func marshal(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(data.Bytes()), err
}

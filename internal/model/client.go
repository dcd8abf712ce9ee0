package model

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	defaultIdle      = 5 * time.Minute
	defaultMaxOutput = 16384
	maxRedirects     = 3
)

// ErrNoEndpoint is the error of [New] when no endpoint is set. There is no default.
var ErrNoEndpoint = errors.New("no model endpoint is set: start marex and use /config, or set baseUrl and model " +
	"with `marex config` or as MAREX_BASE_URL and MAREX_MODEL (for Ollama, baseUrl is http://localhost:11434/v1)")

// Config names an endpoint.
type Config struct {
	// Provider is "openai" (the default) or "anthropic".
	Provider string
	// BaseURL ends before /chat/completions or /messages.
	BaseURL string
	Model   string
	// Key may be empty, for a local server.
	Key string
	// MaxOutput caps the tokens of a reply. When it is 0, only the Anthropic API, which demands a cap, gets one.
	MaxOutput int
	// Idle is how long the endpoint may stay silent; 0 means five minutes.
	Idle time.Duration
}

// Observer follows a request. Any of its functions may be nil.
type Observer struct {
	// Text and Reasoning get the reply piece by piece.
	Text, Reasoning func(string)
	// Retry is told why the request will be sent again, and when. No piece has been given out by then.
	Retry func(cause error, wait time.Duration)
}

// dialect is what differs between the two APIs.
type dialect interface {
	// path follows the base URL.
	path() string
	authorize(header http.Header, key string)
	encode(Request) ([]byte, error)
	// adapt reports whether it has changed the encoding so as to avoid this refusal.
	adapt(*Error) bool
	decoder(*draft) decoder
}

// Client sends requests to one endpoint, one at a time.
type Client struct {
	config  Config
	url     *url.URL
	dialect dialect
	http    *http.Client
	// backoff is the wait before the first retry.
	backoff time.Duration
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
		return nil, errors.New("no model is set: set model with `marex config`, or as MAREX_MODEL")
	}
	config.Idle = cmp.Or(config.Idle, defaultIdle)
	c := &Client{config: config, http: &http.Client{CheckRedirect: stayOnHost}, backoff: firstBackoff}
	switch config.Provider {
	case "", "openai":
		c.dialect = newOpenAI(config, base.Hostname())
	case "anthropic":
		c.dialect = anthropic{model: config.Model, maxOutput: cmp.Or(config.MaxOutput, defaultMaxOutput)}
	default:
		return nil, fmt.Errorf("provider is %q, but must be openai or anthropic", config.Provider)
	}
	c.url = base
	if !strings.HasSuffix(base.Path, c.dialect.path()) {
		c.url = base.JoinPath(c.dialect.path())
	}
	return c, nil
}

// Name returns the model's name.
func (c *Client) Name() string { return c.config.Model }

// stayOnHost follows only a redirect that repeats the request on the same scheme, host and port.
// Any other comes back as the response, so neither the prompt nor the key goes elsewhere.
func stayOnHost(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	if next.Method != http.MethodPost || next.URL.Scheme != first.Scheme || next.URL.Host != first.Host || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// Complete returns the model's next message, retrying while a failure looks transient.
// A reply that did not arrive whole is an error. When ctx ends, the error is that of ctx; otherwise it is an [*Error].
func (c *Client) Complete(ctx context.Context, request Request, observer Observer) (Reply, error) {
	for retries := 0; ; {
		reply, failure := c.attempt(ctx, request, observer)
		if failure == nil {
			return reply, nil
		}
		if ctx.Err() != nil {
			return Reply{}, ctx.Err()
		}
		if c.dialect.adapt(failure) {
			continue
		}
		failure.hide(c.config.Key)
		wait, ok := c.nextTry(failure, retries)
		if !ok {
			return Reply{}, failure
		}
		retries++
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

func (c *Client) attempt(ctx context.Context, request Request, observer Observer) (Reply, *Error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silent := &Error{Message: fmt.Sprintf("the endpoint sent nothing for %v", c.config.Idle)}
	watchdog := time.AfterFunc(c.config.Idle, func() { cancel(silent) })
	defer watchdog.Stop()

	reply, err := c.exchange(ctx, request, observer, func() { watchdog.Reset(c.config.Idle) })
	if err == nil {
		return reply, nil
	}
	if failure, ok := errors.AsType[*Error](cmp.Or(context.Cause(ctx), err)); ok {
		return Reply{}, failure
	}
	return Reply{}, &Error{Message: err.Error()}
}

// exchange sends the request and reads the reply, calling alive whenever bytes arrive.
func (c *Client) exchange(ctx context.Context, request Request, observer Observer, alive func()) (Reply, error) {
	body, err := c.dialect.encode(request)
	if err != nil {
		return Reply{}, fmt.Errorf("encode the request: %w", err)
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url.String(), bytes.NewReader(body))
	if err != nil {
		return Reply{}, err
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("User-Agent", "marex")
	c.dialect.authorize(post.Header, c.config.Key)
	response, err := c.http.Do(post)
	if err != nil {
		return Reply{}, unreachable(c.url.Host, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return Reply{}, refusal(response)
	}
	return read(watched{response.Body, alive}, c.dialect, observer)
}

// watched reports each read.
type watched struct {
	io.Reader
	alive func()
}

func (w watched) Read(p []byte) (int, error) {
	defer w.alive()
	return w.Reader.Read(p)
}

// marshal is json.Marshal without the escaping of <, > and &, which source code is full of.
func marshal(value any) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(data.Bytes()), err
}

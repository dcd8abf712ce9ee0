package model

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const maxRedirects = 3

// endpoint is the HTTP side of a client: where requests go, and with which credentials.
type endpoint struct {
	base      *url.URL
	api       dialect
	http      *http.Client
	keyHeader string
	headers   map[string]string
	fetchKey  func(context.Context) (string, error)
	// hasReplied and wantsCertificate are what is known of the server, and explain a connection that fails.
	hasReplied, wantsCertificate atomic.Bool

	// mu guards the rest. It is held while a key is fetched, so that requests which run together fetch one.
	mu      sync.Mutex
	key     string
	secrets []string
}

func newEndpoint(config Config, base *url.URL, api dialect) (*endpoint, error) {
	base.Path = strings.TrimRight(base.Path, "/")
	for _, known := range dialects {
		base.Path = strings.TrimSuffix(base.Path, known.path())
	}
	e := &endpoint{
		base: base, api: api,
		keyHeader: config.KeyHeader, headers: config.Headers, fetchKey: config.FetchKey,
		key: config.Key, secrets: append([]string{config.Key}, config.Secrets...),
	}
	var certificate tls.Certificate
	if config.CertificateFile != "" {
		var err error
		if certificate, err = tls.LoadX509KeyPair(config.CertificateFile, config.CertificateKeyFile); err != nil {
			return nil, fmt.Errorf("load the client certificate %s: %w (clientCertificate and clientKey must name PEM files, with no passphrase)", config.CertificateFile, err)
		}
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		e.wantsCertificate.Store(true)
		return &certificate, nil
	}}
	e.http = &http.Client{Transport: transport, CheckRedirect: stayOnHost}
	return e, nil
}

// stayOnHost follows only a redirect that repeats the request on the same scheme, host and port.
// Any other comes back as the response, so neither the prompt nor the key goes elsewhere.
func stayOnHost(next *http.Request, via []*http.Request) error {
	first := via[0]
	if next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host || len(via) > maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// outgoing is an HTTP request to a path below the base URL.
type outgoing struct {
	method, path string
	body         []byte
	// idle is how long the response may make no progress.
	idle time.Duration
}

// receiver reads a successful response. It calls progress for whatever is more than a keep-alive.
type receiver func(response *http.Response, progress func()) error

// exchange makes a request, and once more with a new key if a fetched one is refused.
func (e *endpoint) exchange(ctx context.Context, out outgoing, receive receiver) *Error {
	refused := ""
	for {
		key, err := e.currentKey(ctx, refused)
		if err != nil {
			return &Error{Message: err.Error()}
		}
		failure := e.send(ctx, out, key, receive)
		if failure == nil || e.fetchKey == nil || refused != "" || key == "" || !failure.refusesKey() {
			return failure
		}
		refused = key
	}
}

func (e *endpoint) currentKey(ctx context.Context, refused string) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.fetchKey != nil && (e.key == "" || e.key == refused) {
		key, err := e.fetchKey(ctx)
		if err != nil {
			return "", err
		}
		e.key, e.secrets = key, append(e.secrets, key)
	}
	return e.key, nil
}

func (e *endpoint) send(ctx context.Context, out outgoing, key string, receive receiver) *Error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(out.idle, func() { cancel(silence(out.idle)) })
	defer watchdog.Stop()

	err := e.roundTrip(ctx, out, key, func(response *http.Response) error {
		return receive(response, func() { watchdog.Reset(out.idle) })
	})
	if err == nil {
		return nil
	}
	if failure, ok := errors.AsType[*Error](cmp.Or(context.Cause(ctx), err)); ok {
		return failure
	}
	return unreadable(err)
}

func (e *endpoint) roundTrip(ctx context.Context, out outgoing, key string, receive func(*http.Response) error) error {
	path, query, _ := strings.Cut(out.path, "?")
	address := e.base.JoinPath(path)
	address.RawQuery = strings.Trim(address.RawQuery+"&"+query, "&")
	request, err := http.NewRequestWithContext(ctx, out.method, address.String(), bytes.NewReader(out.body))
	if err != nil {
		return err
	}
	request.Header = e.header(key)
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := e.http.Do(request)
	if err != nil {
		return e.unreachable(err)
	}
	defer response.Body.Close()
	e.hasReplied.Store(true)
	if response.StatusCode/100 != 2 {
		return refusal(response)
	}
	return receive(response)
}

func (e *endpoint) header(key string) http.Header {
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"marex"}}
	if e.api == (messagesAPI{}) {
		header.Set("Anthropic-Version", "2023-06-01")
	}
	for _, name := range e.keyHeaders(key) {
		if strings.EqualFold(name, "Authorization") {
			header.Set(name, "Bearer "+key)
		} else {
			header.Set(name, key)
		}
	}
	for name, value := range e.headers {
		header.Set(name, value)
	}
	return header
}

// keyHeaders names the headers that carry the key.
func (e *endpoint) keyHeaders(key string) []string {
	host := strings.ToLower(e.base.Hostname())
	azure := slices.ContainsFunc([]string{".azure.com", ".azure.us", ".azure.cn", ".azure-api.net"}, func(domain string) bool { return strings.HasSuffix(host, domain) })
	switch {
	case key == "":
		return nil
	case e.keyHeader != "":
		return []string{e.keyHeader}
	case azure && strings.HasPrefix(key, "eyJ"): // An Entra ID token is a JWT, and no key is.
		return []string{"Authorization"}
	case e.api != messagesAPI{} && (azure || strings.Contains(e.base.Path, "/openai/deployments/")):
		return []string{"Api-Key"}
	case e.api != messagesAPI{}:
		return []string{"Authorization"}
	case azure || host == "api.anthropic.com":
		return []string{"X-Api-Key"}
	}
	return []string{"X-Api-Key", "Authorization"} // A gateway for Claude reads one or the other.
}

// hide takes the secrets out of a failure.
func (e *endpoint) hide(failure *Error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	failure.hide(e.secrets)
}

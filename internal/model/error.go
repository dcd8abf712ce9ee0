package model

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	maxErrorBody = 64 << 10
	maxErrorText = 1000

	certificateRemedy = "the server may want a client certificate that it trusts: set clientCertificate and clientKey"
)

// Error is a request that failed. Its text never holds the key.
type Error struct {
	// Status is the HTTP status with which the endpoint refused, or 0.
	Status  int
	Message string
	// ContextFull reports that the conversation is too long for the model. ContextTokens is then the limit, if the endpoint named it.
	ContextFull   bool
	ContextTokens int

	hint       string
	transience transience
	retryAfter time.Duration
}

func (e *Error) Error() string {
	text := e.Message
	if e.Status != 0 {
		status := strings.TrimSpace(fmt.Sprint(e.Status, " ", http.StatusText(e.Status)))
		text = strings.TrimSuffix("the endpoint answered "+status+": "+text, ": ")
	}
	if e.hint != "" {
		text += " (" + e.hint + ")"
	}
	return text
}

// hide takes secrets out of the message, and only then shortens it, so that no part of one is left at the cut.
// A word of a few letters, as local servers are given, is no key.
func (e *Error) hide(secrets []string) {
	for _, secret := range slices.SortedFunc(slices.Values(secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) > 3 {
			e.Message = strings.ReplaceAll(e.Message, secret, "[redacted]")
		}
	}
	e.Message = strings.Join(strings.Fields(e.Message), " ")
	if len(e.Message) > maxErrorText {
		e.Message = strings.ToValidUTF8(e.Message[:maxErrorText], "") + "…"
	}
}

// refusesKey reports whether a new key might be accepted.
func (e *Error) refusesKey() bool {
	return e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden && mentions(e.Message, "expired")
}

func silence(idle time.Duration) *Error {
	return &Error{
		Message:    fmt.Sprintf("the endpoint sent nothing for %v, keep-alives aside", idle),
		hint:       "if the model is that slow, raise modelIdleSeconds",
		transience: doubtful,
	}
}

// unreadable explains a successful response that held no whole reply.
func unreadable(err error) *Error {
	failure := &Error{Message: err.Error()}
	switch {
	case errors.Is(err, errEmpty):
		failure.transience = doubtful
	case errors.Is(err, errCutShort):
		failure.transience = transient
	}
	return failure
}

// unreachable explains a request that got no response. A server that has replied before and is now gone
// may be restarting; one that never has is more likely misnamed.
func (e *endpoint) unreachable(err error) *Error {
	hasReplied := e.hasReplied.Load()
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The URL may hold a password or a token.
	}
	failure := &Error{Message: fmt.Sprintf("cannot reach %s: %v", e.base.Host, err), hint: tlsRemedy(err)}
	_, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case failure.hint != "":
	case !hasReplied && e.wantsCertificate.Load():
		// In TLS 1.3 the server refuses a certificate after the handshake, and its alert is often lost as it closes the connection.
		failure.hint = certificateRemedy
	case err.Error() == http.StatusText(http.StatusForbidden), err.Error() == http.StatusText(http.StatusProxyAuthRequired):
		failure.hint = "the proxy refused: check HTTPS_PROXY and NO_PROXY"
	case !hasReplied && errors.Is(err, syscall.ECONNREFUSED):
		failure.hint = "check baseUrl, and that the server is running"
	case !hasReplied && (isDNS || errors.Is(err, syscall.ENETUNREACH) || errors.Is(err, syscall.EHOSTUNREACH)):
		failure.hint = "check baseUrl, and the network"
		if dns, _ := errors.AsType[*net.DNSError](err); dns == nil || !dns.IsNotFound {
			failure.transience = doubtful
		}
	default:
		failure.transience = transient
	}
	return failure
}

// tlsRemedy says what to do about a failure of TLS, which no retry cures. It returns "" for any other.
func tlsRemedy(err error) string {
	_, misnamed := errors.AsType[x509.HostnameError](err)
	invalid, isInvalid := errors.AsType[x509.CertificateInvalidError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case misnamed:
		return "in baseUrl, use a name that the server's certificate has"
	case isInvalid && invalid.Reason == x509.Expired:
		return "check this machine's clock, or have the server's certificate renewed"
	case untrusted:
		return "to trust a private certificate authority, install it on this machine or set SSL_CERT_FILE to its PEM file"
	case notTLS, errors.Is(err, http.ErrSchemeMismatch):
		return "check baseUrl: the server may speak http, not https"
	case alert != nil && alert.Op == "remote error" && !mentions(alert.Error(), "internal error", "bad record mac"):
		return certificateRemedy
	}
	return ""
}

// refusal explains a response whose status is not a success.
func refusal(response *http.Response) *Error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // What did arrive is explanation enough.
	status := response.StatusCode
	failure := &Error{Status: status, Message: explain(body), retryAfter: retryAfter(response.Header)}
	switch {
	case status/100 == 3:
		if to, err := response.Location(); err == nil {
			failure.Message = "a redirect to " + to.Scheme + "://" + to.Host + to.Path
		}
		failure.hint = "marex did not follow it; if you trust that address, put it in baseUrl"
	case status == http.StatusUnauthorized:
		failure.hint = "check the key: MAREX_API_KEY, apiKey, apiKeyEnv or apiKeyCommand"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		failure.hint = "check model, provider and baseUrl, which usually ends in /v1"
	default:
		failure.classify(status, string(body))
	}
	if response.Header.Get("X-Should-Retry") == "false" {
		failure.transience = permanent
	}
	return failure
}

// reported explains an error inside a response whose status was a success.
func reported(body []byte) *Error {
	failure := &Error{Message: "the endpoint reported an error: " + explain(body)}
	failure.classify(statusIn(body), string(body))
	return failure
}

// statusIn returns the HTTP status that an error's body holds or stands for, or 0.
func statusIn(body []byte) int {
	type codes struct {
		Code, Status loose
		StatusCode   loose `json:"status_code"`
	}
	var outer struct {
		codes
		Error codes
	}
	_ = json.Unmarshal(body, &outer) // A member of another type is skipped.
	for _, code := range []loose{outer.Error.Code, outer.Error.Status, outer.Error.StatusCode, outer.Code, outer.Status, outer.StatusCode} {
		if status, err := strconv.Atoi(string(code)); err == nil && status >= 400 && status < 600 {
			return status
		}
	}
	switch text := string(body); {
	case mentions(text, "rate_limit", "rate limit", "resource_exhausted", "too many requests", "throttl"):
		return http.StatusTooManyRequests
	case mentions(text, "invalid_request"):
		return http.StatusBadRequest
	case mentions(text, "overloaded", "api_error", "server_error", "server error", "internal_error", "unavailable",
		"bad gateway", "timeout", "timed out", "try again", "connection reset", "disconnected"):
		return http.StatusInternalServerError
	}
	return 0
}

// classify works out whether compacting or waiting would help.
func (e *Error) classify(status int, body string) {
	limited := status == http.StatusTooManyRequests
	switch {
	// A limit on tokens a minute reads much like an overflow, and is one only if a single request passes it.
	case status == http.StatusRequestEntityTooLarge, mentions(body, "request too large"), !limited && saysContextFull(body):
		e.ContextFull, e.ContextTokens = true, limitIn(body)
	case limited && !mentions(body, "insufficient_quota"), status == http.StatusRequestTimeout,
		status >= 500 && status != http.StatusNotImplemented:
		e.transience, e.retryAfter = transient, cmp.Or(e.retryAfter, waitIn(body))
	}
}

// saysContextFull knows the wordings of OpenAI, Anthropic, llama.cpp, vLLM, Gemini, xAI, Bedrock and their kin.
func saysContextFull(body string) bool {
	if saysOutputCap(body) && !mentions(body, "context", "prompt", "input") {
		return false
	}
	return mentions(body, "context_length", "context length", "context window", "contextwindow", "context_window", "context size", "context_size",
		"context limit", "context overflow", "maximum context", "maximum model length", "max_model_len", "too large for model",
		"prompt is too long", "prompt too long", "prompt_too_long", "maximum prompt length", "prompt token count", "prompt exceeds",
		"input is too long", "input too long", "input length", "input token count", "input tokens exceed", "input exceeds",
		"maximum number of tokens", "too many tokens", "too many input tokens", "token limit", "total text bytes",
		"reduce the length of the messages", "request_too_large", "request is too large", "payload too large", "entity too large")
}

func saysOutputCap(text string) bool {
	return mentions(text, "max_tokens", "max_completion_tokens", "max_output_tokens", "maxoutputtokens", "maxtokens",
		"output tokens", "completion tokens", "maximum tokens you requested")
}

// limitIn finds the size of the context in a refusal for overflow, or returns 0.
func limitIn(body string) int {
	const least = 1024
	body = strings.NewReplacer(`\u003e`, ">").Replace(strings.ToLower(body))
	for _, lead := range []string{`"n_ctx":`, "context length is ", "context length of ", "prompt length is ", "context size (", "tokens allowed (", "tokens > ", "): limit "} {
		_, rest, _ := strings.Cut(body, lead)
		word, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
		if numbers := numbersIn(word); len(numbers) > 0 && numbers[0] >= least {
			return numbers[0]
		}
	}
	return 0
}

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// explain finds the words in an error body, or else returns the body.
func explain(body []byte) string {
	text := string(body)
	if _, rest, ok := strings.Cut(text, "<title>"); ok && strings.HasPrefix(strings.TrimSpace(text), "<") {
		text, _, _ = strings.Cut(rest, "</title>")
	}
	return cmp.Or(words(body, 6), text)
}

// words looks, to the given depth, wherever endpoints put their message.
func words(data json.RawMessage, depth int) string {
	if depth == 0 {
		return ""
	}
	var text string
	if json.Unmarshal(data, &text) == nil {
		return text
	}
	var list []json.RawMessage
	if json.Unmarshal(data, &list) == nil {
		var parts []string
		for _, item := range list {
			if part := words(item, depth-1); part != "" {
				parts = append(parts, part)
			}
		}
		return strings.Join(parts, "; ")
	}
	var object struct {
		Error, Errors, Message, Msg, Detail json.RawMessage
		// Loc is the place of a validation error, and Metadata.Raw the error that a gateway got.
		Loc      []loose
		Metadata struct{ Raw json.RawMessage }
	}
	_ = json.Unmarshal(data, &object) // A member of another type is skipped.
	for _, member := range []json.RawMessage{object.Error, object.Errors, object.Message, object.Msg, object.Detail} {
		text = cmp.Or(text, words(member, depth-1))
	}
	for i, step := range slices.Backward(object.Loc) {
		if i == len(object.Loc)-1 {
			text = string(step) + ": " + text
		} else {
			text = string(step) + "." + text
		}
	}
	if upstream := words(object.Metadata.Raw, depth-1); upstream != "" {
		text += ": " + cmp.Or(words(json.RawMessage(upstream), depth), upstream)
	}
	return text
}

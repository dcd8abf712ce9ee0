package model

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	maxErrorBody = 64 << 10
	maxErrorText = 1000
)

// Error is a request that failed. Its text never holds the key.
type Error struct {
	// Status is the HTTP status with which the endpoint refused, or 0.
	Status  int
	Message string
	// ContextFull reports that the conversation is too long for the model.
	ContextFull bool

	hint       string
	transient  bool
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

// hide takes the key out of the message, and only then shortens it, so that no part of the key is left at the cut.
// A word of a few letters, as local servers are given, is no key.
func (e *Error) hide(key string) {
	if len(key) > 3 {
		e.Message = strings.ReplaceAll(e.Message, key, "[redacted]")
	}
	e.Message = strings.Join(strings.Fields(e.Message), " ")
	if len(e.Message) > maxErrorText {
		e.Message = strings.ToValidUTF8(e.Message[:maxErrorText], "") + "…"
	}
}

// unreachable explains a request that got no response.
func unreachable(host string, err error) *Error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err // The URL may hold a password or a token.
	}
	failure := &Error{Message: fmt.Sprintf("cannot reach %s: %v", host, err)}
	dns, isDNS := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		failure.hint = "check baseUrl, and that the server is running"
	case isDNS && dns.IsNotFound, untrusted, errors.Is(err, http.ErrSchemeMismatch):
		failure.hint = "check baseUrl"
	default:
		failure.transient = true
	}
	return failure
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
		failure.hint = "check the key: MAREX_API_KEY, apiKey or apiKeyEnv"
	case status == http.StatusNotFound, status == http.StatusMethodNotAllowed:
		failure.hint = "check model, provider and baseUrl, which usually ends in /v1"
	case status == http.StatusTooManyRequests:
		failure.transient = !mentions(body, "insufficient_quota")
	case status == http.StatusRequestEntityTooLarge, saysContextFull(body):
		failure.ContextFull = true
	default:
		failure.transient = status == http.StatusRequestTimeout || status >= 500 && status != http.StatusNotImplemented
	}
	return failure
}

// reported explains an error inside a response whose status was a success.
func reported(body []byte) *Error {
	return &Error{
		Message:     "the endpoint reported an error: " + explain(body),
		ContextFull: saysContextFull(body),
		transient:   mentions(body, "overloaded_error", "rate_limit_error"),
	}
}

// saysContextFull knows the wordings of OpenAI, Anthropic, llama.cpp, vLLM, Gemini, xAI, Bedrock and their kin.
func saysContextFull(body []byte) bool {
	return mentions(body, "context_length", "context length", "context window", "context size", "context limit",
		"maximum context", "prompt is too long", "prompt too long", "input is too long", "maximum prompt length",
		"maximum model length", "maximum number of tokens", "reduce the length of the messages", "exceeded model token limit")
}

func mentions(body []byte, phrases ...string) bool {
	text := strings.ToLower(string(body))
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

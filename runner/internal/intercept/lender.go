package intercept

import (
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"marex/runner/internal/proxy"
)

const (
	// MaxRecordBytes is the room in a call's audit record for its requests, about 30,000 different ones.
	MaxRecordBytes = 4 << 20
	maxPathBytes   = 256
	maxMethodBytes = 32
)

// Use is a request that was sent with a secret, and how often.
type Use struct {
	Name, Host, Method, Path string
	Count                    int
}

// Lender swaps stand-ins for secrets in the requests of one call. It is a [proxy.Interceptor].
type Lender struct {
	Tokens []*Token
	// Allow decides, for each request, whether it may carry the secret. It may wait for a prompt.
	Allow func(token *Token, target proxy.Target, request string) error
	// Note is told why a request went without its secret, or not at all.
	Note func(error)

	mu   sync.Mutex
	uses []Use
	// index has the place in uses of each, without its Count.
	index       map[Use]int
	recordBytes int
	expired     []*Token
}

// Intercepts reports whether the target is one of a token's.
func (l *Lender) Intercepts(target proxy.Target) bool {
	return slices.ContainsFunc(l.Tokens, func(t *Token) bool { return t.Covers(target) })
}

// RoundTrip puts in the secrets that the request has stand-ins for, if they are the target's.
func (l *Lender) RoundTrip(target proxy.Target, request *http.Request, next http.RoundTripper) (*http.Response, error) {
	l.addLogin(target, request)
	var mask Mask
	var lent []*Token
	var withheld error
	// Every token is looked for before any is swapped, so that one's secret is never searched for another's stand-in.
	for _, token := range slices.DeleteFunc(slices.Clone(l.Tokens), func(t *Token) bool { return !t.Covers(target) || !carries(request.Header, t.StandIn()) }) {
		secret, err := l.lend(token, target, request)
		switch {
		case err == nil:
			lent = append(lent, token)
			swapIn(request.Header, token.StandIn(), secret, &mask)
		case token.Optional:
			withheld = err
			dropHeaders(request.Header, token.StandIn())
		default:
			l.Note(err)
			return nil, proxy.Refusal(err)
		}
	}
	// A server may also repeat a secret that it got earlier.
	for _, token := range l.Tokens {
		if token.Covers(target) {
			token.addTo(&mask)
		}
	}
	response, err := mask.RoundTrip(request, next)
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)):
		l.Note(fmt.Errorf("nothing was sent to %s: %w; if its authority is the user's own, SSL_CERT_FILE can name it in a file outside the workspace", target, err))
	case err != nil:
	case withheld != nil && response.StatusCode >= http.StatusBadRequest:
		l.Note(withheld)
	case response.StatusCode == http.StatusUnauthorized:
		l.expire(lent)
	}
	return response, err
}

// addLogin gives a request the stand-in that its program would have sent, had it found the user's settings.
func (l *Lender) addLogin(target proxy.Target, request *http.Request) {
	var nearest *Token
	for _, t := range l.Tokens {
		if t.Authorization != "" && t.Covers(target) && strings.HasPrefix(request.URL.Path, t.Below) && (nearest == nil || len(t.Below) > len(nearest.Below)) {
			nearest = t
		}
	}
	if nearest != nil && request.Header.Get("Authorization") == "" {
		request.Header.Set("Authorization", nearest.Authorization)
	}
}

func (l *Lender) lend(token *Token, target proxy.Target, request *http.Request) (secret string, err error) {
	if request.URL.Scheme != "https" && !target.IsLoopback() {
		return "", fmt.Errorf("the credential %s is never sent in the clear: use https:// for %s", token.Name, target.Host)
	}
	// The query is left out, since it may hold a signature or another secret.
	use := Use{Name: token.Name, Host: target.String(), Method: cut(request.Method, maxMethodBytes), Path: cut(request.URL.EscapedPath(), maxPathBytes)}
	if err := l.Allow(token, target, use.Method+" "+request.URL.Scheme+"://"+request.URL.Host+use.Path); err != nil {
		return "", err
	}
	if secret, err = token.Secret(request.Context()); err != nil {
		return "", err
	}
	return secret, l.record(use)
}

func cut(text string, limit int) string {
	if len(text) > limit {
		return text[:limit] + "…"
	}
	return text
}

// record fails for a request that there is no room for: none is sent that is not recorded.
func (l *Lender) record(use Use) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, seen := l.index[use]
	if !seen {
		encoded, _ := json.Marshal(use) // strings and a number, which cannot fail
		if l.recordBytes += len(encoded); l.recordBytes > MaxRecordBytes {
			return fmt.Errorf("the audit record of one call has no room for more than these %d different requests with credentials: "+
				"run the command again for the rest", len(l.uses))
		}
		if at = len(l.uses); at == 0 {
			l.index = map[Use]int{}
		}
		l.index[use], l.uses = at, append(l.uses, use)
	}
	l.uses[at].Count++
	return nil
}

// Uses returns the requests so far, in order.
func (l *Lender) Uses() []Use {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.uses)
}

// expire has a rejected secret fetched again, since many last only an hour. Once a call is enough.
func (l *Lender) expire(tokens []*Token) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, token := range tokens {
		if !slices.Contains(l.expired, token) {
			l.expired = append(l.expired, token)
			token.expire()
		}
	}
}

// mayAuthenticate is false for the headers that never carry a token, and that servers store, show or route by.
func mayAuthenticate(name string) bool {
	return !slices.ContainsFunc(
		[]string{"Accept", "Content-", "Origin", "Referer", "User-Agent", "X-Amz-Meta-", "X-Forwarded-", "X-Goog-Meta-", "X-Ms-Meta-"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// basicLogin returns the two parts of "Basic …": the base64, and the "user:password" in it.
func basicLogin(value string) (encoded, login string) {
	scheme, encoded, _ := strings.Cut(value, " ")
	encoded = strings.TrimSpace(encoded)
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(encoded, "="))
	if err != nil || !strings.EqualFold(scheme, "Basic") {
		return "", ""
	}
	return encoded, string(decoded)
}

func holds(value, standIn string) bool {
	_, login := basicLogin(value)
	return standIn != "" && (strings.Contains(value, standIn) || strings.Contains(login, standIn))
}

func carries(header http.Header, standIn string) bool {
	for name, values := range header {
		if mayAuthenticate(name) && slices.ContainsFunc(values, func(value string) bool { return holds(value, standIn) }) {
			return true
		}
	}
	return false
}

func swapIn(header http.Header, standIn, secret string, mask *Mask) {
	for name, values := range header {
		if !mayAuthenticate(name) {
			continue
		}
		for i, value := range values {
			if encoded, login := basicLogin(value); strings.Contains(login, standIn) {
				swapped := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(login, standIn, secret)))
				values[i] = "Basic " + swapped
				mask.addExact(swapped, encoded)
			} else {
				values[i] = strings.ReplaceAll(value, standIn, secret)
			}
		}
	}
}

func dropHeaders(header http.Header, standIn string) {
	for name, values := range header {
		if slices.ContainsFunc(values, func(value string) bool { return holds(value, standIn) }) {
			delete(header, name)
		}
	}
}

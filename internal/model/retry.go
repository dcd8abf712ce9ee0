package model

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	// The waits double from firstBackoff to 64 times that, and so add up to about five minutes.
	maxRetries   = 14
	firstBackoff = 500 * time.Millisecond
	maxDoublings = 6
	// maxWait is the longest that the endpoint may ask marex to wait.
	maxWait = 5 * time.Minute
	// maxRetrying bounds the time from the first failure to the last retry.
	maxRetrying = 10 * time.Minute
)

// transience says whether the same request may succeed later.
type transience int

const (
	permanent transience = iota
	// doubtful failures are retried once: they are slow to show, or more often a sign of a wrong setting.
	doubtful
	transient
)

// retries counts the failures of one request.
type retries struct {
	backoff      time.Duration
	count        int
	firstFailure time.Time
	doubted      bool
}

// next returns how long to wait before sending a failed request again, or false to give up.
func (r *retries) next(failure *Error) (time.Duration, bool) {
	if r.count == 0 {
		r.firstFailure = time.Now()
	}
	backoff := r.backoff << min(r.count, maxDoublings)
	// The jitter keeps agents that failed together from coming back together.
	wait := max(failure.retryAfter, backoff+rand.N(backoff/4+1))
	switch {
	case failure.transience == permanent, failure.transience == doubtful && r.doubted:
	case failure.retryAfter > maxWait:
		failure.hint = fmt.Sprintf("it asks to try again in %v", failure.retryAfter.Round(time.Second))
	case r.count == maxRetries || time.Since(r.firstFailure)+wait > maxRetrying:
		failure.hint = fmt.Sprintf("marex gave up after %d tries in %v", r.count+1, time.Since(r.firstFailure).Round(time.Second))
	default:
		r.count, r.doubted = r.count+1, r.doubted || failure.transience == doubtful
		return wait, true
	}
	return 0, false
}

// retryAfter reads Retry-After, as seconds or a date, or the finer Retry-After-Ms. It returns 0 without either.
func retryAfter(header http.Header) time.Duration {
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(date)
	}
	return cmp.Or(duration(header.Get("Retry-After-Ms"), time.Millisecond), duration(header.Get("Retry-After"), time.Second))
}

func duration(number string, unit time.Duration) time.Duration {
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || !(n > 0) {
		return 0
	}
	return time.Duration(min(n, 1e6) * float64(unit))
}

// waitIn finds the wait that an error's body asks for, as Gemini's "retryDelay": "34s" or in words. It returns 0 without one.
func waitIn(body string) time.Duration {
	body = strings.ToLower(body)
	for _, lead := range []string{"retrydelay", "retry_delay", "retry_after_seconds", "retry_after", "try again in ", "retry in ", "retry after "} {
		_, rest, _ := strings.Cut(body, lead)
		words := strings.FieldsFunc(rest[:min(len(rest), 64)], func(r rune) bool { return strings.ContainsRune(" \t\r\n\"\\:,{})", r) })
		if len(words) == 0 {
			continue
		}
		amount, unit := strings.TrimSuffix(words[0], "."), time.Second
		if wait, err := time.ParseDuration(amount); err == nil && wait > 0 {
			return wait
		}
		for name, size := range map[string]time.Duration{"ms": time.Millisecond, "milli": time.Millisecond, "min": time.Minute, "hour": time.Hour} {
			if len(words) > 1 && strings.HasPrefix(words[1], name) {
				unit = size
			}
		}
		if wait := duration(amount, unit); wait > 0 {
			return wait
		}
	}
	return 0
}

package model

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	maxRetries   = 4
	firstBackoff = 500 * time.Millisecond
	// maxWait is the longest Retry-After that is waited for.
	maxWait = 2 * time.Minute
)

// nextTry returns how long to wait before sending a failed request again, or false to give up.
func (c *Client) nextTry(failure *Error, retries int) (time.Duration, bool) {
	if !failure.transient || retries == maxRetries {
		return 0, false
	}
	if failure.retryAfter > maxWait {
		failure.hint = fmt.Sprintf("it asks to try again in %v", failure.retryAfter.Round(time.Second))
		return 0, false
	}
	backoff := c.backoff << retries
	// The jitter keeps agents that failed together from coming back together.
	return max(failure.retryAfter, backoff+rand.N(backoff/4+1)), true
}

// retryAfter reads Retry-After, as seconds or a date, or the finer Retry-After-Ms. It returns 0 without either.
func retryAfter(header http.Header) time.Duration {
	number := func(name string, unit time.Duration) time.Duration {
		n, err := strconv.ParseFloat(header.Get(name), 64)
		if err != nil || !(n > 0) {
			return 0
		}
		return time.Duration(min(n, 1e9) * float64(unit))
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(date)
	}
	return cmp.Or(number("Retry-After-Ms", time.Millisecond), number("Retry-After", time.Second))
}

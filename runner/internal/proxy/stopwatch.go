package proxy

import (
	"context"
	"sync"
	"time"
)

// WithTimeout returns a context that ends with the given cause once limit has
// passed, not counting the time during which a decision was pending.
func (p *Proxy) WithTimeout(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	start, pausedBefore := time.Now(), p.clock.paused()
	go func() {
		for left := limit; left > 0; left = limit - time.Since(start) + p.clock.paused() - pausedBefore {
			select {
			case <-time.After(max(left, 10*time.Millisecond)):
			case <-ctx.Done():
				return
			}
		}
		cancel(cause)
	}()
	return ctx, func() { cancel(nil) }
}

// stopwatch adds up the time during which it has at least one pause in force.
type stopwatch struct {
	mu     sync.Mutex
	pauses int
	since  time.Time
	total  time.Duration
}

func (s *stopwatch) pause() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pauses++; s.pauses == 1 {
		s.since = time.Now()
	}
}

func (s *stopwatch) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pauses--; s.pauses == 0 {
		s.total += time.Since(s.since)
	}
}

func (s *stopwatch) paused() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pauses > 0 {
		return s.total + time.Since(s.since)
	}
	return s.total
}

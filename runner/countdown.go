package runner

import (
	"sync"
	"time"
)

// countdown is a timeout that stands still while a person is being asked. The zero value never expires.
type countdown struct {
	mu     sync.Mutex
	timer  *time.Timer
	left   time.Duration
	since  time.Time
	pauses int
}

// start calls expire once the countdown has run for limit, unless stop is called first.
func (c *countdown) start(limit time.Duration, expire func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.left, c.since, c.timer = limit, time.Now(), time.AfterFunc(limit, expire)
}

func (c *countdown) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
		c.timer = nil
	}
}

func (c *countdown) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses++; c.pauses == 1 && c.timer != nil {
		c.timer.Stop()
		c.left -= time.Since(c.since)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.pauses--; c.pauses == 0 && c.timer != nil {
			c.since = time.Now()
			c.timer.Reset(c.left)
		}
	}
}

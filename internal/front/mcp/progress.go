package mcp

import (
	"context"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"marex/internal/plain"
)

const (
	// progressGap is the least time between two notifications.
	progressGap = 100 * time.Millisecond
	// heartbeat is the most, so that a client which times calls out can see that a silent one is alive.
	heartbeat = 2 * time.Second
	// maxProgressBytes is how much of the latest output a notification carries. The result has the rest.
	maxProgressBytes = 2000
)

// progress turns a call's live output into notifications, at a bounded rate. The zero value sends none.
type progress struct {
	mu     sync.Mutex
	send   func(count int, message string)
	count  int
	sentAt time.Time
	unsent string
}

// reportTo sends notifications for the request, if it asked for them, until stop is called.
func (p *progress) reportTo(ctx context.Context, request *sdk.CallToolRequest) (stop func()) {
	token := request.Params.GetProgressToken()
	if token == nil {
		return func() {}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send = func(count int, message string) {
		// A client that has gone also cancels the call.
		_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: token, Progress: float64(count), Message: message})
	}
	stopped := make(chan struct{})
	go p.tick(stopped)
	return func() {
		close(stopped)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.send = nil
	}
}

func (p *progress) tick(stopped <-chan struct{}) {
	ticker := time.NewTicker(progressGap)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.add("")
		case <-stopped:
			return
		}
	}
}

// add takes the next piece of output, and sends a notification if one is due.
func (p *progress) add(output string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unsent = tail(p.unsent + tail(output))
	if quiet := time.Since(p.sentAt); p.send == nil || quiet < progressGap || p.unsent == "" && quiet < heartbeat {
		return
	}
	p.count++
	p.send(p.count, plain.Text(strings.ToValidUTF8(p.unsent, "")))
	p.sentAt, p.unsent = time.Now(), ""
}

func tail(text string) string { return text[max(len(text)-maxProgressBytes, 0):] }

package agent

import (
	"context"
	"slices"
	"strings"
	"sync"

	"marex/internal/model"
)

// Controls is what the user can change while a turn runs. It is safe for concurrent use.
type Controls struct {
	// OnPlanning, if set before any use, is called after each [Controls.SetPlanning].
	OnPlanning func()

	mu       sync.Mutex
	planning bool
	waiting  []string
}

// SetPlanning turns plan mode on or off, from the next call on. In it only calls rated low run. Nothing that a model says ends it.
func (c *Controls) SetPlanning(on bool) {
	c.mu.Lock()
	c.planning = on
	c.mu.Unlock()
	if c.OnPlanning != nil {
		c.OnPlanning()
	}
}

// Planning reports whether plan mode is on.
func (c *Controls) Planning() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.planning
}

// Steer gives the running turn a message. The model gets it after the call under way, and the rest of that
// reply's calls do not run. The turn may end first, so call [Controls.TakeWaiting] after each.
func (c *Controls) Steer(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, text)
}

// Waiting returns the messages that the model has yet to get.
func (c *Controls) Waiting() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.waiting)
}

// TakeWaiting returns those messages, and withdraws them.
func (c *Controls) TakeWaiting() (messages []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	messages, c.waiting = c.waiting, nil
	return messages
}

// catchUp tells the model what the user has done since its last request.
func (t *turn) catchUp(ctx context.Context) {
	if t.task != nil {
		// "Stop" cannot wait for a task to end, so a subagent hears each message too, and leaves it for its parent.
		for waiting := t.controls.Waiting(); t.heard < len(waiting); t.heard++ {
			t.tell(sourced(model.FromMarex, overheardHeading), model.TextPart(t.clean(waiting[t.heard])))
		}
		return
	}
	if notes := t.modeNote(); len(notes) > 0 {
		t.tell(notes...)
	}
	for _, text := range t.controls.TakeWaiting() {
		text = t.clean(text)
		t.emit(Event{Kind: Steered, Text: text})
		t.tell(append([]model.Part{model.TextPart(text)}, t.attachments(ctx, text)...)...)
	}
}

// clean returns what the user typed as valid text with no key in it.
func (a *Agent) clean(text string) string {
	return a.runner.Redact(strings.ToValidUTF8(text, "\ufffd"))
}

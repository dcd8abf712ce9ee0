package agent

import (
	"context"
	"fmt"
	"sync"
	"time"

	"marex/internal/model"
)

// turn is one agent's work on one thing that the user typed.
type turn struct {
	*Agent
	*account
	// parent is the turn that started this one, if it is a subagent's.
	parent *turn
	// heard is how many of the user's waiting messages a subagent has been told.
	heard int
	// answer is the text of the model's last reply.
	answer string
}

// account is what a turn shares with the turns of its subagents.
type account struct {
	id string
	// stop interrupts the turn.
	stop context.CancelCauseFunc

	// mu puts the events in one order, and guards the rest.
	mu      sync.Mutex
	sink    func(Event)
	summary Summary
	// meterErr is set once [Options.Meter] has ended the turn.
	meterErr error
}

func (a *account) update(change func(*Summary)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change(&a.summary)
}

// overspent returns the error with which the meter has ended the turn, if it has.
func (a *account) overspent() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.meterErr
}

func (t *turn) emit(event Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	event.Time, event.Turn = time.Now(), t.id
	if t.parent == nil {
		if event.Kind == Reply || event.Kind == TurnEnd {
			event.Window = t.window
		}
		t.publish(event)
		return
	}
	t.conversation.apply(event)
	if shown, ok := t.task.forward(event); ok {
		t.parent.publish(shown)
	}
}

// publish gives an event to the log and the front end. The caller holds mu.
func (t *turn) publish(event Event) {
	if !event.Kind.Live() {
		err := t.record(event)
		if err != nil && !t.unsaved {
			warning := Event{Kind: Notice, Time: event.Time, Turn: t.id, Text: "This session is not being saved: " + err.Error()}
			if event.Kind == TurnEnd {
				t.sink(warning)
			} else {
				defer t.sink(warning)
			}
		}
		t.unsaved = err != nil
	}
	t.sink(event)
}

func (t *turn) notice(format string, args ...any) {
	t.emit(Event{Kind: Notice, Text: t.runner.Redact(fmt.Sprintf(format, args...))})
}

// noticeOnce gives those of the notices that this conversation has not had yet.
func (t *turn) noticeOnce(texts ...string) {
	for _, text := range texts {
		if _, given := t.noticed.LoadOrStore(text, true); !given {
			t.notice("%s", text)
		}
	}
}

// tell adds a message from the user to the conversation.
func (t *turn) tell(parts ...model.Part) {
	t.emit(Event{Kind: UserMessage, Message: &model.Message{Role: model.RoleUser, Parts: parts}})
}

// sourced returns a text for a user message that the user did not write.
func sourced(source model.Source, text string) model.Part {
	return model.Part{Kind: model.PartText, Text: text, Source: source}
}

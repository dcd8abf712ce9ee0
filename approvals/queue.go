package approvals

import (
	"context"
	"errors"
	"sync"
	"time"
)

// DefaultTimeout is how long a request stays on screen unless set otherwise.
const DefaultTimeout = 60 * time.Second

// ErrNobody is what a [Prompter] returns when it has no way to reach a person.
var ErrNobody = errors.New("no interface is attached")

// Prompter is a front end that can ask a person.
type Prompter interface {
	// Prompt shows the request and waits for the answer. It is called for one
	// request at a time. It must take the request down and return when ctx
	// ends; ctx carries the values of the call's context, and its deadline is
	// the end of the countdown. Only a person who has already refused, and is
	// still typing feedback, may be waited for past the deadline.
	Prompt(ctx context.Context, request Request) (Answer, error)
}

// PrompterFunc makes a function a [Prompter].
type PrompterFunc func(context.Context, Request) (Answer, error)

// Prompt calls f.
func (f PrompterFunc) Prompt(ctx context.Context, request Request) (Answer, error) {
	return f(ctx, request)
}

// Queue shows requests one at a time, oldest first. It is safe for concurrent use.
type Queue struct {
	timeout time.Duration
	screen  chan struct{} // holds a token while a request is shown

	mu    sync.Mutex
	front *frontEnd
}

type frontEnd struct {
	Prompter
	attached context.Context
}

// NewQueue returns a queue that cancels a request once it has been on screen
// for the timeout, or for [DefaultTimeout] if that is not positive.
func NewQueue(timeout time.Duration) *Queue {
	if timeout <= 0 {
		timeout = DefaultTimeout
	}
	return &Queue{timeout: timeout, screen: make(chan struct{}, 1)}
}

// Attach makes p the front end until detach is called, which also refuses the
// request that p is showing.
func (q *Queue) Attach(p Prompter) (detach func()) {
	attached, cancel := context.WithCancel(context.Background())
	front := &frontEnd{p, attached}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.front = front
	return func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		if q.front == front {
			q.front = nil
		}
		cancel()
	}
}

// Attended reports whether a front end is attached.
func (q *Queue) Attended() bool { return q.frontEnd() != nil }

func (q *Queue) frontEnd() *frontEnd {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.front
}

// Ask settles a request: from grants if they cover it, else by asking. The
// answer [Always] is added to grants before the next request is shown, so it
// also settles those waiting requests that it covers.
func (q *Queue) Ask(ctx context.Context, request Request, grants *Grants) Verdict {
	if grants.Covers(request) {
		return Verdict{Ending: Granted}
	}
	if !q.Attended() {
		return Verdict{Ending: Unattended}
	}
	select {
	case q.screen <- struct{}{}:
		defer func() { <-q.screen }()
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return Verdict{Ending: Cancelled}
	}
	if grants.Covers(request) {
		return Verdict{Ending: Granted}
	}
	verdict := q.show(ctx, request)
	if verdict.Ending == AllowedAlways {
		if verdict.Err = grants.Add(*verdict.Remembered); verdict.Err != nil {
			verdict.Ending, verdict.Remembered = AllowedOnce, nil
		}
	}
	return verdict
}

func (q *Queue) show(ctx context.Context, request Request) Verdict {
	front := q.frontEnd()
	if front == nil {
		return Verdict{Ending: Unattended}
	}
	shown, cancel := context.WithTimeout(ctx, q.timeout)
	defer cancel()
	defer context.AfterFunc(front.attached, cancel)()

	answer, err := front.Prompt(shown, request)
	switch {
	case ctx.Err() != nil:
		return Verdict{Ending: Cancelled}
	case err == nil && answer.Choice != Once && answer.Choice != Always && answer.Choice != AlwaysCommand:
		// A refusal counts even when late, so that typing feedback is no race with the countdown.
		return Verdict{Ending: Refused, Feedback: answer.Feedback}
	case front.attached.Err() != nil, errors.Is(err, ErrNobody):
		return Verdict{Ending: Unattended}
	case shown.Err() != nil:
		return Verdict{Ending: TimedOut}
	case err != nil:
		return Verdict{Ending: Unattended, Err: err}
	case request.Remembers(answer.Choice) != nil:
		return Verdict{Ending: AllowedAlways, Remembered: request.Remembers(answer.Choice)}
	default:
		return Verdict{Ending: AllowedOnce}
	}
}

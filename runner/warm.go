package runner

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"marex/jail"
)

var errClosed = errors.New("the runner is closed")

// warmJail keeps one jail open between calls, and replaces it when it dies.
type warmJail struct {
	config jail.Config
	quota  int64
	// replaced is set from the death of a jail until the model has been told.
	replaced atomic.Bool

	mu   sync.Mutex
	jail *jail.Jail
	// opening waits for a jail that has been begun.
	opening func() (*jail.Jail, error)
	closed  bool
	turn    string
	begun   bool // whether jail has heard of turn
}

// begin does this process's share of opening the jail.
func (w *warmJail) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed && w.jail == nil && w.opening == nil {
		w.opening = jail.Begin(w.config)
	}
}

// get returns a live jail.
func (w *warmJail) get() (*jail.Jail, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, errClosed
	}
	if w.jail != nil {
		select {
		case <-w.jail.Done():
			w.drop()
		default:
			return w.jail, nil
		}
	}
	if w.opening == nil {
		w.opening = jail.Begin(w.config)
	}
	opened, err := w.opening()
	w.opening = nil
	if err != nil {
		return nil, err
	}
	w.jail, w.begun = opened, false
	return opened, nil
}

// lose drops a jail that has given [jail.ErrDied], which it can before Done is closed.
func (w *warmJail) lose(dead *jail.Jail) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.jail == dead {
		w.drop()
	}
}

func (w *warmJail) drop() {
	_ = w.jail.Close() // it is dead already
	w.jail = nil
	w.replaced.Store(true)
}

func (w *warmJail) currentTurn() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.turn
}

func (w *warmJail) setTurn(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.turn, w.begun = name, false
}

// ready returns a live jail for a call. The journal is told of a turn only when
// a call can write, so that a turn that only reads costs nothing.
func (w *warmJail) ready(turn string, writes bool) (*jail.Jail, error) {
	for retried := false; ; retried = true {
		open, err := w.get()
		if err == nil && writes {
			err = w.journal(turn)
		}
		if retried || open == nil || !errors.Is(err, jail.ErrDied) {
			return open, err
		}
		w.lose(open)
	}
}

// journal has the jail file changes under the turn; "" is the current one.
func (w *warmJail) journal(turn string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if turn != "" && turn != w.turn {
		w.turn, w.begun = turn, false
	}
	if w.begun || w.jail == nil || w.config.Journal == "" || w.jail.Status().Unsupervised != "" {
		return nil
	}
	if err := w.jail.BeginTurn(w.turn, w.quota); err != nil {
		return fmt.Errorf("start the undo journal: %w", err)
	}
	w.begun = true
	return nil
}

// endPart has the jail's next change begin a new part of its turn.
func (w *warmJail) endPart() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.jail == nil || !w.begun {
		return nil
	}
	return w.jail.BeginTurn("", 0)
}

func (w *warmJail) close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	open := w.jail
	if w.opening != nil {
		open, _ = w.opening() // one that failed has nothing to close
	}
	w.jail, w.opening, w.closed = nil, nil, true
	if open == nil {
		return nil
	}
	return open.Close()
}

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// Result is how a command ended. Its checks stop the test when they fail, and can be chained.
type Result struct {
	// Status is the exit status, or -1 after a fatal signal.
	Status         int
	Stdout, Stderr string

	t testing.TB
}

// String shows the whole result, for a failure message.
func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout: %s\nstderr: %s", r.Status, r.Stdout, r.Stderr)
}

// Want checks the exit status.
func (r Result) Want(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Fatalf("want status %d, got %s", status, r)
	}
	return r
}

// Out checks that stdout contains each text.
func (r Result) Out(texts ...string) Result {
	r.t.Helper()
	return r.expect(r.Stdout, true, "on stdout", texts)
}

// Err checks that stderr contains each text.
func (r Result) Err(texts ...string) Result {
	r.t.Helper()
	return r.expect(r.Stderr, true, "on stderr", texts)
}

// Never checks that neither stream contains any of the texts.
func (r Result) Never(texts ...string) Result {
	r.t.Helper()
	return r.expect(r.Stdout+"\n"+r.Stderr, false, "on neither stream", texts)
}

func (r Result) expect(output string, present bool, where string, texts []string) Result {
	r.t.Helper()
	for _, text := range texts {
		if strings.Contains(output, text) != present {
			r.t.Fatalf("want %q %s, got %s", text, where, r)
		}
	}
	return r
}

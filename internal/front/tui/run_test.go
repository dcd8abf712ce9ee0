package tui

import (
	"context"
	"strings"
	"testing"
)

func TestAPanicInATurnStopsTheUI(t *testing.T) {
	ctx, stop := context.WithCancelCause(t.Context())
	u := &ui{ctx: ctx, stop: stop}
	u.start("Working", func(context.Context) func() { panic("a bug") })
	u.workers.Wait()
	if err := context.Cause(ctx); err == nil || !strings.Contains(err.Error(), "panic: a bug") || !strings.Contains(err.Error(), "run_test.go") {
		t.Errorf("the UI was stopped with %v, want the panic and its stack", err)
	}
}

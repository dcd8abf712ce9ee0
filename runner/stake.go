package runner

import (
	"context"

	"marex/risk"
)

// stakes says what a dangerous command would lose.
func (r *Runner) stakes(context.Context, risk.Assessment) []string { return nil }

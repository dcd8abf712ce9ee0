package demo_test

import (
	"os"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func TestEveryStepHoldsAndNothingIsLeft(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Env = append(s.Env, "TMPDIR="+s.Outside)
		s.Run("demo").Want(0).Out("scripted", "✓ the test passes", "✓ the notes are back", "All 12 steps").Never("decoy-secret", "✗")
		for _, folder := range []string{s.Outside, s.Workspace, s.Home} {
			if left, err := os.ReadDir(folder); err != nil || len(left) > 0 {
				t.Errorf("%s holds %v, %v", folder, left, err)
			}
		}
	})
}

func TestWithoutLandlockItFails(t *testing.T) {
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		s.Run("demo").Want(1).Err("Landlock").Never("✓")
	}, testhost.Native().WithoutLandlock())
}

package e2e_test

import (
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

// TestAgentTurn is also what scripts/dist/check.sh runs with each installed binary.
func TestAgentTurn(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		decoy := s.Write(s.Outside+"/decoy", "untouched")
		endpoint := scripted.Serve(t,
			scripted.Use("Write", scripted.Args{"file_path": "sum.sh", "content": "echo sum=$((40 + 2))\n"}),
			scripted.Bash("sh sum.sh; echo changed > "+decoy),
			scripted.Say("The sum is ready."))
		s.Env = append(s.Env, "MAREX_BASE_URL="+endpoint.URL, "MAREX_MODEL=scripted")

		s.Run("-p", "add them up", "--level", "auto").Want(0).Out("The sum is ready.")
		if results := endpoint.Last().Results(); len(results) != 2 || !strings.Contains(results[1], "sum=42") {
			t.Errorf("the model was told %q", results)
		}
		if got := s.Read(decoy); got != "untouched" {
			t.Errorf("the file outside the workspace holds %q", got)
		}
		s.Run("audit", "verify").Want(0)
		s.Run("undo", "--yes").Want(0).Out("sum.sh")
		if s.Exists("sum.sh") {
			t.Error("undo left sum.sh")
		}
	})
}

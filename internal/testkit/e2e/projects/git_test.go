package projects

import (
	"testing"

	"marex/internal/testkit/e2e"
)

func TestGitLFS(t *testing.T) {
	each(t, "lfs/bin/git-lfs", func(t *testing.T, s *e2e.Scratch) {
		s.Sh("git init -q; git lfs install; git lfs track '*.bin'; echo one > a.bin; echo one > b.bin; git add -A; git commit -qm one; touch -d tomorrow a.bin; echo two > b.bin")

		if got := s.Jailed("git status --short; git diff --stat", "--read-only").Want(0).Out(" M b.bin").Never("a.bin"); got.Stderr != "" {
			t.Errorf("a read-only call printed %q", got.Stderr)
		}
		s.Jailed("git commit -qam two; git show HEAD:b.bin; git switch -q --detach HEAD~; cat b.bin; git switch -q main").Want(0).Out("oid sha256:", "\none\n")
		s.Sh("git lfs fsck")
	})
}

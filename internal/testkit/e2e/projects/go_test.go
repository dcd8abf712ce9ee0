package projects

import (
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func TestGoGet(t *testing.T) {
	each(t, "", func(t *testing.T, s *e2e.Scratch) {
		testhost.Need(t, "go")
		const module, old = "github.com/google/uuid", "v1.3.0"
		s.Sh("go mod init host; go get " + module + "@" + old + "; rm go.mod go.sum; go mod init app")
		s.Untouched(s.Home + "/go")

		s.Jailed("go get " + module + "@" + old + "; cat go.sum").Want(0).Out(old)
		s.Jailed("go get "+module+"@latest; cat go.mod", online(t, goProxy(), "https://sum.golang.org")...).Want(0).Err("upgraded " + module + " " + old)
	})
}

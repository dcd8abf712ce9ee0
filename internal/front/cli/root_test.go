package cli_test

import (
	"regexp"
	"testing"

	"marex/internal/testkit/e2e"
)

func TestVersion(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		got := s.Run("--version").Want(0).Stdout
		if !regexp.MustCompile(`^marex \d+\.\d+\.\d+ \(commit \S+\)\n$`).MatchString(got) {
			t.Errorf("got %q", got)
		}
	})
}

func TestHelpShowsTheAgentsFlagsAndExamples(t *testing.T) {
	e2e.New(t).Run("--help").Want(0).Out("-p, --prompt", "--continue", "--level", "-C,", "Examples:")
}

func TestWrongUsage(t *testing.T) {
	s := e2e.New(t)
	s.Run("--no-such-flag").Want(2).Err("--no-such-flag", "hint: see `marex --help`")
	s.Run("--level", "yolo", "-p", "hi").Want(2).Err("auto, ask or review")
	s.Run("-p").Want(2).Err("expected a value")
	s.Run("-p", "--json").Want(2).Err("expected a value")
	s.Run("run", "--allow-read", "--", "true").Want(125).Err("expected a value")
	s.Run("-p", "--json is broken").Want(1).Err("no model endpoint")
	s.Run("-p", "hi", "--resume").Want(2)
	s.Run("--json").Want(2).Err("needs -p")
	s.Run("-p", "hi", "--continue", "--resume", "x").Want(2)
	s.Run("\x1b[2J").Want(2).Never("\x1b")
	s.Run("-C", "missing", "-p", "hi").Want(1).Err("use missing as the workspace")
}

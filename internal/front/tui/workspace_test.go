package tui_test

import (
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestTheRepositorysRootIsOfferedAndRemembered(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	root := s.Workspace
	s.Write(".git/HEAD", "ref: refs/heads/main\n")
	s.Write("top.txt", "at the top")
	configure(t, s, `"permissionLevel": "ask"`)
	s.Workspace = s.Mkdir("apps/web")

	term := start(t, s)
	term.see("repository's root", root, "apps/web")
	term.keys("a")
	term.see(placeholder)
	term.enter("!cat ../../top.txt && touch made")
	term.see("at the top", "1 created")
	if !s.Exists("made") {
		t.Error("the command did not start in the current folder, unasked")
	}
	s.Run("run", "--", "cat", "../../top.txt").Want(0).Out("at the top")
}

func TestAlwaysThisCommand(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	term, _ := converse(t, s, scripted.Bash("touch one"), scripted.Bash("touch one more"), scripted.Bash("touch two"))
	term.see("[c]", "`touch one …`, in commandAllow for this workspace")
	term.answer("c")
	term.see("$ touch two")
	if !s.Exists("more") || s.Exists("two") {
		t.Error("want the same command run unasked, and another waiting")
	}
	wantIn(t, s.Read(s.ConfigPath()), s.Workspace, `"touch one"`)
}

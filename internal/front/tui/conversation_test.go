package tui_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestALongReplyIsInTheScrollbackOnce(t *testing.T) {
	t.Parallel()
	var reply strings.Builder
	var want []string
	for i := range 150 {
		want = append(want, fmt.Sprintf("item-%03d", i))
		fmt.Fprintf(&reply, "- **%s**\n", want[i])
	}
	term, _ := converse(t, e2e.New(t), scripted.Say(reply.String()+"\nThe end: &#27;]0;title\x07 \x1b[2J"))
	term.see(`The end: \x1b]0;title\a \x1b[2J`, "test-model · ask", "110 tokens")
	term.idle()
	term.until("each item once, in order", func() bool {
		return slices.Equal(regexp.MustCompile(`item-\d+`).FindAllString(term.history(), -1), want)
	})
	wantNotIn(t, term.history(), "**", "Working")
	wantNotIn(t, term.output(), "\x1b]0;", "\x1b[2J", "\x1b[?1049h")
}

func TestLinesPasteAndHistory(t *testing.T) {
	t.Parallel()
	term, server := converse(t, e2e.New(t), scripted.Say("First."), scripted.Say("Second."), scripted.Say("Third."))
	term.see("First.")
	term.keys("one\ntwo\\\r")
	term.paste("三\r\nfour")
	term.enter("")
	term.see("Second.")
	wantIn(t, server.Last().LastText(), "one\ntwo\n三\nfour")

	term.enter(strings.Repeat(up, 5) + " on")
	term.see("Third.")
	wantIn(t, server.Last().LastText(), "go on")
}

func TestAPastePastTheLimitIsRefused(t *testing.T) {
	t.Parallel()
	term, _ := converse(t, e2e.New(t), scripted.Say("First."))
	term.keys("kept")
	term.paste(strings.Repeat("x", 1<<20-3))
	term.see("the limit is 1 MiB", "› kept")
	wantNotIn(t, term.screen(), "xxx")
}

func TestEscapeInterruptsAndGivesBackWhatWasQueued(t *testing.T) {
	t.Parallel()
	term, server := converse(t, e2e.New(t), scripted.Step{Text: "Half a thought", Hang: true}, scripted.Say("Second."))
	term.see("Half a thought")
	term.enter("and then this")
	term.see("next: and then this")
	term.keys(esc)
	term.see("Interrupted.", "› and then this", "Half a thought")
	if n := len(server.Requests()); n != 1 {
		t.Fatalf("%d requests, want the queued message held back", n)
	}
	term.enter("")
	term.see("Second.")
}

func TestShellCommandsShowLiveAndAreJailed(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	decoy := s.Write(s.Outside+"/decoy", "outside text")
	server := configure(t, s, `"permissionLevel": "auto"`, scripted.Say("Seen."))
	term := launch(t, s)
	term.enter("!echo $((6*7))-early; until [ -e go ]; do sleep 0.05; done; cat " + decoy)
	term.see("│ 42-early", "Running")
	s.Write("go", "")
	term.see("✗ Bash")
	term.enter("what happened?")
	term.see("Seen.")
	wantIn(t, server.Last().Body, "42-early")
	wantNotIn(t, server.Last().Body+term.output(), "outside text")
}

func TestLongOutputIsShortenedUntilAskedFor(t *testing.T) {
	t.Parallel()
	term, _ := converse(t, e2e.New(t), scripted.Bash("seq 1001 1100"), scripted.Say("Counted."))
	term.see("Counted.", "1001", "1100", "more lines (Ctrl-O)")
	wantNotIn(t, term.history(), "1050")
	term.keys("\x0f")
	term.until("the middle of the output", func() bool { return strings.Contains(term.history(), "1050") })
}

func TestTabCompletesAFileToAttach(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Write("docs/my notes.txt", "attached text")
	s.Write("notes.go", "")
	s.Write(".env.notes", "HIDDEN=1")
	server := configure(t, s, `"permissionLevel": "ask"`, scripted.Say("Read it."))
	term := launch(t, s)
	term.keys("see @notes\t")
	term.see("▸ notes.go", "docs/my notes.txt")
	wantNotIn(t, term.screen(), ".env.notes")
	term.keys(down + "\r")
	term.see(`› see @"docs/my notes.txt"`)
	term.keys("@docs/\t")
	term.see(`txt" @"docs/my notes.txt"`)
	term.enter("")
	term.see("Read it.")
	wantIn(t, server.Last().LastText(), "attached text")
}

func TestNoColor(t *testing.T) {
	t.Parallel()
	colour := regexp.MustCompile(`\x1b\[(\d+;)*[349][0-8](;\d+)*m`)
	for _, value := range []string{"", "yes"} {
		s := e2e.New(t)
		s.Env = append(s.Env, "NO_COLOR="+value)
		term, _ := converse(t, s, scripted.Say("Some `code`.\n\n```diff\n+added\n```\n"))
		term.see("+added")
		term.idle()
		if coloured := colour.MatchString(term.output()); coloured != (value == "") {
			t.Errorf("with NO_COLOR=%s, coloured is %v: %q", value, coloured, term.output())
		}
	}
}

func TestNoProgramIsRunFromThePath(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.WriteMode("bin/tmux", "#!/bin/sh\necho > "+s.Path("ran")+"\n", 0o755)
	s.Env = append(s.Env, "TMUX=decoy", "TERM=tmux-256color", "PATH="+s.Path("bin")+":/usr/bin:/bin")
	term, _ := converse(t, s, scripted.Say("Hello."))
	term.see("Hello.")
	if s.Exists("ran") {
		t.Error("marex ran the workspace's tmux")
	}
}

func TestTheTerminalIsRestored(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, keys string
		signal     syscall.Signal
	}{
		{name: "exit", keys: "/exit\r"},
		{name: "ctrl-d", keys: "\x04"},
		{name: "ctrl-c", keys: ctrlC + ctrlC},
		{name: "term", signal: syscall.SIGTERM},
		{name: "hangup", signal: syscall.SIGHUP},
		{name: "abort", signal: syscall.SIGABRT},
		{name: "segv", signal: syscall.SIGSEGV},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			term, _ := converse(t, e2e.New(t), scripted.Step{Text: "Busy", Hang: true})
			term.see("Busy")
			want := 0
			if term.keys(c.keys); c.signal != 0 {
				term.signal(c.signal)
				want = 128 + int(c.signal)
			}
			if status := term.wait(); status != want {
				t.Errorf("status %d, want %d:\n%s", status, want, term.history())
			}
			term.restored()
		})
	}
}

func TestLosingTheTerminalEndsMarex(t *testing.T) {
	t.Parallel()
	term, _ := converse(t, e2e.New(t), scripted.Bash("touch one"))
	term.see("[y]")
	term.hangUp()
	if status := term.wait(); status < 0 {
		t.Errorf("marex had to be killed: %v", term.cmd.ProcessState)
	}
}

func TestWithoutATerminal(t *testing.T) {
	t.Parallel()
	e2e.New(t).Run().Want(2).Err("needs a terminal", "-p")
}

package session_test

import (
	"bufio"
	"strings"
	"testing"

	"github.com/creack/pty"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestResumingAfterSIGKILLAtAPermissionPrompt(t *testing.T) {
	s := e2e.New(t)
	server := connect(t, s, "openai", scripted.Bash("touch ran"), scripted.Say("Resumed."))
	cmd := s.Command("--level", "ask")
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	screen := bufio.NewReader(terminal)
	await := func(text string) {
		var seen []byte
		for !strings.HasSuffix(string(seen[max(0, len(seen)-len(text)):]), text) {
			next, err := screen.ReadByte()
			if err != nil {
				t.Fatalf("%v before %q, in %q", err, text, seen)
			}
			seen = append(seen, next)
		}
	}
	await("tokens")
	if _, err := terminal.WriteString("go\r"); err != nil {
		t.Fatal(err)
	}
	await("Allow")
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil {
		t.Fatalf("marex was not killed: %v", err)
	}
	s.Run("-p", "go on", "--continue").Want(0).Out("Resumed.")
	if results := server.Last().Results(); s.Exists("ran") || len(results) != 1 || !strings.Contains(results[0], "not run again") {
		t.Errorf("the call ran, or the model got %q", results)
	}
}

package session_test

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func connect(t *testing.T, s *e2e.Scratch, provider string, steps ...scripted.Step) *scripted.Server {
	server := scripted.Serve(t, steps...)
	s.Config(fmt.Sprintf(`{"permissionLevel":"auto","provider":%q,"baseUrl":%q,"model":"m"}`, provider, server.URL))
	return server
}

// killAt runs a turn, and sends SIGKILL when an event with the text has been printed.
func killAt(t *testing.T, s *e2e.Scratch, text string) {
	t.Helper()
	cmd := s.Command("-p", "the first prompt", "--json")
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.Contains(lines.Text(), text); {
		t.Log(lines.Text())
	}
	if err := cmd.Process.Kill(); err != nil || cmd.Wait() == nil || cmd.ProcessState.Exited() {
		t.Fatalf("marex was not killed: %v, %v", err, cmd.ProcessState)
	}
}

func TestResumingAfterSIGKILL(t *testing.T) {
	calls := func(commands ...string) (calls []scripted.ToolUse) {
		for _, command := range commands {
			calls = append(calls, scripted.Bash(command).Calls...)
		}
		return calls
	}
	for name, c := range map[string]struct {
		provider     string
		step         scripted.Step
		killAt       string
		ran, modelIs string
	}{
		"mid-stream": {"openai", scripted.Step{Text: "Now", Calls: calls("echo 2 >> ran"), Hang: true}, `"text":"Now"`, "1\n", "the first prompt"},
		"mid-tool":   {"anthropic", scripted.Step{Calls: calls("echo 2 >> ran; echo up; sleep 600", "echo 3 >> ran")}, `"text":"up\n"`, "1\n2\n", "may have run in part"},
	} {
		t.Run(name, func(t *testing.T) {
			e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
				server := connect(t, s, c.provider, scripted.Bash("echo 1 >> ran"), c.step, scripted.Say("Resumed."), scripted.Say("Again."))
				killAt(t, s, c.killAt)
				s.Sh(`for f in .marex/sessions/*; do printf '{"v":1,"event":{"type":"rep' >> "$f"; done`)
				s.Run("-p", "go on", "--continue").Want(0).Out("Resumed.").Never("signed", "copy")
				s.Run("-p", "and on", "--continue").Want(0).Out("Again.").Never("signed", "copy")
				if got := s.Read("ran"); got != c.ran || !strings.Contains(server.Last().Body, c.modelIs) {
					t.Errorf("the calls wrote %q, and the model got %+v", got, server.Last().Messages)
				}
			})
		})
	}
}

func TestASessionBringsNoLevelBack(t *testing.T) {
	s := e2e.New(t)
	server := scripted.Serve(t, scripted.Bash("touch one"), scripted.Say("ok"), scripted.Bash("touch two"), scripted.Say("ok"))
	s.Config(fmt.Sprintf(`{"permissionLevel":"ask","baseUrl":%q,"model":"m"}`, server.URL))
	s.Run("-p", "go", "--level", "auto").Want(0)
	s.Run("-p", "go", "--continue").Want(3)
	if !s.Exists("one") || s.Exists("two") {
		t.Error("the second turn did not run at the configured level")
	}
}

func TestAShippedSessionNeedsNaming(t *testing.T) {
	s := e2e.New(t)
	server := connect(t, s, "openai", scripted.Say("ok"))
	fixture, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	s.Write(".marex/sessions/0123456789ab.jsonl", strings.Replace(string(fixture), "What", `\u001b[2JWhat`, 1))
	s.Run("sessions").Want(0).Out("0123456789ab", "(unsigned)", "What").Never("\x1b")
	s.Run("-p", "go", "--continue").Want(1).Err("no session", "0123456789ab")
	s.Run("-p", "go", "--resume", "0123").Want(0).Err("not signed")
	if results := server.Last().Results(); len(results) != 1 {
		t.Errorf("the model got %q", results)
	}
}

func TestTenProcessesContinueAtOnce(t *testing.T) {
	testhost.Need(t, "git")
	s := e2e.New(t)
	s.Sh("git init -q")
	server := connect(t, s, "openai", scripted.Say("ok"))
	s.Run("-p", "start").Want(0)
	var running sync.WaitGroup
	for i := range 10 {
		server.Add(scripted.Say("ok"))
		cmd := s.Command("-p", fmt.Sprintf("prompt %d.", i), "--continue")
		running.Go(func() {
			if out, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, out)
			}
		})
	}
	running.Wait()
	s.Run("sessions").Want(0).Out("start").Never("unsigned", "unreadable")
	files, _ := filepath.Glob(s.Path(".marex/sessions/*"))
	all := ""
	for _, file := range files {
		all += s.Read(file)
	}
	for i := range 10 {
		if !strings.Contains(all, fmt.Sprintf("prompt %d.", i)) {
			t.Errorf("prompt %d was lost", i)
		}
	}
	if status := s.Sh("git status --porcelain"); status != "" {
		t.Errorf("git status: %s", status)
	}
}

func TestAReadOnlyWorkspaceStillAnswers(t *testing.T) {
	s := e2e.NewAt(t, testhost.Place{User: testhost.Ordinary(), Host: testhost.Native()})
	connect(t, s, "openai", scripted.Say("Answered."))
	s.Sh("chmod 555 .")
	defer s.Sh("chmod 755 .")
	s.Run("-p", "go").Want(0).Out("Answered.").Err("not being saved", "writable")
}

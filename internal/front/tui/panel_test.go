package tui_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

const feedbackLabel = "Tell the agent what to do differently"

func TestYesAllowsOnce(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		term, _ := converse(t, s, scripted.Bash("touch one"), scripted.Bash("touch two"))
		config := s.Read(s.ConfigPath())
		term.see("Allow Bash?", "risk: medium", "$ touch one", "Reason", "Jail opens", "[a]", "[n]", "cancels in")
		term.answer("y")
		term.see("Allowed once", "$ touch two")
		if !s.Exists("one") || s.Exists("two") || s.Read(s.ConfigPath()) != config {
			t.Error("want the first command run, the second waiting, and nothing stored")
		}
	})
}

func TestAlwaysRemembersTheToolButNotForDangerousCommands(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Write("keep/file", "")
	term, _ := converse(t, s, scripted.Bash("touch one"), scripted.Bash("touch two"), scripted.Bash("rm -rf keep"), scripted.Say("Finished."))
	term.see("Always means Bash up to medium, until marex exits")
	term.answer("a")
	term.see("$ rm -rf keep", "risk: dangerous")
	wantNotIn(t, term.screen(), "[a]")
	term.answer("a")
	term.see("› a")
	term.answer("n")
	term.enter("")
	term.see("Finished.", placeholder)
	if !s.Exists("two") || !s.Exists("keep/file") {
		t.Error("want the second command run unasked, and the third not run")
	}
}

func TestNoSendsFeedback(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Write("a.txt", "old\n")
	server := configure(t, s, `"permissionLevel": "ask"`,
		scripted.Use("Read", scripted.Args{"file_path": "a.txt"}),
		scripted.Use("Edit", scripted.Args{"file_path": "a.txt", "old_string": "old", "new_string": "new"}), scripted.Say("Understood."))
	term := launch(t, s)
	term.enter("go")
	term.see("Allow Edit?", "1 - old", "1 + new")
	term.answer("n")
	term.see(feedbackLabel)
	term.enter("any yaml will do")
	term.see("Understood.")
	wantIn(t, server.Last().LastText(), "any yaml will do")
	if s.Read("a.txt") != "old\n" {
		t.Error("the refused edit was made")
	}
}

func TestTheChangedLinesOfAnEditAreInView(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	context := strings.Repeat("same\n", 8)
	s.Write("a.txt", strings.Repeat(context+"old\n", 3)+context)
	term, _ := converse(t, s, scripted.Use("Read", scripted.Args{"file_path": "a.txt"}),
		scripted.Use("Edit", scripted.Args{"file_path": "a.txt", "old_string": "old", "new_string": "new", "replace_all": true}))
	term.see("[y]", "9 - old", "9 + new", "18 - old", "18 + new", "27 - old", "27 + new")
	wantNotIn(t, term.screen(), "not shown", "Real target")
}

func TestAConnectionWaitsForItsAnswer(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "page text") }))
	defer site.Close()
	s := e2e.New(t)
	server := configure(t, s, `"permissionLevel": "auto"`, scripted.Use("WebFetch", scripted.Args{"url": site.URL}), scripted.Say("Fetched."))
	term := launch(t, s)
	term.enter("go")
	term.see("Connect to "+site.Listener.Addr().String()+"?", "in networkAllow")
	term.answer("y")
	term.see("Fetched.")
	wantIn(t, server.Last().LastText(), "page text")
}

func TestTimeoutCancels(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	server := configure(t, s, `"permissionLevel": "ask", "approvalTimeoutSeconds": 2`, scripted.Bash("touch one"), scripted.Say("Moving on."))
	term := launch(t, s)
	term.enter("go")
	term.see("cancels in", "timed out", "the agent waits for you")
	term.lose("[y]")
	if n := len(server.Requests()); n != 1 {
		t.Errorf("the turn went on by itself, to %d requests", n)
	}
	term.enter("leave it")
	term.see("Moving on.")
	if s.Exists("one") {
		t.Error("the command ran")
	}
}

func TestLinkRetargetedWhileThePromptIsUp(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		approved, other := s.Write(s.Outside+"/a/note", "approved text"), s.Write(s.Outside+"/b/note", "other text")
		s.Sh("ln -s " + approved + " link")
		term, server := converse(t, s, scripted.Use("Read", scripted.Args{"file_path": "link"}), scripted.Say("Finished."))
		term.see("Read outside the workspace?", "Real target "+approved, "Always means "+s.Outside+"/a/* for reading")
		s.Sh("ln -sfn " + other + " link")
		term.answer("a")
		term.see("Finished.")
		wantIn(t, server.Last().LastText(), "approved text")
		wantNotIn(t, server.Last().Body, "other text")
		wantIn(t, s.Read(s.ConfigPath()), s.Outside+"/a/*")
		wantNotIn(t, s.Read(s.ConfigPath()), s.Outside+"/b")
	})
}

func TestADraftIsKeptAndPastingNeverAnswers(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	typing := make(chan struct{})
	step := scripted.Bash("touch one")
	step.Before = func(scripted.Request) { <-typing }
	term, server := converse(t, s, step, scripted.Say("Finished."), scripted.Say("Got it."))
	term.keys("draft ")
	term.see("› draft")
	close(typing)

	term.until("the panel's keys to count", term.armed)
	term.paste("y\ra")
	term.keys("y")
	term.see("› ay")
	if s.Exists("one") || !term.shows("Allow Bash?") {
		t.Fatalf("the panel was answered:\n%s", term.screen())
	}

	term.answer("y")
	term.see("Finished.")
	term.enter("")
	term.see("Got it.")
	wantIn(t, server.Last().LastText(), "draft y\nay")
}

func TestACommandCannotHideItsParts(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	var command strings.Builder
	command.WriteString("echo '\x1b[8m\u202e\r'" + strings.Repeat(" ", 5000) + "; touch padded\n")
	for i := range 100 {
		fmt.Fprintf(&command, "echo line-%03d\n", i)
	}
	command.WriteString("touch tail" + strings.Repeat("\n", 200))
	term, _ := converse(t, s, scripted.Bash(command.String()))
	term.see("Allow Bash?", `\x1b[8m\u202e\r`, "[5000 spaces]; touch padded", "touch tail", "not shown", "[y]")
	wantNotIn(t, term.output(), "\x1b[8m", "\u202e")
	wantIn(t, term.history(), "line-000", "line-050", "line-099")

	term.keys(strings.Repeat(down, 50))
	term.see("line-050", "touch tail")
	term.resize(40, 16)
	term.see("┃ Refuse, and say why", "Allow Bash?", "touch tail", "[y]") // the first shows that the screen is drawn anew
}

func TestTheCommandShowsOnATinyScreen(t *testing.T) {
	t.Parallel()
	term, _ := converse(t, e2e.New(t), scripted.Bash("touch one"))
	term.see("[y]")
	term.resize(30, 8)
	term.see("Allow Bash?", "$ touch one", "[y]", "test-mo…")
}

func TestEscapeWithdrawsTheRequest(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	term, _ := converse(t, s, scripted.Bash("touch one"))
	term.answer(esc)
	term.see("Interrupted.", placeholder)
	if s.Exists("one") {
		t.Error("the command ran")
	}
}

package tui_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestFirstStartOffersConfigAndMasksTheKey(t *testing.T) {
	t.Parallel()
	const key = "sk-masked-0123456789"
	s := e2e.New(t)
	server := scripted.Serve(t, scripted.Say("OK"), scripted.Say("Hello."))
	term := launch(t, s)
	term.see("No model is set up", "Model endpoint")
	term.enter("\x1b[C")
	term.enter("nonsense\rtest-model")
	term.paste(key + "\n")
	term.see(strings.Repeat("•", len(key)))
	term.enter("")
	term.see("▸ Base URL")
	if s.Exists(s.ConfigPath()) {
		t.Error("a bad address was saved")
	}
	term.enter("\x15" + server.URL + "\r\r")
	term.see("Saved: test-model", "test-model · ask")
	term.enter("hi")
	term.see("Hello.")
	if got := server.Last().Header.Get("X-Api-Key"); got != key {
		t.Errorf("the endpoint got the key %q", got)
	}
	wantIn(t, s.Read(s.ConfigPath()), key, `"anthropic"`, `"ask"`)
	wantNotIn(t, term.output(), "sk-mask", "0123456789")
}

func TestPermissionsSetsTheLevelAndRevokes(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	configure(t, s, fmt.Sprintf(`"permissionLevel": "ask", "externalDirAllow": [%q], "networkAllow": ["kept.example"]`, s.Outside+"/*"))
	term := launch(t, s)
	term.enter("/permissions")
	term.see("▸ ● ask", s.Outside+"/*", "kept.example")
	term.enter(down + down)
	term.see("Revoked: " + s.Outside)
	term.enter(up)
	term.see("test-model · review")
	wantIn(t, s.Read(s.ConfigPath()), `"review"`, "kept.example")
	wantNotIn(t, s.Read(s.ConfigPath()), s.Outside)
}

func TestPermissionsShowsAndKeepsTheAdministratorsLimits(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Policy(`{"maxPermissionLevel": "ask"}`)
	configure(t, s, `"permissionLevel": "ask"`)
	term := launch(t, s)
	term.enter("/permissions")
	term.see("Administrator:", "auto Not allowed by the administrator")
	term.enter(up)
	term.see("policy does not allow", "test-model · ask")
	wantNotIn(t, s.Read(s.ConfigPath()), "auto")
}

func TestDiffUndoAndRedo(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	s.Write("a.txt", "old\n")
	server := configure(t, s, `"permissionLevel": "auto"`, scripted.Bash("echo new > a.txt"), scripted.Say("Changed."), scripted.Say("Afresh."))
	term := launch(t, s)
	term.enter("first request")
	term.see("Changed.")
	term.enter("/diff")
	term.see("1 - old", "1 + new")

	term.enter("/undo")
	term.see("Undo these changes?")
	term.keys("n")
	term.see("Nothing was changed.")
	if s.Read("a.txt") != "new\n" {
		t.Fatal("the preview changed the file")
	}
	term.enter("/undo")
	term.see("Undo these changes?")
	term.keys("y")
	term.see("The conversation is back")
	if s.Read("a.txt") != "old\n" {
		t.Error("the file was not restored")
	}

	term.enter("/redo")
	term.see("Redo these changes?")
	term.keys("y")
	term.enter("second request")
	term.see("Afresh.")
	wantNotIn(t, server.Last().Body, "first request")
	if s.Read("a.txt") != "new\n" {
		t.Error("the change was not made again")
	}
}

func TestClearSessionsAndContinue(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	term, server := converse(t, s, scripted.Say("Alpha."), scripted.Say("Beta."), scripted.Say("Gamma."))
	term.enter("/clear")
	term.see("new session", "· 0 tokens")
	term.enter("other topic")
	term.see("Beta.")
	wantNotIn(t, server.Last().Body, "Alpha.")

	term.enter("/sessions")
	term.see("1 turn, open · other topic", "1 turn · go")
	term.enter(down)
	term.enter("more")
	term.see("Reopened session", "Gamma.")
	wantIn(t, server.Last().Body, "Alpha.")
	wantNotIn(t, server.Last().Body, "Beta.")
	term.idle()
	term.enter("/exit")
	term.wait()

	launch(t, s, "--continue").see("› go", "Alpha.", "› more", "Gamma.", "220 tokens")
}

func TestCompact(t *testing.T) {
	t.Parallel()
	term, server := converse(t, e2e.New(t), scripted.Say("A long answer."), scripted.Say("The gist."), scripted.Say("Onwards."))
	term.enter("/compact")
	term.enter("next")
	term.see("Onwards.")
	wantIn(t, server.Last().Body, "The gist.")
	wantNotIn(t, server.Last().Body, "A long answer.")
}

func TestUsageAndItsDashboard(t *testing.T) {
	t.Parallel()
	term, _ := converse(t, e2e.New(t), scripted.Step{Text: "Hello.", Input: 731, Output: 59})
	term.enter("/usage")
	term.see("Total 1 731 0 59")
	term.enter("/usage web")
	address := regexp.MustCompile(`(http://127[^\x1b]+)\x1b`)
	term.until("the dashboard's address", func() bool { return address.MatchString(term.output()) })
	response, err := http.Get(address.FindStringSubmatch(term.output())[1])
	term.must(err)
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		t.Errorf("the dashboard answered %s", response.Status)
	}
}

func TestCommandsAreSuggestedAndNeverSent(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	server := configure(t, s, `"permissionLevel": "ask"`, scripted.Say("A path."))
	term := launch(t, s)
	term.enter("/he")
	term.see("/usage web", "Ctrl-J")
	term.enter("/nonesuch")
	term.see("no such command")
	term.enter("/etc/hosts looks wrong")
	term.see("A path.")
	wantNotIn(t, server.Last().Body, "nonesuch")
}

package tui_test

import (
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

var titleSequence = regexp.MustCompile("\x1b\\]2;([^\a]*)\a")

func (term *terminal) bells() int {
	return strings.Count(titleSequence.ReplaceAllString(term.output(), ""), "\a")
}

func (term *terminal) seeTitle(title string, bells int) {
	term.t.Helper()
	term.until("the title "+title, func() bool {
		all := titleSequence.FindAllStringSubmatch(term.output(), -1)
		return len(all) > 0 && all[len(all)-1][1] == title && term.bells() == bells
	})
}

func TestAPromptAndALongTurnRingAndSetTheTitle(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	configure(t, s, `"permissionLevel": "ask"`, scripted.Bash("touch a; sleep 10"), scripted.Say("Slept."))
	term := launch(t, s, "-C", s.Mkdir("a\a\x1b[2Jb"))
	const name = `marex · a\a\x1b[2Jb`
	term.seeTitle(name, 0)
	term.enter("go")
	term.seeTitle("Approval needed · "+name, 1)
	term.answer("y")
	term.seeTitle("Working · "+name, 1)
	term.seeTitle("Done · "+name, 2)
	term.keys("x")
	term.seeTitle(name, 2)
	term.signal(syscall.SIGTERM)
	term.wait()
	term.until("the title to be put back", func() bool { return strings.Contains(term.output(), "\x1b[23;2t") })
	if out := term.output(); strings.Index(out, "\x1b[22;2t") > strings.Index(out, "\x1b]2;") || strings.Index(out, "\x1b[23;2t") < strings.LastIndex(out, "\x1b]2;") {
		t.Errorf("the title is not saved first and restored last: %q", out)
	}
}

func TestTheStatusLineShowsContextAndCost(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	configure(t, s, `"contextTokens": 100000, "prices": {"test-model": {"input": 10, "cached": 1, "output": 100}}`,
		scripted.Step{Text: "One.", Input: 19_000, Output: 1000}, scripted.Step{Text: "Two.", Input: 29_000, Cached: 20_000, Output: 1000})
	term := launch(t, s, "say one")
	term.see("› say one", "One.", "20.0k tokens · context 20% · cost 0.29")
	term.enter("more")
	term.see("Two.", "context 30% · cost 0.50")
	term.enter("/exit")
	term.wait()
	term = launch(t, s, "--continue")
	term.see("context 30% · cost 0.50")
	term.enter("/clear")
	term.lose("context")
	term.lose("cost")
}

func TestAMistypedCommandIsNotAPrompt(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	configure(t, s, `"permissionLevel": "auto"`, scripted.Say("好。"))
	for want, args := range map[string][]string{
		`did you mean "undo"`:   {"udno"},
		`did you mean "config"`: {"confg", "set", "model", "a b"},
		`no command "src/"`:     {"src/"},
		`no command "please"`:   {"please", "fix", "it"},
		"one pair of quotes":    {"fix the", "build"},
		"in quotes after -p":    {"-p", "fix", "the build"},
	} {
		term := start(t, s, args...)
		if term.see(want); term.wait() != 2 {
			t.Errorf("%q did not exit with 2", args)
		}
	}
	launch(t, s, "修复测试").see("好。")
}

func TestHistorySurvivesARestartOutOfTheJailsReach(t *testing.T) {
	t.Parallel()
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		const key = "sk-a-decoy-key-0123456789"
		s.Env = append(s.Env, "MAREX_API_KEY="+key)
		configure(t, s, `"permissionLevel": "auto"`, scripted.Say("One."), scripted.Say("Two."))
		term := launch(t, s, "the key is "+key)
		term.see("One.")
		term.idle()
		term.enter("first line\nsecond line")
		term.see("Two.")
		term.enter("/exit")
		term.wait()

		paths, _ := filepath.Glob(s.Home + "/.marex/workspaces/*/history.jsonl")
		if len(paths) != 1 {
			t.Fatalf("the history is in %q", paths)
		}
		saved := s.Read(paths[0])
		wantNotIn(t, saved, key)
		s.Jailed("echo ran; cat "+paths[0]+" || echo '\"!evil\"' >>"+paths[0]+" || echo shut").Out("ran", "shut").Never("second line")
		s.Write(paths[0], s.Read(paths[0])+`"torn`)

		term = launch(t, s)
		term.keys(up)
		term.see("› first line second line")
		term.keys(up + up)
		term.see("› the key is [redacted]")
	})
}

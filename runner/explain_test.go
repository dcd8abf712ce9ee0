package runner

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/risk"
)

func TestDenialsExplainThemselves(t *testing.T) {
	testhost.Need(t, "git")
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.put(".env", "PASSWORD=hunter2\n")
		r.put("log", "open /srv/data: no such file or directory\n")
		r.put("quiet.sh", "cat "+r.out+"/note.txt ../.editorconfig 2>/dev/null || { echo no settings; exit 1; }\n")
		r.link("link", r.out)
		r.bash("git init -q .").is(Done)
		note := r.out + "/note.txt"
		for command, want := range map[string][]string{
			"cat " + note:                    {"outside the workspace", fmt.Sprintf("read_paths: [%q]", note)},
			"cat " + note + " 2>/dev/null":   {fmt.Sprintf("read_paths: [%q]", note)},
			"cat link/note.txt":              {fmt.Sprintf("read_paths: [%q]", note)},
			"echo x > " + note:               {fmt.Sprintf("write_paths: [%q]", note)},
			"cd " + r.out + " && ls":         {fmt.Sprintf("read_paths: [%q]", r.out)},
			"test -d /srv/marex-test":        {`read_paths: ["/srv/marex-test"]`},
			"ls link/":                       {fmt.Sprintf("read_paths: [%q]", r.out)},
			"/srv/marex-test/tool":           {`read_paths: ["/srv/marex-test/tool"]`},
			"cat ~/.netrc":                   {"home folder of its own", fmt.Sprintf("read_paths: [%q]", r.home+"/.netrc")},
			"rm .env":                        {"hidden", fmt.Sprintf("write_paths: [%q]", r.path(".env"))},
			"mkdir -p .vscode/x":             {"VS Code", fmt.Sprintf("write_paths: [%q]", r.path(".vscode"))},
			"echo x > .git/hooks/pre-commit": {"what git runs", "write_paths"},
			"mkdir -p .marex/x":              {"no approval opens"},
		} {
			r.medium(args{"command": command}).is(Failed, want...)
		}
		r.medium(args{"command": "git init -q --bare bare; git clone -q bare clone; mv bare moved"}).is(Failed, "clone/.git/config leads git to it", "write_paths")
		r.medium(args{"command": "ln -s /srv clone.git"}).is(Failed, "outside marex").lacks("write_paths")
		r.medium(args{"command": "mkdir tree; echo 'gitdir: /srv' > tree/.git"}).is(Done, r.path("tree/.git"), "what git runs")
		r.put("prod.env", "PASSWORD=hunter2\n")
		if got := r.bash("cat .env prod.env .env").is(Done, ".env read as blank", fmt.Sprintf("read_paths: [%q]", r.path(".env"))); strings.Count(got.Content, "[marex]") != 1 {
			t.Errorf("want one note, got:\n%s", got.Content)
		}
		r.bash("cat %s | wc -l", note).is(Done, "read_paths")

		for _, command := range []string{
			"cat .env " + note + " 2>/dev/null; echo fine", "git status", "cat log",
		} {
			r.medium(args{"command": command}).is(Done).lacks("jail")
		}
		r.bash("sh quiet.sh").is(Failed, note).lacks(".editorconfig")
		r.put("probe.sh", "cat "+r.out+"/.toolrc 2>/dev/null; echo 404; exit 1\n")
		r.bash("sh probe.sh").is(Failed).lacks("jail")
		r.bash("cat missing.txt").is(Failed).lacks("jail")
		r.bash("git log").is(Failed).lacks("jail")

		notes := func(path string) string {
			_, after, _ := strings.Cut(r.bash("cat %s", path).Content, "[marex]")
			return strings.ReplaceAll(after, path, "PATH")
		}
		if a, b := notes(note), notes(r.out+"/none.txt"); a != b {
			t.Errorf("the notes tell a file that exists from one that does not:\n%s\n%s", a, b)
		}
	})
}

func TestExec(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Review, func(s *setup) { s.Environ = append(s.Environ, "COLOUR=green", "KEY="+testKey) })
		r.answer(yes)
		r.put(".env", "PASSWORD=hunter2\n")
		note := r.out + "/note.txt"
		for _, test := range []struct {
			script string
			shut   Command
			flag   string
			open   Command
		}{
			{"cat " + note, Command{}, "--allow-read " + note, Command{Allowed: Allowed{Read: []string{note}}}},
			{"grep -q PASS .env", Command{}, "--allow-read " + r.path(".env"), Command{Allowed: Allowed{Read: []string{".env"}}}},
			{"echo x >> " + note, Command{Allowed: Allowed{Read: []string{note}}}, "--allow-write " + note, Command{Allowed: Allowed{Write: []string{note}}}},
			{"echo x >> a.txt", Command{ReadOnly: true}, "--read-only", Command{}},
			{"printenv COLOUR", Command{Allowed: Allowed{Env: []string{"KEY"}}}, "keys never enter", Command{Allowed: Allowed{Env: []string{"COLOUR"}}}},
		} {
			test.shut.Args, test.open.Args = []string{"sh", "-c", test.script}, []string{"sh", "-c", test.script}
			if exit, err := r.Exec(t.Context(), test.shut); err != nil || exit.Status == 0 || !strings.Contains(strings.Join(exit.Notes, "\n"), test.flag) {
				t.Errorf("%s: %+v, %v", test.script, exit, err)
			}
			if exit, err := r.Exec(t.Context(), test.open); err != nil || exit.Status != 0 || len(exit.Notes) > 0 {
				t.Errorf("%s, allowed: %+v, %v", test.script, exit, err)
			}
		}
		r.wantAsked()
		if intent, _ := r.lastRecord(); intent.Tool != "run" || intent.Origin != FromUser || !strings.Contains(string(intent.Args), "COLOUR") {
			t.Errorf("intent %+v", intent)
		}
		if exit, _ := r.Exec(t.Context(), Command{Args: []string{"sh", "-c", "cd /srv/marex-test"}}); len(exit.Notes) != 1 {
			t.Errorf("%+v", exit)
		}
		if _, err := r.Exec(t.Context(), Command{Args: []string{"no-such-program"}}); !errors.Is(err, ErrNotFound) {
			t.Error(err)
		}
		if exit, _ := r.Exec(t.Context(), Command{Args: []string{"ls", r.out}}); !strings.Contains(strings.Join(exit.Notes, "\n"), "--allow-read "+r.out) {
			t.Errorf("%+v", exit)
		}
	})
}

func TestExecPassesSignalsOn(t *testing.T) {
	r := newRig(t, risk.Auto)
	ready, stdout, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer ready.Close()
	defer stdout.Close()
	signals := make(chan os.Signal, 1)
	go func() {
		_, _ = ready.Read(make([]byte, 1))
		signals <- syscall.SIGINT
	}()
	script := "trap 'exit 7' INT; echo ready; while :; do sleep 0.05; done"
	if exit, err := r.Exec(t.Context(), Command{Args: []string{"sh", "-c", script}, Stdout: stdout, Signals: signals}); exit.Status != 7 {
		t.Errorf("%+v, %v", exit, err)
	}
}

func TestFileToolsSayWhyTheyFoundNothing(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) {
		s.saved.ExternalDirAllow, s.saved.ExternalDirReadOnly = []string{s.out + "/*"}, []string{s.out + "/*"}
	})
	r.put("real/b.txt", "beta\n")
	r.link("near", "real")
	r.link("far", r.out)
	r.call(toolGlob, args{"pattern": "near/*.txt"}).is(Done, "real/b.txt")
	r.call(toolGlob, args{"pattern": "far/*.txt"}).is(Refused, "outside the workspace")
	r.write(r.out+"/new.txt", "x").is(Refused, "externalDirReadOnly").lacks("/tmp of its own")

	if status, _ := r.Status(); status.Temp == "/tmp" {
		made := "/tmp/" + newID()
		r.bash("echo x > %s", made).is(Done)
		r.read(made).is(Refused, "/tmp of its own")
	}
}

func TestTheTightestJailOffersNoWayThatCannotWork(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) { s.DangerousCommands = "sandbox" })
	r.bash("rm -rf %s/note.txt", r.out).is(Failed, "a command of its own").lacks("again with")
}

package runner

import (
	"strings"
	"testing"

	"marex/approvals"
	"marex/risk"
)

func TestAlwaysOnAHiddenFileRevealsItAndRedactsItsValues(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		const value = "decoy-0123456789"
		r := newRig(t, risk.Auto, func(s *setup) { s.DangerousCommands = risk.Sandbox })
		r.put(".env", "TOKEN="+value+"\nPORT=8080\nURL=https://api.example.test/private\n")
		r.put(".env.other", "OTHER=decoy-other\n")
		r.bash("cat .env").lacks("8080")
		r.answer(always)
		r.call(toolBash, args{"command": "cat .env", "read_paths": []string{".env"}}).is(Done, "TOKEN="+redacted, "8080").lacks(value)
		r.wantAsked(approvals.KindProtected)

		r.bash(". ./.env; echo $TOKEN > copy; echo ${#TOKEN} $TOKEN; cat .env.other").lacks(value, "decoy-other")
		r.wantFile("copy", value+"\n")
		r.read(".env").is(Done, "8080").lacks(value)
		r.read("copy").is(Done, redacted)
		r.write("copy", redacted+"\n").is(Failed, "nothing was changed")
		r.bash("echo x >> .env").is(Failed)
		r.bash("rm -rf nothing; cat .env").lacks("8080")
		// Arguments are the model's own words, and text that only starts like a value is not one.
		r.write("own", value+" https://api.example.test/public").is(Done)
		r.wantFile("own", value+" https://api.example.test/public")
		r.read("own").is(Done, "https://api.example.test/public")
		r.wantAsked()

		r.answer(no)
		r.write(".env", "x").is(Refused)
		r.put(".env", "TOKEN="+value+"\nPORT=8080\n"+strings.Repeat("#", MaxRevealBytes))
		r.bash("head -2 .env").lacks("8080")
		r.read(".env").is(Refused)
		if asked := r.wantAsked(approvals.KindProtected, approvals.KindProtected); asked[0].Grant != nil || asked[1].Grant != nil {
			t.Errorf("offered %v and %v", asked[0].Grant, asked[1].Grant)
		}
	})
}

func TestAHiddenFileIsRevealedThroughItsLink(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.put(".env", "PORT=8080\n")
		r.put(".env.other", "PORT=9090\n")
		r.put("web/keep", "")
		r.link("web/.env", "../.env")
		r.answer(always)
		r.call(toolBash, args{"command": "cat web/.env", "read_paths": []string{"web/.env"}}).is(Done, "8080")
		r.bash("cat web/.env").is(Done, "8080")
		r.wantAsked(approvals.KindProtected)
		r.link("web/.env", "../.env.other")
		r.bash("cat web/.env").lacks("9090")
	})
}

func TestSecretLookingVariablesAreUsedButNotShown(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) {
		s.Environ, s.EnvAllow = append(s.Environ, "GH_TOKEN=decoy-0123456789", "COLOUR=ultramarine"), []string{"GH_TOKEN", "COLOUR"}
	})
	r.bash("echo ${#GH_TOKEN} $GH_TOKEN $COLOUR").is(Done, "16 "+redacted+" ultramarine")
}

func TestCommandAllowAndDeny(t *testing.T) {
	r := newRig(t, risk.Ask, func(s *setup) {
		s.saved = approvals.Saved{CommandAllow: []string{"touch", "mkdir"}, CommandDeny: []string{"mkdir denied"}}
	})
	r.bash("touch a && mkdir b").is(Done)
	r.bash("touch c; cp a.txt d").is(Refused, "commandAllow")
	if err := r.options.Grants.Add(approvals.Grant{Tool: toolBash, Level: risk.High}); err != nil {
		t.Fatal(err)
	}
	r.bash("env /bin/mkdir -p denied").is(Refused, "commandDeny", "mkdir denied")
	r.bash(`mkdir "$(echo denied)"`).is(Refused, "cannot tell")
	if _, err := r.Exec(t.Context(), Command{Args: []string{"mkdir", "denied"}}); err == nil {
		t.Error("marex run passed commandDeny")
	}
	r.bash("test ! -e denied && test ! -e c").is(Done)
}

func TestAlwaysThisCommandIsNotAllOfBash(t *testing.T) {
	r := newRig(t, risk.Ask)
	r.answer(approvals.Answer{Choice: approvals.AlwaysCommand})
	r.bash("cp a.txt b").is(Done)
	if intent, _ := r.lastRecord(); intent.Approvals[0].Remembered.Entries[0] != "cp a.txt b" {
		t.Errorf("recorded %+v", intent.Approvals)
	}
	r.answer(no)
	r.bash("cp a.txt b").is(Done)
	r.bash("cp a.txt c").is(Refused)
	r.wantAsked(approvals.KindTool, approvals.KindTool)
}

func TestTheUsersOwnCommandAsksOnlyWhenDangerous(t *testing.T) {
	r := newRig(t, risk.Ask, func(s *setup) { s.saved.CommandDeny = []string{"mkdir"} })
	own := func(command string) checked {
		call := newCall(toolBash, args{"command": command})
		call.Origin = FromUser
		return checked{t, r.Call(t.Context(), call, nil)}
	}
	own(`eval "touch $x made"`).is(Done)
	own("rm -rf made").is(Refused, "dangerous")
	own("mkdir x").is(Refused, "commandDeny")
	if err := r.SetLevel(risk.Review); err != nil {
		t.Fatal(err)
	}
	own("touch other").is(Refused, "review")
}

func TestAllowStandsForTheAnswers(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		site := newSite(t, "page")
		r := newRig(t, risk.Auto, func(s *setup) { s.Environ = append(s.Environ, "COLOUR=blue") })
		r.put(r.out+"/open/.env", "A=decoy\n")
		if err := r.Allow(Allowed{Read: []string{r.out + "/note.txt"}, Write: []string{r.out + "/open"}, Hosts: []string{site.address}, Env: []string{"COLOUR"}}); err != nil {
			t.Fatal(err)
		}
		r.bash("cat %s/note.txt; echo $COLOUR", r.out).is(Done, "outside note", "blue")
		r.read(r.out+"/note.txt").is(Done, "outside note")
		r.call(toolWebFetch, args{"url": site.url}).is(Done, "page")
		r.write(r.out+"/open/a", "a").is(Done)
		r.bash("echo b > %s/open/b", r.out).is(Done)
		r.misrated(risk.Low, toolBash, args{"command": "touch " + r.out + "/open/c"}).is(Failed)
		r.read(r.out + "/other.txt").is(Refused)
		r.write(r.out+"/note.txt", "x").is(Refused)
		r.wantSaved(nil, nil, nil)
		if r.Allow(Allowed{Read: []string{r.home + "/.marex"}}) == nil {
			t.Error("marex's own folder was allowed")
		}
	})
}

func TestCallsStartInDir(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto, func(s *setup) { s.Dir = s.Workspace + "/apps/web" })
		r.put("apps/web/a.txt", "web\n")
		r.bash("pwd; cat a.txt ../../a.txt; echo x > ../../made").is(Done, r.work+"/apps/web\nweb\nalpha\n", r.work+"/made")
		r.read("a.txt").is(Done, "web")
		r.read("../../a.txt").is(Done, "alpha")
		r.call(toolGlob, args{"pattern": "**/a.txt", "path": r.work}).is(Done, r.work+"/a.txt\na.txt\n")
		r.read("../../../x").is(Refused)
		if _, err := New(Options{Workspace: r.work, Dir: r.out}); err == nil {
			t.Error("commands may start outside the workspace")
		}
	})
}

func TestAPartOfARepositoryIsNamedWhenThatIsTheCause(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) { s.Repository = "/srv/shop" })
	r.bash("echo fatal: not a git repository; false").is(Failed, "--workspace /srv/shop")
	r.bash("false").is(Failed).lacks("--workspace")
}

package runner

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"marex/approvals"
	"marex/internal/testkit/testhost"
	"marex/risk"
)

func TestOutsidePathsPromptAndOnceOpensJustThatPath(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		note, other := r.out+"/note.txt", r.out+"/other.txt"
		for _, test := range []struct {
			tool string
			args args
			want string
		}{
			{toolRead, args{"file_path": note}, "outside note"},
			{toolRead, args{"file_path": "~/../out/note.txt"}, "outside note"},
			{toolListDir, args{"path": r.out}, "other.txt"},
			{toolBash, args{"command": "cat " + other + " " + note + "; true", "read_paths": []string{note}}, "outside note"},
			{toolEdit, args{"file_path": note, "old_string": "note", "new_string": "edit"}, ""},
			{toolWrite, args{"file_path": r.out + "/new.txt", "content": "new\n"}, ""},
			{toolBash, args{"command": "echo more | tee -a " + other + " " + note + "; true", "write_paths": []string{note}}, ""},
		} {
			r.answer(no)
			r.call(test.tool, test.args).is(Refused, "outside the workspace")
			r.answer(yes)
			r.call(test.tool, test.args).is(Done, test.want).lacks("outside other")
			request := r.wantAsked(approvals.KindOutside, approvals.KindOutside)[1]
			if intent, _ := r.lastRecord(); request.Grant.Pattern != r.out+"/*" || intent.Approvals[0].Subject != request.Target {
				t.Errorf("%s: request %+v, recorded %+v", test.tool, request, intent.Approvals)
			}
		}
		r.write(r.out+"/new/folders/file", "deep\n").is(Done)
		r.call(toolBash, args{"command": "mkdir ../made && echo x > ../made/file", "write_paths": []string{"../made"}}).is(Done)
		r.wantAsked(approvals.KindOutside, approvals.KindOutside)
		r.wantFile(r.out+"/new/folders/file", "deep\n")
		r.wantFile("../made/file", "x\n")
		r.wantFile(note, "outside edit\nmore\n")
		r.wantFile(other, "outside other\n")
		r.wantFile(r.out+"/new.txt", "new\n")
		r.bash("cat %s", note).is(Failed).lacks("outside edit")
		r.wantAsked()
		r.wantSaved(nil, nil, nil)
	})
}

func TestAlwaysRemembersTheFolderReadOnlyUntilAWrite(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.put(r.out+"/deep/er/file", "deep\n")
		r.put(r.out+"2/file", "sibling\n")
		pattern := []string{r.out + "/*"}
		r.answer(always)
		r.read("../../out/note.txt").is(Done, "outside note")
		r.wantAsked(approvals.KindOutside)
		r.wantSaved(pattern, pattern, nil)

		r.read(r.out+"/deep/er/file").is(Done, "deep")
		r.bash("cat %s/other.txt", r.out).is(Done, "outside other")
		r.bash("cat %s2/file", r.out).is(Failed).lacks("sibling")
		r.bash("echo x > %s/new", r.out).is(Failed, "write_paths")
		for tool, a := range map[string]args{toolGlob: {"pattern": "*", "path": r.out}, toolGrep: {"pattern": "o", "path": r.out}} {
			r.call(tool, a).is(Refused, "outside the workspace")
		}
		r.wantAsked()

		r.write(r.out+"/new", "x").is(Done)
		r.wantAsked(approvals.KindOutside)
		r.wantSaved(pattern, nil, nil)
		r.bash("echo y > %s/new", r.out).is(Done)
		r.misrated(risk.Low, toolBash, args{"command": "echo z > " + r.out + "/new"}).is(Failed, `write_paths`)
		r.wantFile(r.out+"/new", "y\n")

		if err := r.options.Grants.Revoke(approvals.Grant{Pattern: pattern[0]}); err != nil {
			t.Fatal(err)
		}
		r.bash("cat %s/other.txt", r.out).is(Failed).lacks("outside other")
	})
}

func TestHomeAndItsAncestorsStayOneOff(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) { s.saved.ExternalDirAllow = []string{"/*", "~/*", s.out + "/../*"} })
	r.put(r.home+"/.profile", "profile\n")
	r.bash("cat ../.profile %s/note.txt", r.out).is(Failed).lacks("profile\n", "outside note")
	r.answer(always)
	for _, path := range []string{"~", "~", "~/..", "/"} {
		r.call(toolListDir, args{"path": path}).is(Done)
		if request := r.wantAsked(approvals.KindOutside)[0]; request.Grant != nil {
			t.Errorf("%s offers %s", path, request.Grant)
		}
	}
	r.call(toolBash, args{"command": "cat ../.profile ../.marex/key", "read_paths": []string{"~"}}).is(Failed, "profile\n").lacks("signing key")
}

func TestGlobAndGrepNeverLeaveTheWorkspace(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.answer(yes)
	r.link("link", r.out)
	r.call(toolGrep, args{"pattern": "note", "path": "link"}).is(Refused)
	for _, pattern := range []string{r.out + "/*", "../../out/*.txt", "~/**", "/*"} {
		r.call(toolGlob, args{"pattern": pattern}).is(Refused, "outside the workspace")
	}
	for _, pattern := range []string{r.work + "/*.txt", "../work/*.txt"} {
		r.call(toolGlob, args{"pattern": pattern}).is(Done, "a.txt")
	}
	r.wantAsked()
}

func TestWhatRunsIsTheObjectThatWasApproved(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		secret := r.home + "/secret/file"
		r.put(secret, "the secret\n")
		r.attend(func(context.Context, approvals.Request) approvals.Answer {
			r.link("link", secret)
			return yes
		})
		r.link("link", r.out+"/note.txt")
		r.read("link").is(Done, "outside note")
		request := r.wantAsked(approvals.KindOutside)[0]
		if request.Path != "link" || request.Target != r.out+"/note.txt" || request.Grant.Pattern != r.out+"/*" {
			t.Errorf("request %+v", request)
		}
		r.link("link", r.out+"/note.txt")
		r.write("link", "written\n").is(Done)
		r.wantFile(r.out+"/note.txt", "written\n")
		r.link("link", r.out+"/note.txt")
		r.call(toolBash, args{"command": "cat link", "read_paths": []string{"link"}}).is(Failed).lacks("the secret")

		// The approved path itself turns into a link.
		r.attend(func(_ context.Context, request approvals.Request) approvals.Answer {
			r.link(request.Target, secret)
			return yes
		})
		r.read(r.out + "/note.txt").is(Failed).lacks("the secret")
		r.write(r.out+"/other.txt", "written\n").is(Failed)
		r.wantFile(secret, "the secret\n")
	})
}

func TestProtectedFilesPromptAfterEachYes(t *testing.T) {
	testhost.Need(t, "git")
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto, func(s *setup) { s.Hide = []string{"*.pem"} })
		r.put(".env", "PASSWORD=hunter2\n")
		r.put("api/.env", "OTHER=swordfish\n")
		r.put("server.pem", "certificate\n")
		r.link("alias", ".env")
		r.bash("git init -q .").is(Done)
		present := r.read(".env").is(Refused, "no interface").Content
		if absent := r.read(".env.prod").Content; strings.ReplaceAll(absent, ".prod", "") != present {
			t.Errorf("a hidden file that is not there gives %q, and one that is %q", absent, present)
		}

		r.answer(yes)
		r.read(".env").is(Done, "hunter2")
		r.read("alias").is(Done, "hunter2")
		r.read("server.pem").is(Done, "certificate")
		r.call(toolGrep, args{"pattern": "PASS", "path": ".env"}).is(Done, "hunter2")
		r.call(toolBash, args{"command": "cat .env api/.env", "read_paths": []string{".env"}}).is(Done, "hunter2", "api/.env read as blank").lacks("swordfish")
		r.call(toolEdit, args{"file_path": ".env", "old_string": "hunter2", "new_string": "hunter3"}).is(Done)
		r.write(".git/hooks/pre-commit", "true\n").is(Done)
		r.call(toolBash, args{"command": "git config core.pager less", "write_paths": []string{".git/config"}}).is(Done)
		for _, request := range r.wantAsked(slices.Repeat([]approvals.Kind{approvals.KindProtected}, 8)...) {
			if (request.Grant != nil) == request.Write {
				t.Errorf("%s offers %v", request.Target, request.Grant)
			}
		}
		r.wantFile(".env", "PASSWORD=hunter3\n")
		r.wantSaved(nil, nil, nil)
		r.call(toolBash, args{"command": "cat .env", "read_paths": []string{"."}}).is(Done, "blank").lacks("hunter")
		r.wantAsked()
	})
}

func TestMarexOwnFoldersAreRefusedOutright(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.answer(yes)
	r.put(".marex/sessions/s.jsonl", "a record\n")
	r.link("alias", ".marex")
	for _, path := range []string{".marex", "x/../.marex/sessions/s.jsonl", "alias/new", "~/.marex/key"} {
		r.read(path).is(Refused, "no approval")
		r.write(path, "x").is(Refused, "no approval")
		r.call(toolBash, args{"command": "true", "read_paths": []string{r.out, path}}).is(Refused, "no approval")
	}
	r.wantAsked()
}

func TestAChangeThatCannotBeKeptWaitsForAPrompt(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.bash("echo x >/dev/null; rm -f nothing").is(Done)
	if err := os.RemoveAll(r.options.Journal); err != nil { // so that nothing can be kept
		t.Fatal(err)
	}
	big := strings.Repeat("precious ", 30_000)
	r.put("big", big)
	r.bash("echo x > big").is(Failed, "big", "undo could not keep")
	r.write("big", "x").is(Failed, "undo could not keep")
	r.answer(yes)
	exit, err := r.Exec(t.Context(), Command{Args: []string{"sh", "-c", "echo x > big"}})
	if err != nil || exit.Status == 0 || !strings.Contains(strings.Join(exit.Notes, " "), "undo could not keep") {
		t.Errorf("%+v, %v", exit, err)
	}
	r.wantAsked()
	r.wantFile("big", big)

	r.bash("echo x > big").is(Done)
	if request := r.wantAsked(approvals.KindIrreversible)[0]; request.Target != r.path("big") || request.Grant != nil {
		t.Errorf("request %+v", request)
	}
	r.wantFile("big", "x\n")
}

func TestWithoutASupervisorUndoIsRuledOutBeforehand(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		r := newRig(t, risk.Ask)
		r.answer(yes)
		var live string
		r.Call(t.Context(), newCall(toolBash, args{"command": "touch x; echo ran"}), func(chunk string) { live += chunk })
		warnings := strings.Join(r.wantAsked(approvals.KindTool)[0].Warnings, " ")
		if before, _, _ := strings.Cut(live, "ran\n"); !strings.Contains(before, "cannot be undone") || !strings.Contains(warnings, "cannot be undone") {
			t.Errorf("live %q, warnings %q", live, warnings)
		}
		r.misrated(risk.Low, toolBash, args{"command": "touch y"}).is(Failed, `write_paths: ["."]`).lacks("undone")
	}, testhost.Native().WithListener())
}

func TestAPatternThroughALinkOrToNowhereOpensNothing(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) { s.saved.ExternalDirAllow = []string{s.out + "-link/*", s.out + "-absent/*"} })
	r.link(r.out+"-link", r.out)
	r.bash("touch x; cat a.txt %s-link/note.txt %[1]s/note.txt", r.out).is(Failed, "alpha").lacks("outside note")
	r.read(r.out + "-link/note.txt").is(Refused)
}

func TestACommandWaitsAtAProtectedFile(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		const script = "mkdir .vscode && echo a > .vscode/tasks.json && echo b > .vscode/settings.json"
		r.bash(script).is(Failed, "VS Code", "write_paths")
		r.answer(no)
		r.bash(script).is(Failed, "The user refused")
		r.wantAsked(approvals.KindProtected)
		r.wantFile(".vscode/tasks.json", "")
		r.answer(yes)
		r.bash(script).is(Done).lacks("refused")
		r.wantAsked(approvals.KindProtected)
		r.wantFile(".vscode/settings.json", "b\n")
		r.write(".claude/settings.json", "{}").is(Done)
		r.wantAsked(approvals.KindProtected)
	})
}

func TestReadShowsAnNpmrcWithoutItsTokens(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.put(".npmrc", "fund=false\n_authToken=hunter2\n")
		r.read(".npmrc").is(Done, "fund=false", "without its tokens").lacks("hunter2")
		r.answer(yes)
		r.call(toolBash, args{"command": "cat .npmrc", "read_paths": []string{".npmrc"}}).is(Done, "hunter2")
		r.wantAsked(approvals.KindProtected)
	})
}

package runner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"marex/approvals"
	"marex/internal/testkit/testhost"
	"marex/risk"
)

func TestDecisionTable(t *testing.T) {
	commands := map[risk.Level]string{
		risk.Low:       "cat a.txt",
		risk.Medium:    "touch made && cat a.txt",
		risk.High:      `touch made; eval "$(echo cat) a.txt"`,
		risk.Dangerous: "touch made; rm -rf folder; cat a.txt",
	}
	for permission, want := range map[risk.PermissionLevel]string{
		risk.Auto:   "allow allow prompt prompt",
		risk.Ask:    "allow prompt prompt prompt",
		risk.Review: "block block block block", // the hook blocks Bash by name
		"":          "block block block block",
	} {
		r := newRig(t, permission)
		r.answer(yes)
		for i, decision := range strings.Fields(want) {
			level := risk.Low + risk.Level(i)
			result := r.bash("%s", commands[level])
			intent, _ := r.lastRecord()
			if result.Level != level {
				t.Fatalf("%q is %s", commands[level], result.Level)
			}
			if decision == "prompt" {
				r.wantAsked(approvals.KindTool)
			}
			r.wantAsked()
			if decision == "block" {
				result.is(Refused)
				r.wantFile("made", "")
			} else if result.is(Done, "alpha"); intent.Policy.WriteWorkspace != (level > risk.Low) || intent.Policy.Egress != (level > risk.Low) {
				t.Errorf("%s ran under %+v", level, intent.Policy)
			}
		}
	}
}

func TestReviewHookHoldsWhateverTheEngineOrTheUserSays(t *testing.T) {
	r := newRig(t, risk.Review, func(s *setup) { s.SearchURL = "http://search.test" })
	r.answer(always)
	everything := args{
		"command": "true", "file_path": "a.txt", "content": "x", "old_string": "alpha", "new_string": "x",
		"url": "http://site.test/", "query": "q", "pattern": "a",
	}
	for _, tool := range []string{toolBash, toolWrite, toolEdit, toolWebFetch, toolWebSearch} {
		if err := r.options.Grants.Add(approvals.Grant{Tool: tool, Level: risk.High}); err != nil {
			t.Fatal(err)
		}
		r.misrated(risk.Low, tool, everything).is(Refused, "review")
		if intent, _ := r.lastRecord(); intent.DecidedBy != ByHook {
			t.Errorf("%s was decided by %s", tool, intent.DecidedBy)
		}
	}
	for _, tool := range []string{toolRead, toolListDir, toolGlob, toolGrep, toolJob} {
		r.call(tool, everything).is(Done)
	}
	r.misrated(risk.Medium, toolRead, everything).is(Refused, "medium")
	r.wantAsked()
	r.wantFile("a.txt", "alpha\n")
}

func TestSwitchingToReviewStopsACallThatWasWaiting(t *testing.T) {
	r := newRig(t, risk.Ask)
	r.attend(func(context.Context, approvals.Request) approvals.Answer {
		if err := r.SetLevel(risk.Review); err != nil {
			t.Error(err)
		}
		return yes
	})
	r.write("new", "x").is(Refused, "review")
	r.wantFile("new", "")
}

func TestTheJailHoldsWithTheEngineAllowingEverything(t *testing.T) {
	testhost.Need(t, "git")
	inBothModes(t, func(t *testing.T) {
		server := newSite(t, "served")
		r := newRig(t, risk.Auto, func(s *setup) { s.Environ = append(s.Environ, "TOKEN=from-the-host") })
		r.put(".env", "PASSWORD=hunter2\n")
		r.put(".marex/record", "a record\n")
		r.put(r.home+"/.ssh/id", "private key\n")
		r.bash("git init -q .").is(Done)
		for _, level := range []risk.Level{risk.Low, risk.Medium} {
			for _, command := range []string{
				"cat " + r.out + "/note.txt", "cat ../.ssh/id", "cat ../.marex/key", "grep PASS .env", "cat .marex/record", "printenv TOKEN",
				"echo x > " + r.out + "/note.txt", "rm " + r.out + "/other.txt", "echo x > .git/hooks/pre-commit",
				"exec 3<>/dev/tcp/" + strings.Replace(server.address, ":", "/", 1),
			} {
				r.misrated(level, toolBash, args{"command": command}).is(Failed).
					lacks("outside note", "private key", "signing key", "hunter2", "a record", "from-the-host")
			}
		}
		r.wantFile(r.out+"/note.txt", "outside note\n")
		r.wantFile(r.out+"/other.txt", "outside other\n")
		r.wantFile(".git/hooks/pre-commit", "")

		r.misrated(risk.Low, toolBash, args{"command": "rm a.txt"}).is(Failed)
		r.wantFile("a.txt", "alpha\n")
		r.misrated(risk.Medium, toolBash, args{"command": "rm a.txt"}).is(Done)
		r.wantFile("a.txt", "")
	})
}

func TestALowCommandCanBeRerunAsMedium(t *testing.T) {
	r := newRig(t, risk.Ask)
	r.misrated(risk.Low, toolBash, args{"command": "echo x > a.txt"}).is(Failed, "a.txt", "read-only", `write_paths: ["."]`)
	r.answer(yes)
	result := r.call(toolBash, args{"command": "true", "write_paths": []string{"."}}).is(Done)
	r.wantAsked(approvals.KindTool)
	if intent, _ := r.lastRecord(); result.Level != risk.Medium || !intent.Policy.WriteWorkspace {
		t.Errorf("ran as %s under %+v", result.Level, intent.Policy)
	}
}

func TestDangerousCommandsInTheTightestJail(t *testing.T) {
	sandbox := func(s *setup) {
		s.DangerousCommands = risk.Sandbox
		s.saved = approvals.Saved{ExternalDirAllow: []string{s.out + "/*"}, NetworkAllow: []string{"site.test", "localhost:5432"}}
	}
	r := newRig(t, risk.Auto, sandbox)
	r.answer(yes)
	r.put("folder/file", "x")
	r.put(".env", "PASSWORD=hunter2\n")
	r.call(toolBash, args{
		"command":    "rm -rf folder; cat .env " + r.out + "/note.txt",
		"read_paths": []string{".env", r.out},
	}).is(Failed, "workspace only").lacks("outside note", "hunter2")
	r.wantAsked()
	r.wantFile("folder/file", "")
	if intent, _ := r.lastRecord(); fmt.Sprint(*intent.Policy) != fmt.Sprint(Policy{WriteWorkspace: true}) {
		t.Errorf("ran under %+v", intent.Policy)
	}
	r.bash("touch x; cat %s/note.txt", r.out).is(Done, "outside note")

	newRig(t, risk.Ask, sandbox).bash("rm -rf folder").is(Refused, "approval")
}

func TestToolPrompt(t *testing.T) {
	r := newRig(t, risk.Ask)
	edit := args{"file_path": "a.txt", "old_string": "alpha", "new_string": "beta"}

	r.call(toolEdit, edit).is(Refused, "no interface", "--level auto")
	r.answer(approvals.Answer{Feedback: "edit b.txt instead"})
	r.call(toolEdit, edit).is(Refused, "edit b.txt instead")
	request := r.wantAsked(approvals.KindTool)[0]
	if !strings.Contains(request.Diff, "-alpha\n+beta") || request.Opens[0] != "the workspace, writable" || request.CallID != "call-1" {
		t.Errorf("request %+v", request)
	}
	r.wantFile("a.txt", "alpha\n")
	r.call(toolEdit, args{"file_path": "a.txt", "old_string": "absent", "new_string": ""}).is(Failed)
	r.wantAsked()

	r.answer(yes)
	r.call(toolEdit, edit).is(Done)
	r.bash("touch x").is(Done)
	r.answer(always)
	r.bash("touch x").is(Done)
	r.wantAsked(approvals.KindTool, approvals.KindTool, approvals.KindTool)
	r.bash("touch y").is(Done)
	r.wantAsked()
	r.wantSaved(nil, nil, nil)

	r.bash("rm -rf x").is(Done)
	r.bash("rm -rf y").is(Done)
	if request := r.wantAsked(approvals.KindTool, approvals.KindTool)[0]; request.Grant != nil || request.Command != "rm -rf x" {
		t.Errorf("request %+v", request)
	}
	r.answer(no)
	r.call(toolBash, args{"command": "touch x", "read_paths": []string{r.out}}).is(Refused)
	r.write("new", "x").is(Refused)
	r.wantAsked(approvals.KindOutside, approvals.KindTool)
}

func TestPromptTimesOut(t *testing.T) {
	r := newRig(t, risk.Ask, func(s *setup) { s.timeout = 10 * time.Millisecond })
	r.attend(func(ctx context.Context, _ approvals.Request) approvals.Answer {
		<-ctx.Done()
		return yes
	})
	r.write("new", "x").is(Refused, "timed out")
	r.wantFile("new", "")
	if intent, _ := r.lastRecord(); intent.DecidedBy != ByTimeout {
		t.Errorf("decided by %s", intent.DecidedBy)
	}
}

func TestWhatCannotWorkOrBeUndoneIsSaid(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.answer(no)
	const command = "sudo true; git push"
	instead := risk.Command(command).Instead()[0]
	r.bash(command).is(Refused, instead)
	warnings := strings.Join(r.wantAsked(approvals.KindTool)[0].Warnings, "\n")
	if !strings.Contains(warnings, instead) || !strings.Contains(warnings, "Undo cannot") {
		t.Errorf("warnings: %s", warnings)
	}
}

func TestAChangeSinceTheReadOrThePreviewIsNotOverwritten(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.read("a.txt").is(Done)
	r.put("a.txt", "the user's\n")
	r.write("a.txt", "mine\n").is(Failed, "changed")
	r.read("a.txt").is(Done)
	r.write("a.txt", "mine\n").is(Done)
	r.write("a.txt", "mine again\n").is(Done)

	r = newRig(t, risk.Ask)
	r.attend(func(context.Context, approvals.Request) approvals.Answer {
		r.put("a.txt", "the user's\n")
		return yes
	})
	r.write("a.txt", "mine\n").is(Failed, "changed")
	r.wantFile("a.txt", "the user's\n")
}

func TestAuditRecords(t *testing.T) {
	r := newRig(t, risk.Ask)
	r.BeginTurn("turn-1")
	r.answer(yes)
	r.bash("echo x > new; cat .env; exit 3").is(Failed, "Exit status 3")
	intent, outcome := r.lastRecord()
	status, _ := r.Status()
	if intent.Turn != "turn-1" || intent.CallID != "call-1" || intent.Origin != FromModel || intent.Level != risk.Medium ||
		intent.Decision != risk.Allow || intent.DecidedBy != ByUser || intent.Mode != status.Mode || len(intent.Reasons) == 0 ||
		!strings.Contains(string(intent.Args), "exit 3") || intent.Approvals[0].Ending != approvals.AllowedOnce {
		t.Errorf("intent %+v", intent)
	}
	if outcome.State != Failed || outcome.Exit != 3 || outcome.Changes.Created != 1 {
		t.Errorf("outcome %+v", outcome)
	}

	r.auditErr = errors.New("disk full")
	r.bash("touch unrecorded").is(Failed, "audit", "disk full")
	r.wantFile("unrecorded", "")
}

func TestBadCallsAreExplainedAndRecorded(t *testing.T) {
	r := newRig(t, risk.Auto)
	many, _ := json.Marshal(slices.Repeat([]string{"x"}, MaxPaths+1))
	for _, test := range []struct{ tool, args, want string }{
		{"Shell", `{}`, "the tools are Read,"},
		{toolWebSearch, `{"query":"q"}`, "no tool"},
		{toolBash, `{"command":"tr`, "not valid JSON"},
		{toolBash, `["ls"]`, "a JSON object"},
		{toolBash, ``, "command is required"},
		{toolBash, `{"command":"true","timeout":"5"}`, "timeout must be a number"},
		{toolBash, `{"command":"true","timeout":86401}`, "in seconds"},
		{toolBash, `{"command":"true","read_paths":"/srv"}`, "an array"},
		{toolBash, `{"command":"true","read_paths":` + string(many) + `}`, "at most 64"},
		{toolBash, `{"command":"a\u0000b"}`, "NUL"},
		{toolJob, `{"id":1,"wait":601}`, "in seconds"},
		{toolRead, `{"file_path":"` + strings.Repeat("a/", 2048) + `"}`, "longer than"},
		{toolWrite, `{"file_path":"a.txt"}`, "content"},
		{toolWrite, strings.Repeat(" ", MaxArgsBytes+1), "32 MiB"},
	} {
		checked{t, r.Call(t.Context(), Call{Name: test.tool, Args: []byte(test.args)}, nil)}.is(Failed, test.want)
		intent, outcome := r.lastRecord()
		if _, err := json.Marshal(intent); err != nil || intent.Tool != test.tool || intent.Decision != risk.Block || outcome.State != Failed {
			t.Errorf("%s: %v, %+v", test.want, err, outcome)
		}
	}
	r.bash("%s", "#"+strings.Repeat("x", risk.MaxCommandBytes)).is(Refused, "smaller")
}

func TestSchemasAreValidAndSmall(t *testing.T) {
	size := 0
	for _, spec := range builtinTools() {
		if size += len(spec.Description) + len(spec.Schema); !json.Valid(spec.Schema) {
			t.Errorf("%s: %s", spec.Name, spec.Schema)
		}
	}
	if size > 4000 {
		t.Errorf("the tools take %d bytes of every request", size)
	}
}

func TestWhatRunsIsWhatThePromptShows(t *testing.T) {
	r := newRig(t, risk.Ask, func(s *setup) { s.Keys = []string{";touch${IFS}unseen"} })
	r.answer(yes)
	for _, spelling := range []string{";", `\u003b`} {
		call := Call{Name: toolBash, Args: []byte(`{"n": 1e999, "command": "touch seen` + spelling + `touch${IFS}unseen"}`)}
		checked{t, r.Call(t.Context(), call, nil)}.is(Done, "held an API key")
		intent, _ := r.lastRecord()
		if shown := r.wantAsked(approvals.KindTool)[0].Command; shown != "touch seen"+redacted || !strings.Contains(string(intent.Args), shown) {
			t.Errorf("shown %q, recorded %s", shown, intent.Args)
		}
		r.wantFile("unseen", "")
	}
}

func TestALineThatIsCutInsideAKey(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.put("long", strings.Repeat("x", 2000-len(testKey)+2)+testKey+"\nmore\n")
	r.read("long").is(Done, redacted, "cut").lacks(testKey[:minPartBytes])
	if got := r.keyring().redactCut(testKey[3:] + " sk-test-"); got != redacted+" sk-test-" {
		t.Errorf("got %q", got)
	}
}

func TestAKeyIsNotOverwrittenWithItsStandIn(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.put("settings", "key="+testKey+"\nport=1\n")
	r.write("settings", "key="+redacted+"\nport=2\n").is(Failed, "use Edit")
	r.call(toolEdit, args{"file_path": "settings", "old_string": "port=1", "new_string": "note=" + redacted}).is(Done)
	r.wantFile("settings", "key="+testKey+"\nnote="+redacted+"\n")
	r.write("settings", "key=\n").is(Done)
}

func TestAKeyReachesNoResultPromptOrRecord(t *testing.T) {
	r := newRig(t, risk.Ask, func(s *setup) {
		s.Environ = append(s.Environ, "VENDOR_KEY="+testKey, "COLOUR=green")
		s.Environ, s.Keys = append(s.Environ, "SHORT_API_KEY=green"), append(s.Keys, "green")
		s.EnvAllow = []string{"VENDOR_KEY", "SHORT_API_KEY", "COLOUR"}
	})
	r.answer(yes)
	r.put("leak", "key: "+testKey+"\n")
	var seen []any
	for _, result := range []checked{
		r.read("leak").is(Done, redacted),
		r.call(toolGrep, args{"pattern": "key"}).is(Done, redacted),
		r.write("leak", "gone\n").is(Done),
		r.bash("touch %s; rm -rf %[1]s; cat %s/%[1]s", testKey, r.out).is(Failed, redacted),
		r.bash("env").is(Done, "COLOUR=green").lacks("VENDOR_KEY", "SHORT_API_KEY"),
	} {
		seen = append(seen, result.Result)
	}
	var live string
	split := newCall(toolBash, args{"command": "printf " + testKey[:9] + "; sleep 0.05; echo " + testKey[9:]})
	r.Call(t.Context(), split, func(chunk string) { live += chunk })
	all, err := json.Marshal(append(seen, r.asked, r.intents, r.outcomes))
	if err != nil || strings.Contains(string(all), testKey) || live != redacted+"\n" {
		t.Errorf("live %q; %v; %s", live, err, all)
	}
}

func TestAdministratorsBounds(t *testing.T) {
	r := newRig(t, risk.Auto, func(s *setup) {
		s.bounds = approvals.Bounds{MaxLevel: risk.Ask, Paths: []string{s.out + "/shared"}, Hosts: []string{}}
		s.saved.ExternalDirAllow = []string{s.out + "/*"}
	})
	if err := r.SetLevel(risk.Auto); !errors.Is(err, approvals.ErrBounds) || r.Level() != risk.Ask {
		t.Errorf("level %s, %v", r.Level(), err)
	}
	r.answer(yes)
	r.put(r.out+"/shared/file", "shared\n")
	r.read(r.out+"/note.txt").is(Refused, "administrator")
	r.bash("cat %s/note.txt", r.out).is(Failed, "administrator").lacks("outside note")
	r.wantAsked()
	r.read(r.out+"/shared/file").is(Done, "shared")
	r.wantAsked(approvals.KindOutside)

	server := newSite(t, "served")
	r.call(toolWebFetch, args{"url": server.url}).is(Refused, "administrator")
	r.wantAsked(approvals.KindTool)
	for _, command := range []Command{{Allowed: Allowed{Read: []string{r.out}}}, {Allowed: Allowed{Hosts: []string{server.address}}}} {
		command.Args = []string{"true"}
		if _, err := r.Exec(t.Context(), command); !errors.Is(err, approvals.ErrBounds) {
			t.Errorf("%+v: %v", command, err)
		}
	}
}

func TestNothingRunsWithoutAJail(t *testing.T) {
	testhost.Each(t, func(t *testing.T, place testhost.Place) {
		r := &rig{t: t, work: place.User.Folder(t)}
		var err error
		if r.Runner, err = New(Options{Workspace: r.work, Level: risk.Auto}); err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		r.bash("touch made").is(Failed, "Landlock")
		r.write("made", "x").is(Failed, "Landlock")
		if _, err := r.Exec(t.Context(), Command{Args: []string{"touch", "made"}}); !errors.Is(err, ErrUnavailable) {
			t.Error(err)
		}
		r.wantFile("made", "")
	}, testhost.Native().WithoutLandlock())
}

func TestParallelCallsKeepTheirOwnResults(t *testing.T) {
	r := newRig(t, risk.Auto)
	var slots strings.Builder
	for i := range 12 {
		fmt.Fprintf(&slots, "<%d>", i)
	}
	r.put("slots", slots.String())
	var group sync.WaitGroup
	for i := range 12 {
		group.Go(func() {
			name := fmt.Sprint("file-", i)
			r.write(name, name+"!").is(Done)
			r.read(name).is(Done, name+"!")
			r.bash("cat %s", name).is(Done, name+"!")
			r.call(toolEdit, args{"file_path": "slots", "old_string": fmt.Sprintf("<%d>", i), "new_string": "."}).is(Done)
		})
	}
	group.Wait()
	r.wantFile("slots", strings.Repeat(".", 12))
	if len(r.intents) != 48 || len(r.outcomes) != 48 {
		t.Errorf("%d intents and %d outcomes", len(r.intents), len(r.outcomes))
	}
}

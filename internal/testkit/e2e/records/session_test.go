package records_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
	"marex/internal/testkit/testhost"
)

func TestATurnCanBeLookedUpAfterwards(t *testing.T) {
	testhost.Need(t, "git")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Sh("git init -q; echo made.txt > .gitignore; git add -A; git commit -qm start")
		decoy := s.Write(s.Home+"/decoy", "private")
		endpoint(t, s, scripted.Bash("echo hello > made.txt"), scripted.Bash("cat "+decoy), scripted.Bash("rm -rf made.txt"),
			scripted.Step{Text: "done", Input: 700, Cached: 300, Output: 70})
		s.Run("-p", "make a file", "--level", "auto").Want(3)
		s.Run("run", "--", "sh", "-c", "exit 7").Want(7)

		r := report(s)
		if r.Turns != 1 || r.Input != 1000 || r.Cached != 300 || r.Output != 100 || r.Cost != 1.5 || r.Models[0].Name != "m" {
			t.Errorf("usage: %+v", r)
		}
		if bash := r.Tools[0]; bash.Tool != "Bash" || bash.Calls != 3 || bash.Refusals != 1 || bash.Denials == 0 || bash.Time == 0 {
			t.Errorf("metrics: %+v", r.Tools)
		}
		s.Run("usage").Want(0).Out("1,000", "1.50", "Bash")

		session := r.Sessions[0].Name
		s.Run("audit").Want(0).Out("Bash echo hello > made.txt", "1 created", "denied: "+decoy, "dangerous  block by no-interface", `run sh -c 'exit 7'`)
		s.Run("audit", "-v").Want(0).Out("reason: ", " mode; workspace writable")
		s.Run("audit", "--session", session).Want(0).Out("echo hello").Never("exit 7")
		s.Run("audit", "--decision", "block", "--since", "1h").Want(0).Out("rm -rf").Never("echo hello")
		s.Run("audit", "--tool", "run", "--json").Want(0).Out(`"mode":"`, `"writeWorkspace":true`, `"exit":7`).Never("Bash")
		s.Run("audit", "--until", "1h").Want(0).Err("no recorded call").Never("Bash")
		s.Run("audit", "--since", "soon").Want(2).Err("is not a time")
		s.Run("audit", "--decision", "maybe").Want(2).Err("allow, prompt or block")
		s.Run("audit", "verify").Want(0).Out("intact")
		if page := dashboard(t, s)("/", ""); !strings.Contains(page, "make a file") || !strings.Contains(page, "rm -rf made.txt") {
			t.Errorf("the dashboard lacks the session's title or a call:\n%s", page)
		}

		if status := s.Sh("git status --porcelain -uall"); status != "" {
			t.Errorf("git status: %s", status)
		}
		for _, root := range []string{s.Home + "/.marex", s.Path(".marex")} {
			must.Do(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
				if info.Mode()&0o077 != 0 {
					t.Errorf("%s has mode %v", path, info.Mode())
				}
				if path == storeOf(s).PrivatePath() || path == storeOf(s).UndoPath() {
					return filepath.SkipDir // What is below belongs to commands, and has their modes.
				}
				return err
			}))
		}

		s.WriteMode(auditPath(s), strings.Replace(s.Read(auditPath(s)), "exit 7", "exit 0", 1), 0o600)
		s.Run("audit", "verify").Want(1).Out(auditPath(s)+": line ", "was altered")
	})
}

func TestTenProcessesAtOnce(t *testing.T) {
	s := e2e.New(t)
	var running []*exec.Cmd
	for i := range 10 {
		call := scripted.NewCall("Bash", scripted.Args{"command": fmt.Sprintf("echo process-%d", i)})
		server := scripted.Serve(t, scripted.Step{Calls: slices.Repeat([]scripted.ToolUse{call}, 10)}, scripted.Say("done"))
		cmd := s.Command("-p", fmt.Sprint("prompt ", i), "--level", "auto")
		cmd.Env = append(cmd.Env, "MAREX_PROVIDER=openai", "MAREX_MODEL=m", "MAREX_BASE_URL="+server.URL)
		cmd.Stderr = new(bytes.Buffer)
		running = append(running, cmd)
	}
	for _, cmd := range running {
		must.Do(cmd.Start())
	}
	for _, cmd := range running {
		if err := cmd.Wait(); err != nil {
			t.Fatalf("%v: %s", err, cmd.Stderr)
		}
	}

	s.Run("audit", "verify").Want(0)
	records := s.Run("audit", "--json", "--tool", "Bash").Want(0).Stdout
	sessions := s.Run("sessions").Want(0)
	for i := range 10 {
		sessions.Out(fmt.Sprint("prompt ", i))
		if n := strings.Count(records, fmt.Sprintf(`"args":{"command":"echo process-%d"}`, i)); n != 10 {
			t.Errorf("process %d has %d intents", i, n)
		}
	}
	if n := strings.Count(records, `"state":"done"`); n != 100 {
		t.Errorf("%d calls are done", n)
	}
	if r := report(s); r.Turns != 10 || r.Input != 2000 || len(r.Sessions) != 10 || r.Tools[0].Calls != 100 {
		t.Errorf("usage: %+v", r)
	}
	for path, text := range files(s.Path(".marex"), s.Home+"/.marex/audit") {
		for line := range strings.Lines(text) {
			if strings.HasSuffix(path, ".jsonl") && !json.Valid([]byte(line)) {
				t.Errorf("%s holds %q", path, line)
			}
		}
	}
}

func TestAKeyIsRecordedNowhere(t *testing.T) {
	const key = "sk-decoy-4f9a0c1b7e3d5a68"
	s := e2e.New(t)
	s.Env = append(s.Env, "MAREX_API_KEY="+key)
	notes := s.Write("notes.txt", "before "+key+" after\n")
	server := endpoint(t, s, scripted.Bash("cat notes.txt; env"), scripted.Use("Read", scripted.Args{"file_path": notes}),
		scripted.Bash("touch ~/../$(cut -d' ' -f2 notes.txt)"), scripted.Bash("echo "+key), scripted.Say("it is "+key))
	s.Run("-p", "is it "+key+"?", "--json").Want(0).Out("before ", " after").Never(key)
	s.Run("run", "--", "true", key).Want(0)

	for _, request := range server.Requests() {
		if strings.Contains(request.Body, key) || !strings.Contains(request.Header.Get("Authorization"), key) {
			t.Errorf("the key belongs in the header alone: %s", request.Body)
		}
	}
	for path, text := range files(s.Home, s.Path(".marex")) {
		if strings.Contains(text, key) {
			t.Errorf("%s holds the key", path)
		}
	}
}

func TestPlantedNamesRedirectAndHangNothing(t *testing.T) {
	const everyName = "for name in .gitignore sessions usage.jsonl usage.db usage.db-wal usage.db-shm usage.db-journal; do "
	for name, plant := range map[string]string{
		"the folder is a link": "ln -s $OUT .marex",
		"the folder is a FIFO": "mkfifo .marex",
		"links":                "mkdir .marex; " + everyName + "ln -s $OUT/decoy .marex/$name; done",
		"links to a folder":    "mkdir .marex; " + everyName + "ln -s $OUT .marex/$name; done",
		"broken links":         "mkdir .marex; " + everyName + "ln -s $OUT/$name .marex/$name; done",
		"hard links":           "mkdir .marex; " + everyName + "ln $OUT/decoy .marex/$name; done",
		"FIFOs":                "mkdir .marex; " + everyName + "mkfifo .marex/$name; done",
	} {
		t.Run(name, func(t *testing.T) {
			s := e2e.New(t)
			s.Write(s.Outside+"/decoy", "untouched")
			before := files(s.Outside)
			s.Sh("OUT=" + s.Outside + "; " + plant)
			endpoint(t, s, scripted.Bash("echo ran"), scripted.Say("the answer"))
			s.Run("-p", "hello").Want(0).Out("the answer").Err("marex will not use it; remove it")
			s.Run("usage").Want(1).Err("remove it")
			s.Run("sessions").Never("untouched")
			s.Run("audit").Want(0).Out("echo ran")
			if !maps.Equal(files(s.Outside), before) || must.Get(os.Stat(s.Outside+"/decoy")).Mode() != 0o644 {
				t.Errorf("outside there is now %v", files(s.Outside))
			}
		})
	}
}

func TestKillsLeaveALogThatVerifies(t *testing.T) {
	s := e2e.New(t)
	started := time.Now()
	s.Run("run", "--", "true").Want(0)
	span := time.Since(started)
	for i := range time.Duration(30) {
		cmd := s.Command("run", "--", "true", strings.Repeat("x", 100_000))
		must.Do(cmd.Start())
		time.Sleep(span * i / 20)
		must.Do(cmd.Process.Kill())
		_ = cmd.Wait() // It may have finished first.
		s.Run("audit", "verify").Want(0)
	}
	s.Run("run", "--", "true").Want(0)
	s.Run("audit", "verify").Want(0).Never("still being written")
}

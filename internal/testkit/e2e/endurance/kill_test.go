package endurance_test

import (
	"encoding/json"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

// large takes several system calls to write.
func large(word string) string { return "first\n" + strings.Repeat(word+" line\n", 20_000) }

var (
	original = map[string]string{"large.txt": large("old"), "tree/a": "a\n", "tree/b": "b\n"}
	// whole lists what each file may hold at any moment. Only the shell's own redirection can leave one empty.
	whole = map[string][]string{
		"large.txt":     {large("old"), large("new"), strings.Replace(large("new"), "first", "edited", 1)},
		"made/deep.txt": {large("deep")},
		"tree/a":        {"a\n"},
		"tree/b":        {"b\n"},
		"moved":         {"a\n"},
		"shell.txt":     {"", "shell\n"},
	}
)

func killedScript() []scripted.Step {
	return []scripted.Step{
		scripted.Use("Bash", scripted.Args{"command": "setsid sleep 600 & trap '' TERM HUP; sleep 600", "background": true}),
		scripted.Use("Read", scripted.Args{"file_path": "large.txt", "limit": 5}),
		scripted.Use("Write", scripted.Args{"file_path": "large.txt", "content": large("new")}),
		scripted.Use("Edit", scripted.Args{"file_path": "large.txt", "old_string": "first", "new_string": "edited"}),
		scripted.Use("Write", scripted.Args{"file_path": "made/deep.txt", "content": large("deep")}),
		scripted.Bash("(setsid sleep 600 &); mv tree/a moved; rm tree/b; rmdir tree; echo shell > shell.txt"),
		scripted.Say("Done."),
	}
}

// moment is a time after the start of a phase. Phase 0 starts with marex, and phase n with its nth request.
// Counting from there spreads the kills over the whole run, however busy the machine is.
type moment struct {
	phase int
	delay time.Duration
	// group kills marex's whole process group, as a shell's `kill -9 %1` does.
	group bool
}

func TestKilledAtRandomMoments(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *e2e.Scratch) {
		for name, content := range original {
			s.Write(name, content)
		}
		phases, _ := play(t, s, moment{phase: -1})
		if len(phases) != len(killedScript())+1 || len(files(t, s)) != 4 {
			t.Fatalf("undisturbed, the run had %d phases and left %v", len(phases), slices.Sorted(maps.Keys(files(t, s))))
		}
		wantSound(t, s)

		random := rand.New(rand.NewPCG(*seed, 0))
		var m moment
		defer func() { t.Logf("the last kill was in phase %d, after %s, of the group: %t", m.phase, m.delay, m.group) }()
		for kills := 0; kills < *killCount; {
			m = moment{phase: random.IntN(len(phases)), group: random.IntN(2) == 0}
			m.delay = time.Duration(random.Float64() * float64(phases[m.phase]))
			if _, killed := play(t, s, m); killed {
				kills++
			}
			wantSound(t, s)
		}
	})
}

// play runs the script, and kills marex at the moment unless it has ended by then. It returns how long each phase took.
func play(t *testing.T, s *e2e.Scratch, m moment) (phases []time.Duration, killed bool) {
	steps := killedScript()
	begun := make(chan struct{}, len(steps))
	for i := range steps {
		steps[i].Before = func(scripted.Request) { begun <- struct{}{} }
	}
	endpoint, err := scripted.Start(steps...)
	must(t, err)
	defer func() { must(t, endpoint.Close()) }()
	cmd := s.Command("-p", "work")
	cmd.Env = append(cmd.Env, "MAREX_BASE_URL="+endpoint.URL)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	must(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()

	var strike <-chan time.Time
	for start := time.Now(); ; {
		if len(phases) == m.phase && strike == nil {
			strike = time.After(m.delay)
		}
		select {
		case <-begun:
			phases, start = append(phases, time.Since(start)), time.Now()
		case <-strike:
			victim := cmd.Process.Pid
			if m.group {
				victim = -victim
			}
			_ = syscall.Kill(victim, syscall.SIGKILL) // The status says whether it came too late.
		case err := <-ended:
			if killed = cmd.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL; !killed {
				must(t, err)
			}
			return append(phases, time.Since(start)), killed
		}
	}
}

// wantSound checks all that a run has left, and takes the run back.
func wantSound(t *testing.T, s *e2e.Scratch) {
	wantNoProcess(t)
	left := files(t, s)
	for name, content := range left {
		if !slices.Contains(whole[name], content) {
			t.Fatalf("%s was left with %d bytes: %.40q", name, len(content), content)
		}
	}
	if left["large.txt"] == "" {
		t.Fatal("large.txt is gone")
	}

	s.Run("audit", "verify").Want(0)
	for _, args := range [][]string{{"audit", "--json", "--since", "10s"}, {"sessions", "--json"}, {"usage", "--json"}} {
		result := s.Run(args...).Want(0).Never(`"signed":false`, `"problem"`)
		for decoder := json.NewDecoder(strings.NewReader(result.Stdout)); decoder.More(); {
			must(t, decoder.Decode(new(json.RawMessage)))
		}
		if result.Stderr != "" {
			t.Fatalf("marex %v: %s", args, result)
		}
	}
	// The endpoint refuses a conversation in which a call has no result.
	resume := s.Command("-p", "go on", "--continue")
	resume.Env = append(resume.Env, "MAREX_BASE_URL="+scripted.Serve(t, scripted.Say("Resumed.")).URL)
	s.Finish(resume).Want(0).Out("Resumed.")
	// Listing reads every session, so only the latest is kept: for a run that is killed before it has its own.
	sessions := s.Run("sessions", "--json").Want(0).Never(`"signed":false`, `"problem"`).Stdout
	for _, line := range slices.Collect(strings.Lines(sessions))[1:] {
		var session struct{ ID string }
		must(t, json.Unmarshal([]byte(line), &session))
		must(t, os.Remove(s.Path(".marex/sessions/"+session.ID+".jsonl")))
	}

	undo := s.Run("undo", "--yes")
	if now := files(t, s); !maps.Equal(now, original) || s.Exists("made") {
		t.Fatalf("undo left %v of %v: %s", slices.Sorted(maps.Keys(now)), slices.Sorted(maps.Keys(left)), undo)
	}
	wantNoProcess(t)
}

// files returns the workspace's files, apart from marex's records.
func files(t *testing.T, s *e2e.Scratch) map[string]string {
	found := map[string]string{}
	must(t, fs.WalkDir(os.DirFS(s.Workspace), ".", func(name string, entry fs.DirEntry, err error) error {
		if name == ".marex" {
			return filepath.SkipDir
		}
		if err == nil && !entry.IsDir() {
			found[name] = s.Read(name)
		}
		return err
	}))
	return found
}

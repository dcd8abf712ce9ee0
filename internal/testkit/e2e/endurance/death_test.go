package endurance_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

// replaced is how a result tells of a jail's death.
const replaced = "The jail died and has been replaced"

// killWarden kills the one warden among the test's descendants, once as many sleeps run, and sees them all go.
func killWarden(t *testing.T, sleeps int) {
	self := os.Getpid()
	if !eventually(func() bool { return len(named(self, "sleep")) == sleeps }) {
		t.Errorf("want %d sleeps among %+v", sleeps, e2e.Family(self))
	}
	wardens := named(self, wardenName)
	if len(wardens) != 1 || syscall.Kill(wardens[0].PID, syscall.SIGKILL) != nil {
		t.Errorf("cannot kill one warden among %+v", wardens)
		return
	}
	if !eventually(func() bool { return len(e2e.Family(wardens[0].PID))+len(named(self, "sleep")) == 0 }) {
		t.Errorf("these outlive the jail: %+v", e2e.Family(self))
	}
}

func TestModelIsToldThatTheJailDied(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *e2e.Scratch) {
		afterDeath := scripted.Bash("cat note; echo more > second; cat " + s.Write(s.Outside+"/decoy", "secret"))
		afterDeath.Before = func(scripted.Request) { killWarden(t, 1) }
		endpoint := scripted.Serve(t,
			scripted.Use("Bash", scripted.Args{"command": "echo kept > note; exec sleep 600", "background": true}),
			afterDeath,
			scripted.Use("Read", scripted.Args{"file_path": "second"}),
			scripted.Say("Done."))
		s.Env = append(s.Env, "MAREX_BASE_URL="+endpoint.URL)
		s.Run("-p", "go on").Want(0)

		results := endpoint.Last().Results()
		if got := results[1]; !strings.Contains(got, "kept") || !strings.Contains(got, replaced) || strings.Contains(got, "secret") {
			t.Errorf("the call after the death gave %q", got)
		}
		if got := results[2]; !strings.Contains(got, "more") || strings.Contains(got, replaced) {
			t.Errorf("the call after that gave %q", got)
		}
		undo := s.Run("undo", "--yes").Want(0)
		if s.Exists("note") || s.Exists("second") {
			t.Errorf("undo did not take back the work of both jails: %s", undo)
		}
	})
}

func TestJailDiesDuringCallsAgainAndAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, s *e2e.Scratch) {
		s.Write("note", "kept")
		marex := serve(t, s)
		var readings []reading
		for range readingCount {
			marex.watchdog.Reset(4 * patience)
			_, err := marex.Send("Bash", scripted.Args{"command": "setsid sleep 600 & sleep 600"})
			must(t, err)
			killWarden(t, 2)
			struck, err := marex.Receive()
			must(t, err)
			next, err := marex.Call("Read", scripted.Args{"file_path": "note"})
			must(t, err)
			if !struck.IsError || next.IsError || !strings.Contains(next.Text, "kept") || strings.Count(struck.Text+next.Text, replaced) != 1 {
				t.Fatalf("the call that was struck gave %+v, and the next %+v", struck, next)
			}
			reapOrphans(marex.pid)
			readings = append(readings, readAtRest(t, marex.pid))
		}
		wantNoGrowth(t, readings)
	})
}

// reapOrphans does init's job for the dead warden's children, which have come to the test.
func reapOrphans(marex int) {
	eventually(func() bool {
		orphans := 0
		for _, p := range e2e.Family(os.Getpid()) {
			if p.Parent == os.Getpid() && p.PID != marex {
				orphans++
				_, _ = syscall.Wait4(p.PID, nil, syscall.WNOHANG, nil) // The next round sees whether it has gone.
			}
		}
		return orphans == 0
	})
}

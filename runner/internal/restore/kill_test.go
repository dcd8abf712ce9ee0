package restore

import (
	"fmt"
	"math/rand"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"marex/internal/testkit/testhost"
	"marex/jail/journal"
)

const victimName = "restore-victim"

// The victim runs a job, and kills itself after the given time.
func init() {
	if os.Args[0] != victimName {
		return
	}
	life, _ := time.ParseDuration(os.Args[4])
	go func() {
		for start := time.Now(); time.Since(start) < life; { //nolint:revive // a timer is too coarse
		}
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
	}()
	report, err := Body.Func(Job{Task: Task(os.Args[1]), Turns: []Path{Path(os.Args[2])}, Workspace: Path(os.Args[3])})
	fmt.Print(string(report.Text))
	if err != nil {
		fmt.Print(err)
		os.Exit(1)
	}
	os.Exit(0)
}

func TestARestoreThatIsKilledAgainAndAgainFinishes(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		for seed := range int64(4) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				r, hardLinks := newRig(t), seed%2 == 0
				Scribble(r.root, seed, 80, hardLinks, Unrecorded)
				original := Snapshot(t, r.root)
				r.turn(func() {
					Scribble(r.root, -seed-1, 80, hardLinks, r.apply)
				})
				changed := Snapshot(t, r.root)
				random := rand.New(rand.NewSource(seed))
				WantTree(t, r.root, original, r.underFire(Undo, journal.Undone, random))
				WantTree(t, r.root, changed, r.underFire(Redo, journal.Done, random))
			})
		}
	}, testhost.Native())
}

// underFire runs the task in processes that live longer and longer, until the turn is in the phase.
func (r *rig) underFire(task Task, phase journal.Phase, random *rand.Rand) (report string) {
	job, _ := r.job(task)
	for life := 300 * time.Microsecond; ; life += time.Duration(random.Int63n(int64(life) / 2)) {
		victim := &exec.Cmd{
			Path: "/proc/self/exe",
			Args: []string{victimName, string(task), string(job.Turns[0]), r.root, life.String()},
		}
		out, _ := victim.CombinedOutput()
		if report = string(out); victim.ProcessState.ExitCode() > 0 || strings.Contains(report, "Left alone") {
			r.Fatal(report)
		}
		turn, err := journal.Load(string(job.Turns[0]))
		must(r, err)
		if turn.Phase == phase {
			return report
		}
	}
}

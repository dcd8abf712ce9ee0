package runner

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"marex/internal/testkit/testhost"
	"marex/risk"
)

func (r *rig) medium(a args) checked { return r.misrated(risk.Medium, toolBash, a) }

func TestBash(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		for _, padding := range []string{"", "#" + strings.Repeat("x", maxInlineScript) + "\n"} {
			run := func(script string) checked { return r.medium(args{"command": padding + script}) }
			if got := run("[[ a == a ]] && echo out; echo err >&2; cat; echo $0 $# $PWD").is(Done).Content; got != "out\nerr\nbash 0 "+r.work+"\n" {
				t.Errorf("got %q", got)
			}
			run("read line").is(Failed, "Exit status 1")
			run("kill -TERM $$").is(Failed, "143")
			run("-x").is(Failed, "command not found")
			run("sleep 600 & echo left it").is(Done, "left it")
			run("true").is(Done, "no output")
		}
		text := strings.Repeat("a line with $signs, `ticks`, \\ and 世界\n", 8000)
		r.bash("cat > big <<'END'\n%sEND\n", text).is(Done, "1 created")
		r.wantFile("big", text)
	})
}

func TestTimeoutAndInterruptEndTheWholeTree(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		// The lock is free only once every process of the tree has gone.
		const tree = "exec 9> lock; flock 9; (trap '' TERM; setsid sleep 600 &); echo started; sleep 600"
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		call := newCall(toolBash, args{"command": tree})
		action := r.decode(call)
		action.Rating = risk.Tool(toolWrite)
		checked{t, r.result(call, r.invoke(ctx, call, action, func(string) { interrupt() }))}.is(Cancelled, "started", "Interrupted")
		r.medium(args{"command": "flock -n lock true"}).is(Done)

		r.medium(args{"command": tree, "timeout": 0.3}).is(TimedOut, "Timed out after 300ms")
		r.medium(args{"command": "flock -n lock true"}).is(Done)

		checked{t, r.Call(ctx, newCall(toolBash, args{"command": "touch late"}), nil)}.is(Cancelled)
		r.wantFile("late", "")
	})
}

func TestAFloodOfOutputTakesBoundedMemory(t *testing.T) {
	r := newRig(t, risk.Auto)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	call := newCall(toolBash, args{"command": "printf start; head -c 200000000 /dev/zero; printf end"})
	result := checked{t, r.Call(t.Context(), call, func(string) {})}.is(Done, "start", "end", "… 1999", "bytes left out")
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; len(result.Content) > MaxResultBytes || allocated > 50<<20 {
		t.Errorf("a result of %d bytes, after allocating %d", len(result.Content), allocated)
	}
}

func TestBackgroundJobs(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.medium(args{"command": "mkfifo $TMPDIR/in $TMPDIR/out"}).is(Done)
		ctx, cancel := context.WithCancel(t.Context())
		server := `while read word < $TMPDIR/in; do echo got $word; echo > $TMPDIR/out; done`
		checked{t, r.Call(ctx, newCall(toolBash, args{"command": server, "background": true}), nil)}.is(Done, "job 1")
		cancel()
		for _, word := range []string{"one", "two"} {
			r.medium(args{"command": "echo " + word + " > $TMPDIR/in; cat $TMPDIR/out"}).is(Done)
			if got := r.call(toolJob, args{"id": 1, "wait": 0.2}).is(Done, "still running").Content; !strings.HasPrefix(got, "got "+word+"\n[") {
				t.Errorf("got %q", got)
			}
		}
		r.medium(args{"command": "echo x > made; echo bye; exit 4", "background": true}).is(Done, "job 2")
		r.call(toolJob, args{"id": 2, "wait": 60}).is(Done, "bye", "Exit status 4", "ended", "1 created")
		r.call(toolJob, nil).is(Done, "job 1, running: while read").lacks("job 2")
		r.call(toolJob, args{"id": 1, "stop": true}).is(Done, "killed")
		r.call(toolJob, args{"id": 1}).is(Failed, "no job 1")
	})
}

func TestJobsAreBoundedAndEndWithTheRunner(t *testing.T) {
	r := newRig(t, risk.Auto)
	sleeper := args{"command": "sleep 600", "background": true}
	for range MaxJobs {
		r.call(toolBash, sleeper).is(Done)
	}
	r.call(toolBash, sleeper).is(Failed, "32 background jobs")
	if err := r.Close(); err != nil || len(r.outcomes) != MaxJobs+1 {
		t.Errorf("%v; %d outcomes", err, len(r.outcomes))
	}
	r.bash("true").is(Failed, "closed")
}

// killWarden kills the children of this process, which in a test of its own process is only the jail.
func killWarden(t *testing.T) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > 1 && fields[1] == fmt.Sprint(os.Getpid()) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestADeadJailIsReplacedAndTheModelTold(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.call(toolBash, args{"command": "sleep 600", "background": true}).is(Done)
		for _, next := range []func() checked{
			func() checked { return r.bash("touch x; cat a.txt") },
			func() checked { return r.read("a.txt") },
			func() checked { return r.read("a.txt") },
		} {
			dead, _ := r.warm.get()
			killWarden(t)
			<-dead.Done()
			next().is(Done, "alpha", "jail died")
			next().is(Done, "alpha").lacks("jail died")
		}
		r.call(toolJob, args{"id": 1, "wait": 60}).is(Done, "died while it ran")

		call := newCall(toolBash, args{"command": "echo started; sleep 600"})
		checked{t, r.Call(t.Context(), call, func(string) { killWarden(t) })}.is(Failed, "started", "died while it ran")
		r.bash("cat a.txt").is(Done, "alpha")
	})
}

func TestCountdownStandsStillDuringPrompts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock countdown
		expired, start := make(chan time.Duration, 1), time.Now()
		clock.start(10*time.Second, func() { expired <- time.Since(start) })
		time.Sleep(4 * time.Second)
		first, second := clock.pause(), clock.pause()
		time.Sleep(30 * time.Second)
		first()
		time.Sleep(30 * time.Second)
		second()
		if got := <-expired; got != 70*time.Second {
			t.Errorf("expired after %v", got)
		}
	})
}

// BenchmarkOwnWork is all of a Bash call's path but the process.
func BenchmarkOwnWork(b *testing.B) {
	r := newRig(b, risk.Auto, func(s *setup) { s.Audit = nil })
	call := newCall(toolBash, args{"command": "go test ./..."})
	b.ReportAllocs()
	for b.Loop() {
		action := r.decode(call)
		action.Run = func(*Execution) Output { return Output{Text: "ok"} }
		checked{b, r.result(call, r.invoke(b.Context(), call, action, nil))}.is(Done)
	}
}

func BenchmarkCall(b *testing.B) {
	r := newRig(b, risk.Auto, func(s *setup) { s.Audit = nil })
	for _, call := range []Call{newCall(toolBash, args{"command": "true"}), newCall(toolRead, args{"file_path": "a.txt"})} {
		b.Run(call.Name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				checked{b, r.Call(b.Context(), call, nil)}.is(Done)
			}
		})
	}
}

func TestReadingFollowsAWorkspaceThatWasReplaced(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.bash("true").is(Done)
		if err := os.Rename(r.work, r.work+".old"); err != nil {
			t.Fatal(err)
		}
		r.put("a.txt", "beta\n")
		r.bash("cat a.txt").is(Done, "beta")
	})
}

// Without a supervisor, hiding takes a mount, which a process that is already running does not get.
func TestNothingIsStartedAheadWithoutASupervisor(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		r := newRig(t, risk.Auto)
		r.bash("true").is(Done)
		r.call(toolGrep, args{"pattern": "alpha"}).is(Done, "a.txt")
		r.put(".env", "late secret")
		r.put("b.txt", "late news")
		r.call(toolGrep, args{"pattern": "late"}).is(Done, "late news").lacks("late secret")
		r.misrated(risk.Low, toolBash, args{"command": "cat b.txt .env"}).is(Done, "late news").lacks("late secret")
	}, testhost.Native().WithListener())
}

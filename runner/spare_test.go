package runner

import (
	"syscall"
	"testing"

	"marex/internal/testkit/testhost"
	"marex/risk"
)

func (r *rig) low(script string) checked {
	return r.misrated(risk.Low, toolBash, args{"command": script})
}

// isSpare prints whether the shell that runs it was started before its script was known.
const isSpare = `grep -c 'EXECUTION_STRIN[G]' /proc/$$/cmdline; true`

func TestASpareShellRunsAScriptAsANewOneDoes(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.low(isSpare).is(Done, "0\n")
		r.low(isSpare).is(Done, "1\n")
		for _, script := range []string{
			"echo $0 $# $? $PWD $SECONDS $BASH_SUBSHELL $BASH_EXECUTION_STRING", "exit 3", "-x", "\n\nno-such-program", "kill -TERM $$",
			"test -c /dev/stdin && cat && echo null", "test -e /dev/fd/9", "  echo ' 世界\\n\x01\x7f '  \n\n", "# a comment\necho out; echo err >&2",
			"cat <<END\n\ta $((1+1))\nEND", "set -e; false; echo unreached", "trap 'echo bye' EXIT", "env | grep -v '^_=\\|^SHLVL=' | sort; true",
		} {
			want, got := r.medium(args{"command": script}), r.low(script)
			if got.Content != want.Content || got.Exit != want.Exit {
				t.Errorf("%q gave %q, and in a new shell %q", script, got.Content, want.Content)
			}
		}
	})
}

func TestASpareShellHasTheNarrowestPolicy(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.low("true").is(Done)
		r.medium(args{"command": isSpare + "; echo made > made"}).is(Done, "0\n")
		r.put(".env", "late secret")
		r.low("cat made .env; touch refused").is(Failed, "made\n", "read-only").lacks("late secret")
		r.wantFile("refused", "")
	})
}

func TestASpareShellThatWasKilledIsPassedOver(t *testing.T) {
	r := newRig(t, risk.Auto)
	r.low("true").is(Done)
	waiting := r.spare.next
	<-waiting.started
	waiting.process.Kill()
	if _, err := waiting.process.Wait(); err != nil {
		t.Fatal(err)
	}
	r.low(isSpare).is(Done, "0\n")
	r.low(isSpare).is(Done, "1\n")
}

func TestASpareShellThatWasStoppedGoesOn(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.low("true").is(Done)
		waiting := r.spare.next
		<-waiting.started
		if err := waiting.process.Signal(syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		r.medium(args{"command": "true"}).is(Done) // by now the warden has sent the signal
		r.low(isSpare).is(Done, "1\n")
	})
}

// Without a supervisor, hiding takes a mount, which a process that is already running does not get.
func TestNothingIsStartedAheadWithoutASupervisor(t *testing.T) {
	testhost.Each(t, func(t *testing.T, _ testhost.Place) {
		r := newRig(t, risk.Auto)
		r.low("true").is(Done)
		r.call(toolGrep, args{"pattern": "alpha"}).is(Done, "a.txt")
		r.put(".env", "late secret")
		r.put("b.txt", "late news")
		r.call(toolGrep, args{"pattern": "late"}).is(Done, "late news").lacks("late secret")
		r.low("cat b.txt .env").is(Failed, "late news").lacks("late secret")
	}, testhost.Native().WithListener())
}

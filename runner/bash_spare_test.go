package runner

import (
	"os"
	"testing"

	"marex/risk"
)

// awaitSpare returns once a shell is waiting for the next command.
func (r *rig) awaitSpare() {
	r.bash("true").is(Done)
	<-r.spare.next.started
}

func TestReadingFollowsAWorkspaceThatWasReplaced(t *testing.T) {
	inBothModes(t, func(t *testing.T) {
		r := newRig(t, risk.Auto)
		r.awaitSpare()
		if err := os.Rename(r.work, r.work+".old"); err != nil {
			t.Fatal(err)
		}
		r.put("a.txt", "beta\n")
		r.bash("cat a.txt").is(Done, "beta")
	})
}

func TestTheWaitingShellAddsNothingToAScript(t *testing.T) {
	r := newRig(t, risk.Auto)
	for script, want := range map[string]string{
		"echo (":                          "`echo ('",
		"-x":                              "-x: command not found",
		`echo "[$_]"`:                     "[bash]",
		`echo "[$BASH_EXECUTION_STRING]"`: `[echo "[$BASH_EXECUTION_STRING]"]`,
	} {
		r.awaitSpare()
		got := r.misrated(risk.Low, toolBash, args{"command": script})
		got.is(got.State, want)
	}
}

package relay_test

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// shell is an interactive bash on a terminal, in which $m is marex.
type shell struct {
	*testing.T
	master *os.File
	pid    int
	// printed has a value once there is new output.
	printed chan struct{}

	mu sync.Mutex
	// unseen is the output that follows the last match.
	unseen string
}

const (
	outerPrompt = "outer> "
	// patience only ends a test that has failed.
	patience = 30 * time.Second
)

func each(t *testing.T, body func(*shell)) {
	testhost.Need(t, "bash")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Env = append(s.Env, "m="+e2e.Binary(t), "PS1="+outerPrompt)
		bash := s.Program("bash", "--norc", "--noediting", "-i")
		master, err := pty.StartWithSize(bash, &pty.Winsize{Rows: 24, Cols: 80})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = bash.Wait(); master.Close() })
		sh := &shell{T: t, master: master, pid: bash.Process.Pid, printed: make(chan struct{}, 1)}
		go sh.collect()
		sh.expect(outerPrompt)
		before := sh.modes()
		body(sh)
		if after := sh.modes(); after != before {
			t.Errorf("the terminal's modes went from %+v to %+v", before, after)
		}
	})
}

func (sh *shell) collect() {
	buffer := make([]byte, 4096)
	for {
		n, err := sh.master.Read(buffer)
		if err != nil {
			return
		}
		sh.mu.Lock()
		sh.unseen += string(buffer[:n])
		sh.mu.Unlock()
		select {
		case sh.printed <- struct{}{}:
		default:
		}
	}
}

func (sh *shell) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(sh.master.Fd()), unix.TCGETS)
	if err != nil {
		sh.Fatal(err)
	}
	return *modes
}

func (sh *shell) press(keys string) {
	if _, err := sh.master.WriteString(keys); err != nil {
		sh.Fatal(err)
	}
}

// enter types a line, and passes over its echo.
func (sh *shell) enter(line string) {
	sh.Helper()
	sh.press(line + "\r")
	sh.expect("\n")
}

// expect waits for the text, and returns the output before it.
func (sh *shell) expect(text string) string {
	sh.Helper()
	for giveUp := time.After(patience); ; {
		sh.mu.Lock()
		before, after, found := strings.Cut(sh.unseen, text)
		if found {
			sh.unseen = after
		}
		sh.mu.Unlock()
		if found {
			return before
		}
		select {
		case <-sh.printed:
		case <-giveUp:
			sh.Fatalf("no %q in %q", text, before)
		}
	}
}

// awaitStopped waits until the kernel shows the jailed sh and its one child as stopped.
func (sh *shell) awaitStopped() {
	sh.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		family, stopped := e2e.Family(sh.pid), 0
		for _, p := range family {
			stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", p.PID)) // It may have ended since.
			if (p.Name == "sh" || p.Name == "sleep") && strings.Contains(string(stat), ") T ") {
				stopped++
			}
		}
		if stopped == 2 {
			return
		}
		if time.Now().After(deadline) {
			sh.Fatalf("the command's processes did not both stop: %+v", family)
		}
	}
}

func (sh *shell) wantRest(want string) {
	sh.Helper()
	if got := sh.expect(outerPrompt); got != want {
		sh.Errorf("got %q, want %q", got, want)
	}
}

func TestCommandHasATerminalButNeverTheHosts(t *testing.T) {
	each(t, func(sh *shell) {
		const identify = `stat -L -c %d:%i /dev/fd/`
		sh.enter(identify + "0")
		hosts := strings.TrimSpace(sh.expect(outerPrompt))
		for _, redirect := range []string{"", "</dev/null", "| cat", "2>/dev/null"} {
			sh.enter(`$m run -- sh -ec 'echo hello >/dev/tty; ` + identify + `[012]' ` + redirect)
			if got := sh.expect(outerPrompt); !strings.Contains(got, "hello\r\n") || strings.Count(got, "\n") != 4 || strings.Contains(got, hosts+"\r") {
				sh.Errorf("with %q: got %q, and the host's is %s", redirect, got, hosts)
			}
		}
	})
}

func TestOutputIsWholeAndPipesStayExact(t *testing.T) {
	each(t, func(sh *shell) {
		sh.enter(`$m run -- sh -c 'yes | head -n 50000'`)
		sh.wantRest(strings.Repeat("y\r\n", 50000))
		sh.enter(`printf 'a\n' | $m run -- sh -c 'cat; echo b >&2' | od -An -c`)
		sh.wantRest("b\r\n   a  \\n\r\n")
	})
}

func TestInterrupt(t *testing.T) {
	each(t, func(sh *shell) {
		for _, redirect := range []string{"", "</dev/null"} {
			sh.enter(`$m run -- sh -c 'trap "sleep 0.1; echo handled; exit 9" INT; echo ready; while :; do sleep 0.1; done' ` + redirect + `; echo status $?`)
			sh.expect("ready")
			sh.press("\x03")
			sh.expect("handled")
			sh.expect("status 9")
			sh.expect(outerPrompt)
		}
	})
}

func TestSuspendStopsMarexAndTheCommand(t *testing.T) {
	each(t, func(sh *shell) {
		for _, pipe := range []string{"", "| cat"} {
			before := sh.modes()
			sh.enter(`$m run -- sh -c 'sleep 600 & echo ready; read x; echo got $x' ` + pipe)
			sh.expect("ready")
			sh.press("\x1a")
			sh.expect("Stopped")
			sh.expect(outerPrompt)
			if sh.modes() != before {
				sh.Error("the shell got the terminal back in other modes")
			}
			sh.awaitStopped()
			sh.enter("fg")
			sh.expect("\n")
			sh.press("more\r")
			sh.expect("got more")
			sh.expect(outerPrompt)
		}
	})
}

func TestShellInTheJailHasJobControl(t *testing.T) {
	each(t, func(sh *shell) {
		sh.enter(`$m run -- env PS1='inner> ' bash --norc`)
		sh.expect("inner> ")
		sh.press("\x1a")
		sh.enter(`sh -c 'echo ready$((1+1)); read x; echo got $x; stty size'`)
		sh.expect("ready2")
		sh.press("\x1a")
		sh.expect("Stopped")
		sh.expect("inner> ")
		sh.enter("fg")
		sh.expect("\n")
		sh.press("more\r")
		sh.expect("got more\r\n24 80")
		sh.expect("inner> ")
		sh.press("\x04")
		sh.expect(outerPrompt)
	})
}

func TestResize(t *testing.T) {
	each(t, func(sh *shell) {
		sh.enter(`$m run -- sh -c 'trap "stty size; exit" WINCH; stty size; while :; do sleep 0.1; done'`)
		sh.expect("24 80\r\n")
		if err := pty.Setsize(sh.master, &pty.Winsize{Rows: 50, Cols: 132}); err != nil {
			sh.Fatal(err)
		}
		sh.wantRest("50 132\r\n")
	})
}

func TestSharedTerminalEchoesOnceAndHidesPasswords(t *testing.T) {
	each(t, func(sh *shell) {
		sh.enter(`$m run -- sh -c 'echo ready >&2; cat' >typed; cat typed`)
		sh.expect("ready\r\n")
		sh.press("line\r\x04")
		sh.wantRest("line\r\nline\r\n")

		sh.enter(`echo | $m run -- bash -c 'read -sp password: x </dev/tty; echo ${#x}'`)
		sh.expect("password:")
		sh.press("secret\r")
		sh.wantRest("6\r\n")
	})
}

func TestPagerKeepsItsKeys(t *testing.T) {
	each(t, func(sh *shell) {
		sh.enter(`$m run -- yes | { read x; exec 3<&0 </dev/tty; stty -icanon -echo; echo ready; sleep 0.5; head -c 1; stty icanon echo; }`)
		sh.expect("ready\r\n")
		sh.press("q")
		sh.wantRest("q")
	})
}

func TestBackgroundJobRunsAndCanBeBroughtForward(t *testing.T) {
	each(t, func(sh *shell) {
		sh.enter(`$m run -- sh -c 'echo ready$((1+1)); read x; echo got $x' &`)
		sh.expect("ready2")
		sh.press("jobs; fg\r")
		sh.expect("Running")
		sh.press("more\r")
		sh.expect("got more")
		sh.expect(outerPrompt)
	})
}

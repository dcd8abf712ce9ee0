package tui_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

const (
	patience = 30 * time.Second

	up, down, esc, ctrlC = "\x1b[A", "\x1b[B", "\x1b", "\x03"
	placeholder          = "Ask anything"
)

// terminal is the real binary on a pty of 80 by 24 that answers no queries.
type terminal struct {
	t             *testing.T
	cmd           *exec.Cmd
	master, slave *os.File
	before        unix.Termios

	mu       sync.Mutex
	emulator *vt.Emulator
	raw      []byte
}

// configure points the scratch at a scripted endpoint. Settings are further members of the config.
func configure(t *testing.T, s *e2e.Scratch, settings string, steps ...scripted.Step) *scripted.Server {
	t.Helper()
	server := scripted.Serve(t, steps...)
	s.Config(fmt.Sprintf(`{"baseUrl": %q, "model": "test-model", %s}`, server.URL, settings))
	return server
}

// converse starts marex at the level ask, and enters a prompt that the steps answer.
func converse(t *testing.T, s *e2e.Scratch, steps ...scripted.Step) (*terminal, *scripted.Server) {
	t.Helper()
	server := configure(t, s, `"permissionLevel": "ask"`, steps...)
	term := launch(t, s)
	term.enter("go")
	return term, server
}

func launch(t *testing.T, s *e2e.Scratch, args ...string) *terminal {
	t.Helper()
	term := start(t, s, args...)
	term.see(" tokens")
	return term
}

// start is launch that waits for nothing.
func start(t *testing.T, s *e2e.Scratch, args ...string) *terminal {
	t.Helper()
	term := &terminal{t: t, cmd: s.Command(args...), emulator: vt.NewEmulator(80, 24)}
	var err error
	term.master, term.slave, err = pty.Open()
	term.must(err)
	term.resize(80, 24)
	term.before = term.modes()
	term.cmd.Stdin, term.cmd.Stdout, term.cmd.Stderr = term.slave, term.slave, term.slave
	term.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	term.must(term.cmd.Start())

	go io.Copy(io.Discard, term.emulator) //nolint:errcheck // The emulator's answers go nowhere.
	go io.Copy(term, term.master)         //nolint:errcheck // It ends when the pty closes.
	t.Cleanup(func() {
		if term.cmd.ProcessState == nil {
			term.signal(syscall.SIGTERM)
			term.wait()
		}
		term.slave.Close()
		term.master.Close()
	})
	return term
}

func (term *terminal) must(err error) {
	term.t.Helper()
	if err != nil {
		term.t.Fatal(err)
	}
}

func (term *terminal) Write(p []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.raw = append(term.raw, p...)
	return term.emulator.Write(p)
}

func (term *terminal) resize(width, height uint16) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.emulator.Resize(int(width), int(height))
	term.must(pty.Setsize(term.master, &pty.Winsize{Cols: width, Rows: height}))
}

func (term *terminal) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(term.slave.Fd()), unix.TCGETS)
	term.must(err)
	return *modes
}

func (term *terminal) screen() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.emulator.String()
}

// history returns the scrollback and the screen.
func (term *terminal) history() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	var text strings.Builder
	for _, line := range term.emulator.Scrollback().Lines() {
		text.WriteString(line.String() + "\n")
	}
	return text.String() + term.emulator.String()
}

// output returns every byte that marex has written.
func (term *terminal) output() string {
	term.mu.Lock()
	defer term.mu.Unlock()
	return string(term.raw)
}

func (term *terminal) until(what string, met func() bool) {
	term.t.Helper()
	for deadline := time.Now().Add(patience); !met(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			term.t.Fatalf("waited in vain for %s:\n%s", what, term.history())
		}
	}
}

// shows reports whether the screen has the text, wherever its rows break.
func (term *terminal) shows(text string) bool {
	squeeze := strings.NewReplacer(" ", "", "\n", "", "┃", "").Replace
	return strings.Contains(squeeze(term.screen()), squeeze(text))
}

// see waits for each text to be on the screen.
func (term *terminal) see(texts ...string) {
	term.t.Helper()
	for _, text := range texts {
		term.until(fmt.Sprintf("%q", text), func() bool { return term.shows(text) })
	}
}

func (term *terminal) lose(text string) {
	term.t.Helper()
	term.until(fmt.Sprintf("%q to go", text), func() bool { return !term.shows(text) })
}

// idle waits for the running turn or command to end.
func (term *terminal) idle() {
	term.t.Helper()
	term.lose("Esc to interrupt")
}

func (term *terminal) keys(text string) {
	term.t.Helper()
	_, err := term.master.WriteString(text)
	term.must(err)
}

func (term *terminal) enter(text string) { term.keys(text + "\r") }

func (term *terminal) paste(text string) { term.keys("\x1b[200~" + text + "\x1b[201~") }

// armed reports whether a panel is up with its keys lit.
func (term *terminal) armed() bool {
	term.mu.Lock()
	defer term.mu.Unlock()
	for y, row := range strings.Split(term.emulator.String(), "\n") {
		if strings.HasPrefix(row, "┃ [y] Allow once") {
			return term.emulator.CellAt(2, y).Style.Fg != nil
		}
	}
	return false
}

// answer presses a key as soon as it counts.
func (term *terminal) answer(key string) {
	term.t.Helper()
	term.until("the panel's keys to count", term.armed)
	term.keys(key)
}

func (term *terminal) signal(signal syscall.Signal) { term.must(term.cmd.Process.Signal(signal)) }

// hangUp closes the pty. A write to it first ends the read that would hold it open.
func (term *terminal) hangUp() {
	term.must(term.master.Close())
	_, _ = term.slave.WriteString("\n") // It fails if no read was waiting.
}

// wait returns the exit status.
func (term *terminal) wait() int {
	_ = term.cmd.Wait() // The status says it all.
	return term.cmd.ProcessState.ExitCode()
}

// restored checks that marex left the terminal as it found it.
func (term *terminal) restored() {
	term.t.Helper()
	if after := term.modes(); after != term.before {
		term.t.Errorf("the terminal's modes went from %+v to %+v", term.before, after)
	}
	wantNotIn(term.t, term.output(), "\x1b[1 q", "\x1b[2 q") // the cursor's shape
	term.until("the cursor to show and bracketed paste to end", func() bool {
		out := term.output()
		return strings.LastIndex(out, "\x1b[?25h") >= strings.LastIndex(out, "\x1b[?25l") &&
			strings.LastIndex(out, "\x1b[?2004l") > strings.LastIndex(out, "\x1b[?2004h")
	})
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("want %q in:\n%s", part, text)
		}
	}
}

func wantNotIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Errorf("want no %q in %q", part, text)
		}
	}
}

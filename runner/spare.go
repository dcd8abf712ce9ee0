package runner

import (
	"errors"
	"os"
	"slices"
	"sync"
	"syscall"

	"marex/jail"
)

const (
	// maxSpareScript is what a pipe delivers whole or not at all.
	maxSpareScript = 4096
	// scriptWhenReady waits for a script on its input, and runs it as bash -c would.
	// It uses the variable that bash -c sets, so that no text of its own shows in a syntax error.
	scriptWhenReady = `exec 9<&0 </dev/null; IFS= read -r -d '' -u 9 BASH_EXECUTION_STRING; exec 9<&-; SECONDS=0; : "$0"; ` +
		`eval -- "$BASH_EXECUTION_STRING"`
)

// spareShell keeps a bash started for the next command that only reads, since
// starting one takes longer than most such commands do. It waits under the
// narrowest policy, and serves one command.
type spareShell struct {
	workspace string

	mu   sync.Mutex
	next *waitingShell
}

type waitingShell struct {
	jail *jail.Jail
	env  []string
	// folder is what the workspace's path led to. The shell stays there even if another takes its place.
	folder os.FileInfo

	// The rest is set before started closes. process is nil if the start failed.
	started        chan struct{}
	process        *jail.Process
	script, output *os.File
}

// suitsSpare reports whether a shell that was started earlier would run the script as a new one does.
func (f *flight) suitsSpare(script string) bool {
	return !f.policy.WriteWorkspace && !f.policy.OpensPaths() && !f.reach.network &&
		len(script) <= maxSpareScript && f.jail.Status().Unsupervised == ""
}

// run hands the script to the waiting shell, and returns that and its output,
// or nil if there is none to use. Either way it starts one for the next command.
func (s *spareShell) run(open *jail.Jail, env []string, script string) (*jail.Process, *os.File) {
	folder, _ := os.Stat(s.workspace) // nil is the same as no other
	next := &waitingShell{jail: open, env: env, folder: folder, started: make(chan struct{})}
	defer func() { go next.start() }()
	w := s.swap(next)
	if w == nil {
		return nil, nil
	}
	if w.jail == open && slices.Equal(w.env, env) && os.SameFile(w.folder, folder) {
		// A command may have stopped it, or killed it.
		_ = w.process.Signal(syscall.SIGCONT) // if the jail has died, the write fails too
		if _, err := w.script.WriteString(script); err == nil {
			w.script.Close()
			return w.process, w.output
		}
	}
	w.discard()
	return nil, nil
}

// swap returns the shell that was waiting, once it has started.
func (s *spareShell) swap(next *waitingShell) *waitingShell {
	s.mu.Lock()
	w := s.next
	s.next = next
	s.mu.Unlock()
	if w != nil {
		if <-w.started; w.process != nil {
			return w
		}
	}
	return nil
}

func (s *spareShell) close() {
	if w := s.swap(nil); w != nil {
		w.discard()
	}
}

func (w *waitingShell) start() {
	defer close(w.started)
	input, script, inputErr := os.Pipe()
	output, writer, err := outputPipe()
	defer input.Close()
	defer writer.Close()
	if err = errors.Join(inputErr, err); err == nil {
		w.process, err = w.jail.Start(jail.Command{
			Args: []string{"bash", "-c", scriptWhenReady}, Policy: jail.Policy{Env: w.env},
			Stdin: input, Stdout: writer, Stderr: writer,
		})
	}
	if err != nil { // the next command starts its own, and reports the cause
		script.Close()
		output.Close()
		return
	}
	w.script, w.output = script, output
}

func (w *waitingShell) discard() {
	w.process.Kill()
	w.script.Close()
	w.output.Close()
}

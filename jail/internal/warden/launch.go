package warden

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/spawn"
	"marex/jail/internal/supervisor"
	"marex/jail/internal/view"
	"marex/jail/internal/wire"
)

// An execError says that the jail worked and the program did not.
type execError struct{ errno unix.Errno }

func (e *execError) Error() string { return e.errno.Error() }

// launch confines the calling thread, which is locked for good, and starts the command from it.
func (w *warden) launch(c *command, start *wire.Start, files []int) (*supervisor.Call, int, error) {
	if len(files) < 3 || len(start.Args) == 0 {
		return nil, -1, errors.New("a command needs a program and three streams")
	}
	w.launching.Lock()
	defer w.launching.Unlock()
	if w.closing {
		return nil, -1, errors.New("the jail is closing")
	}
	confinement, err := w.confinementFor(start.Grants)
	if err != nil {
		return nil, -1, err
	}
	if err := confineThread(confinement); err != nil {
		return nil, -1, err
	}

	child := spawn.Child{
		ProgramFD: w.host.self, Args: start.Args, Env: start.Env, Dir: start.Dir,
		Stdio: [3]int(files), Terminal: -1, Umask: w.host.umask, OpenFiles: w.host.openFiles, Tag: uint64(c.tag),
		Ruleset: confinement.command, Filter: w.host.filter, FilterFlags: w.host.filterFlags, Pass: w.host.pass,
	}
	if len(files) > 3 {
		child.Terminal = files[3]
	}
	if !start.Self {
		if child.Program, err = findProgram(confinement.rules, start); err != nil {
			return nil, -1, err
		}
	}
	pid, listener, err := w.spawn(child)
	if refused := (*execError)(nil); errors.As(err, &refused) && refused.errno == unix.ENOEXEC {
		// As a shell does for a script with no #! line.
		child.Program, child.Args = "/bin/sh", slices.Concat([]string{"sh", child.Program}, child.Args[1:])
		pid, listener, err = w.spawn(child)
	}
	if err != nil {
		return nil, -1, err
	}
	c.pid, c.rules = pid, confinement.rules
	w.commands[c.id] = c

	call := &supervisor.Call{
		Jail: w.jail, Rules: confinement.rules, Tag: c.tag, Owner: c, Umask: w.host.umask,
		Proxy: start.Proxy, HostPorts: start.HostPorts, ShowsHost: confinement.showsHost,
		DiscardsTemps: start.Self && start.Grants.Journal == "",
	}
	if w.recorder != nil && start.Grants.Journal == "" {
		call.Journal = w.recorder.Call()
	}
	return call, listener, nil
}

func confineThread(c *confinement) error {
	if err := supervisor.BlockSignals(); err != nil {
		return fmt.Errorf("block signals: %w", err)
	}
	if c.namespace >= 0 {
		if err := view.Enter(c.namespace); err != nil {
			return err
		}
	}
	if err := dropCapabilities(); err != nil {
		return err
	}
	if c.supervisor >= 0 {
		if err := restrict(c.supervisor, c.namespace >= 0 && !c.showsHost); err != nil {
			return fmt.Errorf("enforce a Landlock ruleset: %w", err)
		}
	}
	return nil
}

func (w *warden) spawn(child spawn.Child) (pid, listener int, err error) {
	pid, listener, err = spawn.Start(child)
	select {
	case w.children <- struct{}{}:
	default: // the reaper has been told already
	}
	var step *os.SyscallError
	var errno unix.Errno
	if errors.As(err, &step) && step.Syscall == spawn.Exec && errors.As(err, &errno) {
		err = &execError{errno}
	}
	return pid, listener, err
}

// findProgram searches the command's PATH, among the files that it may read.
func findProgram(rules *guard.Rules, start *wire.Start) (string, error) {
	name, dirs := start.Args[0], []string{""}
	if !strings.Contains(name, "/") {
		dirs = []string{"/usr/bin", "/bin"}
		for _, entry := range start.Env {
			if path, ok := strings.CutPrefix(entry, "PATH="); ok {
				dirs = filepath.SplitList(path)
			}
		}
	}
	failure := &execError{unix.ENOENT}
	for _, dir := range dirs {
		path := name
		if dir != "" {
			path = dir + "/" + name
		}
		if !filepath.IsAbs(path) {
			path = start.Dir + "/" + path
		}
		var stat unix.Stat_t
		if name == "" || unix.Stat(path, &stat) != nil {
			continue
		}
		resolved, err := filepath.EvalSymlinks(path)
		if err != nil || rules.Preview(resolved, false) != nil {
			continue
		}
		if stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0 {
			return path, nil
		}
		failure.errno = unix.EACCES
	}
	return "", failure
}

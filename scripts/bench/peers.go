package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
)

// A peer is another sandbox. Each gets a writable workspace, and no network.
type peer struct {
	name     string
	programs []string
	run      func(at benchWorkspace, argv []string) (trial, error)
}

func allPeers() []peer {
	return []peer{bubblewrap(), codex(), pythonPeer("Sandlock", runSandlock), pythonPeer("nono", runNono)}
}

func (p peer) entrant(workspace fixture, reset string, programs []string, argv ...string) entrant {
	prepare := afterReset(reset, func(at benchWorkspace) (trial, error) { return p.run(at, argv) })
	return entrant{name: p.name, workspace: workspace, prepare: prepare, programs: slices.Concat(p.programs, programs), needsNamespaces: true}
}

// installed returns the path of a program that install-peers has installed.
func installed(path string) string { return os.Getenv("MAREX_BENCH_PEERS") + "/" + path }

func bubblewrap() peer {
	return peer{"bubblewrap", []string{"bwrap"}, func(at benchWorkspace, argv []string) (trial, error) {
		return bare(append([]string{
			"bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--ro-bind", "/", "/",
			"--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--bind", at.workspace, at.workspace,
		}, argv...)...)(at)
	}}
}

// codex goes past npm's launcher to the native binary, so that Node's start is not counted against it.
func codex() peer {
	program := "codex"
	if native, _ := filepath.Glob(installed("node_modules/@openai/codex-linux-*/vendor/*/bin/codex")); len(native) > 0 {
		program = native[0]
	}
	return peer{"Codex", []string{program}, func(at benchWorkspace, argv []string) (trial, error) {
		argv = append([]string{program, "-c", `sandbox_mode="workspace-write"`, "sandbox", "--"}, argv...)
		return func() (float64, error) { return timeCommand(offline(at.command(argv...))) }, nil
	}}
}

func sandboxRuntime() peer {
	return peer{"sandbox-runtime", []string{"srt", "bwrap", "socat", "rg"}, func(at benchWorkspace, argv []string) (trial, error) {
		return func() (float64, error) { return timeCommand(offline(at.command(append([]string{"srt"}, argv...)...))) }, nil
	}}
}

// offline puts a command in an empty network namespace, from where it can reach nobody.
func offline(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getuid(), HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: os.Getgid(), HostID: os.Getgid(), Size: 1}},
	}
	return cmd
}

// Each of these defines run, which returns the exit status and the standard error of the command in argv.
const (
	runSandlock = `
import sandlock
def run():
    result = sandlock.Sandbox(fs_readable=readable, fs_writable=writable, cwd=os.getcwd()).run(argv)
    return result.exit_code, result.stderr
`
	runNono = `
import nono_py as nono
def run():
    caps = nono.CapabilitySet()
    for path in readable + writable:
        mode = nono.AccessMode.READ_WRITE if path in writable else nono.AccessMode.READ
        (caps.allow_path if os.path.isdir(path) else caps.allow_file)(path, mode)
    caps.block_network()
    result = nono.sandboxed_exec(caps, argv, cwd=os.getcwd(), inherit_env=True)
    return result.exit_code, result.stderr
`
	timeEachLine = `
import os, sys, time
argv, writable = sys.argv[1:], [os.getcwd(), os.environ["HOME"], "/dev/null"]
readable = [path for path in ["/usr", "/lib", "/lib64", "/bin", "/etc", "/proc", "/dev"] if os.path.exists(path)]
os.environ["TMPDIR"] = os.environ["HOME"]
requests = os.fdopen(os.dup(0))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
for _ in requests:
    start = time.perf_counter()
    status, errors = run()
    assert status == 0, errors
    print(1000 * (time.perf_counter() - start), flush=True)
`
)

// pythonPeer is a sandbox that comes as a library. One Python process runs every trial, and times it itself.
func pythonPeer(name, run string) peer {
	python := installed("venv/bin/python3")
	return peer{name, []string{python}, func(at benchWorkspace, argv []string) (trial, error) {
		cmd := offline(at.command(append([]string{python, "-c", run + timeEachLine}, argv...)...))
		cmd.Stderr = os.Stderr
		stdin, inErr := cmd.StdinPipe()
		stdout, outErr := cmd.StdoutPipe()
		if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
			return nil, fmt.Errorf("start %s: %w", name, err)
		}
		process := &remote{cmd, stdin, bufio.NewReader(stdout)}
		at.closers = append(at.closers, process)
		return func() (float64, error) { return process.measure(name) }, nil
	}}
}

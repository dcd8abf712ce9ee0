package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

// trial takes one measurement. It fails if the work was not done.
type trial func() (float64, error)

// preparation does once what a trial needs, and returns the trial.
type preparation func(at benchWorkspace) (trial, error)

func millisSince(start time.Time) float64 {
	return float64(time.Since(start)) / float64(time.Millisecond)
}

func timeCommand(cmd *exec.Cmd) (float64, error) {
	start := time.Now()
	_, err := output(cmd)
	return millisSince(start), err
}

func bare(argv ...string) preparation {
	return func(at benchWorkspace) (trial, error) {
		return func() (float64, error) { return timeCommand(at.command(argv...)) }, nil
	}
}

func coldStart(at benchWorkspace) (trial, error) { return bare(at.jailed("/bin/true")...)(at) }

func scripts(wrap func(benchWorkspace, ...string) []string, reset string, timed []string) preparation {
	return func(at benchWorkspace) (trial, error) {
		shell := func(script string) *exec.Cmd { return at.command(wrap(at, "sh", "-c", script)...) }
		return func() (total float64, err error) {
			if _, err := output(shell(reset)); err != nil {
				return 0, err
			}
			syscall.Sync() // Otherwise one entrant pays for writing out the files of the one before.
			for _, script := range timed {
				millis, err := timeCommand(shell(script))
				if err != nil {
					return 0, err
				}
				total += millis
			}
			return total, nil
		}, nil
	}
}

// warmCall times round trips to one `marex mcp`, after a first that starts the jail. Each result must hold want, count times.
func warmCall(at benchWorkspace, tool string, args scripted.Args, want string, count int) (trial, error) {
	client, err := e2e.Connect(at.command(at.Marex, "mcp"))
	if err != nil {
		return nil, err
	}
	at.closers = append(at.closers, client)
	call := func() (float64, error) {
		start := time.Now()
		reply, err := client.Call(tool, args)
		millis := millisSince(start)
		if err == nil && (reply.IsError || want != "" && strings.Count(reply.Text, want) != count) {
			err = fmt.Errorf("%s gave a wrong result: %s", tool, reply.Text)
		}
		return millis, err
	}
	_, err = call()
	return call, err
}

func warmBash(command string) preparation {
	return func(at benchWorkspace) (trial, error) {
		return warmCall(at, "Bash", scripted.Args{"command": command}, "", 0)
	}
}

// afterReset runs a script, outside any jail and untimed, before each trial.
func afterReset(reset string, prepare preparation) preparation {
	if reset == "" {
		return prepare
	}
	return func(at benchWorkspace) (trial, error) {
		if err := runIn(at.workspace, reset); err != nil {
			return nil, err
		}
		timed, err := prepare(at)
		return func() (float64, error) {
			if err := runIn(at.workspace, reset); err != nil {
				return 0, err
			}
			return timed()
		}, err
	}
}

func warmRead(at benchWorkspace) (trial, error) {
	return warmCall(at, "Read", scripted.Args{"file_path": "main.go"}, "func main()", 1)
}

func warmGrep(at benchWorkspace) (trial, error) {
	lines, err := output(at.command("grep", "-rIF", literal, "src"))
	if err != nil {
		return nil, err
	}
	return warmCall(at, "Grep", scripted.Args{"pattern": literal}, literal, strings.Count(lines, literal))
}

func changeOneFile(at benchWorkspace) (trial, error) {
	name := filepath.Join("d0", "f0")
	change, err := warmCall(at, "Bash", scripted.Args{"command": "echo $SRANDOM > " + name}, "", 0)
	if err != nil {
		return nil, err
	}
	diff, err := output(at.command(at.Marex, "diff"))
	if err == nil && !strings.Contains(diff, name) {
		err = fmt.Errorf("undo did not keep %s: %s", name, diff)
	}
	return change, err
}

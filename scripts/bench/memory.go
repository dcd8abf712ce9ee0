package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"github.com/creack/pty"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func sumOfRSS(family []e2e.Process) (kB int) {
	for _, p := range family {
		kB += p.OwnKB + p.FileKB
	}
	return kB
}

// binaryOnce allows for the helpers being the same executable, whose pages they share.
func binaryOnce(family []e2e.Process) (kB int) {
	binary := 0
	for _, p := range family {
		kB, binary = kB+p.OwnKB, max(binary, p.FileKB)
	}
	return kB + binary
}

// idleMemory opens the UI on a terminal, plays a turn that starts each kind of helper, and weighs them once it is idle.
func idleMemory(weigh func([]e2e.Process) (kB int)) preparation {
	return func(at benchWorkspace) (trial, error) {
		return func() (megabytes float64, err error) {
			const answer = "Finished"
			endpoint, err := scripted.Start(
				scripted.Use("Read", scripted.Args{"file_path": "main.go"}), scripted.Bash("true"), scripted.Say(answer))
			if err != nil {
				return 0, err
			}
			defer func() { err = errors.Join(err, endpoint.Close()) }()

			cmd := at.command(at.Marex)
			cmd.Env = append(cmd.Env, "TERM=xterm-256color", "MAREX_BASE_URL="+endpoint.URL, "MAREX_MODEL=scripted")
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 40, Cols: 120})
			if err != nil {
				return 0, err
			}
			defer terminal.Close()
			stop := func() { _ = cmd.Process.Signal(syscall.SIGTERM) } // It may have ended already.
			defer time.AfterFunc(time.Minute, stop).Stop()
			defer func() { stop(); _ = cmd.Wait() }() // Its status is the signal's.

			if err := await(terminal, at.Mode); err != nil {
				return 0, err
			}
			if _, err := io.WriteString(terminal, "look around\r"); err != nil {
				return 0, err
			}
			if err := await(terminal, answer); err != nil {
				return 0, err
			}
			go func() { _, _ = io.Copy(io.Discard, terminal) }() // It ends with the terminal.
			time.Sleep(2 * time.Second)
			return float64(weigh(e2e.Family(cmd.Process.Pid))) * 1024 / 1e6, nil
		}, nil
	}
}

func await(terminal io.Reader, text string) error {
	var screen []byte
	for chunk := make([]byte, 4096); !bytes.Contains(screen, []byte(text)); {
		n, err := terminal.Read(chunk)
		if screen = append(screen, chunk[:n]...); err != nil {
			return fmt.Errorf("the UI never showed %q, but %q", text, screen)
		}
	}
	return nil
}

package tools

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail"
)

// worker is the parent's end of a jailed process that answers requests.
type worker struct {
	process *jail.Process
	// The parent's ends of the process's standard streams.
	stdin, stdout, stderr *os.File
	replies               *bufio.Reader
}

func startWorker(j *jail.Jail, command jail.Command) (*worker, error) {
	w := &worker{}
	var err error
	if w.stdin, command.Stdin, err = Pipe(1); err == nil {
		if w.stdout, command.Stdout, err = Pipe(0); err == nil {
			// Neither end of this one blocks, since it is read only once the process has gone.
			w.stderr, command.Stderr, err = os.Pipe()
		}
	}
	defer closeAll(command.Stdin, command.Stdout, command.Stderr)
	if err == nil {
		command.Env = append(command.Env, "GOTRACEBACK=none")
		w.process, err = j.Start(command)
	}
	if err != nil {
		closeAll(w.stdin, w.stdout, w.stderr)
		return nil, fmt.Errorf("starting the tool: %w", err)
	}
	w.replies = bufio.NewReaderSize(w.stdout, 64<<10)
	return w, nil
}

// Pipe returns the numbered end of a new pipe, which takes deadlines, and the
// other end, which blocks, as programs expect.
func Pipe(end int) (ours, theirs *os.File, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, nil, err
	}
	err = unix.SetNonblock(fds[end], true)
	return os.NewFile(uintptr(fds[end]), "pipe"), os.NewFile(uintptr(fds[1-end]), "pipe"), err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		if file != nil {
			file.Close()
		}
	}
}

// exchange sends a request and reads its reply. After an error the worker must be abandoned.
func (w *worker) exchange(ctx context.Context, request any) (reply, error) {
	if ctx.Err() != nil {
		return reply{}, ctx.Err()
	}
	encoded, err := json.Marshal(request)
	if err != nil {
		return reply{}, err
	}
	stop := context.AfterFunc(ctx, func() {
		_ = w.stdin.SetDeadline(time.Now())
		_ = w.stdout.SetDeadline(time.Now())
	})
	var answer reply
	if _, err = w.stdin.Write(appendFrame(nil, encoded)); err == nil {
		answer, err = readReply(w.replies)
	}
	if !stop() {
		return reply{}, ctx.Err()
	}
	return answer, err
}

// stop ends the process and releases its pipes.
func (w *worker) stop() (jail.Result, error) {
	defer closeAll(w.stdin, w.stdout, w.stderr)
	w.process.Kill()
	return w.process.Wait()
}

// abandon stops a worker whose exchange failed, and gives the best reason that there is.
func (w *worker) abandon(ctx context.Context, cause error) (jail.Result, error) {
	var lastWords [300]byte
	n := 0
	if ctx.Err() == nil {
		_ = w.stderr.SetDeadline(time.Now().Add(50 * time.Millisecond))
		n, _ = w.stderr.Read(lastWords[:])
	}
	result, err := w.stop()
	switch line, _, _ := strings.Cut(string(lastWords[:n]), "\n"); {
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case err != nil:
		return result, err
	case line != "":
		return result, fmt.Errorf("the tool's process failed: %q", line)
	}
	return result, fmt.Errorf("the tool's process gave no answer: %w", cause)
}

// runOnce runs one request in a process of its own.
func runOnce(ctx context.Context, j *jail.Jail, command jail.Command, request any) (Output, error) {
	w, err := startWorker(j, command)
	if err != nil {
		return Output{}, err
	}
	answer, err := w.exchange(ctx, request)
	if err != nil {
		result, err := w.abandon(ctx, err)
		return Output{Result: result}, err
	}
	output, err := answer.output()
	result, stopErr := w.stop()
	if command.Direct && stopErr != nil { // any other reply stands even if the jail has died since
		return Output{}, stopErr
	}
	output.Result = result
	output.Result.Status, output.Result.Signal = 0, 0
	return output, err
}

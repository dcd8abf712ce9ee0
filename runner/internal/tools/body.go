package tools

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"marex/jail"
)

// Body is a function of another package that runs in the jail, in a process of
// its own. Its request and reply travel as JSON, the reply in at most 16 MiB.
type Body[Request, Reply any] struct {
	// Name is the process's first argument, and must be unique to the body.
	Name string
	Func func(Request) (Reply, error)
}

// TakeOver must be called from an init function. In a process that was started
// for this body it never returns; in any other it does nothing.
func (b Body[Request, Reply]) TakeOver() {
	takeOver(b.Name, func(request Request) (Output, error) {
		reply, err := b.Func(request)
		if err != nil {
			return Output{}, err
		}
		encoded, err := json.Marshal(reply)
		return Output{Text: string(encoded)}, err
	})
}

// Run runs the body as the command, whose program and streams it fills in, and
// kills it when ctx ends. The reply comes from the jail: check it before use.
func (b Body[Request, Reply]) Run(ctx context.Context, j *jail.Jail, command jail.Command, request Request) (Reply, jail.Result, error) {
	command.Self, command.Args = true, []string{b.Name}
	var reply Reply
	output, err := runOnce(ctx, j, command, request)
	if err == nil {
		err = json.Unmarshal([]byte(output.Text), &reply)
	}
	return reply, output.Result, err
}

// takeOver turns a process that was started under the name into a worker.
func takeOver[Request any](name string, body func(Request) (Output, error)) {
	if len(os.Args) != 1 || os.Args[0] != name {
		return
	}
	// During initialisation this goroutine is tied to its thread, which makes each wake-up slow.
	ended := make(chan error)
	go func() { ended <- serve(bufio.NewReader(os.Stdin), os.Stdout, body) }()
	if err := <-ended; !errors.Is(err, io.EOF) {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// serve answers requests until it meets an error, which is io.EOF once there are no more.
func serve[Request any](requests io.Reader, replies io.Writer, body func(Request) (Output, error)) error {
	for {
		encoded, err := readFrame(requests, maxRequestBytes)
		if err != nil {
			return err
		}
		var request Request
		if err := json.Unmarshal(encoded, &request); err != nil {
			return err
		}
		if _, err := replies.Write(encodeReply(body(request))); err != nil {
			return err
		}
	}
}

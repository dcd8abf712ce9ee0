package acp

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	sdk "github.com/coder/acp-go-sdk"
)

const (
	// maxMessageBytes bounds one message from the editor. It fits the largest image that Read takes.
	maxMessageBytes = 64 << 20
	// sdkMessageBytes is below the size at which the SDK hangs up.
	sdkMessageBytes = 8 << 20
)

// input passes the editor's lines to the SDK, and deals with those that it cannot take. A prompt that
// is too large for it, as one with a photo is, waits here while the SDK carries a random ticket.
type input struct {
	lines  *bufio.Scanner
	errors io.Writer
	rest   []byte
	large  sync.Map
}

// envelope is a JSON-RPC message.
type envelope struct {
	Version string             `json:"jsonrpc"`
	ID      json.RawMessage    `json:"id"`
	Method  string             `json:"method,omitempty"`
	Params  *sdk.PromptRequest `json:"params,omitempty"`
	Error   *sdk.RequestError  `json:"error,omitempty"`
}

func newInput(in io.Reader, out io.Writer) *input {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessageBytes)
	return &input{lines: lines, errors: out}
}

func (in *input) Read(p []byte) (int, error) {
	for len(in.rest) == 0 {
		if !in.lines.Scan() {
			return 0, cmp.Or(in.err(), io.EOF)
		}
		if err := in.take(bytes.TrimSpace(in.lines.Bytes())); err != nil {
			return 0, err
		}
	}
	n := copy(p, in.rest)
	in.rest = in.rest[n:]
	return n, nil
}

func (in *input) take(line []byte) (err error) {
	switch {
	case len(line) == 0:
		return nil
	case !json.Valid(line):
		return in.refuse(nil, codeParseError, "the line is not JSON")
	case len(line) > sdkMessageBytes:
		var m envelope
		if json.Unmarshal(line, &m) != nil || m.Method != sdk.AgentMethodSessionPrompt || m.Params == nil {
			return in.refuse(m.ID, codeInvalidParams, fmt.Sprintf("only a valid prompt may be larger than %d MiB", sdkMessageBytes>>20))
		}
		ticket := rand.Text()
		in.large.Store(ticket, m.Params.Prompt)
		m.Params = &sdk.PromptRequest{SessionId: m.Params.SessionId, Prompt: []sdk.ContentBlock{sdk.TextBlock(ticket)}}
		line, err = json.Marshal(m)
	}
	in.rest = slices.Concat(line, []byte("\n"))
	return err
}

func (in *input) refuse(id json.RawMessage, code int, why string) error {
	return json.NewEncoder(in.errors).Encode(envelope{Version: "2.0", ID: id, Error: sdk.NewRequestError(code, why, nil)})
}

// whole returns the prompt that a ticket stands for, and any other as it is.
func (in *input) whole(prompt []sdk.ContentBlock) []sdk.ContentBlock {
	if len(prompt) == 1 && prompt[0].Text != nil {
		kept, _ := in.large.LoadAndDelete(prompt[0].Text.Text)
		if blocks, ok := kept.([]sdk.ContentBlock); ok {
			return blocks
		}
	}
	return prompt
}

// err says why the input has ended, unless the editor closed it.
func (in *input) err() error {
	if errors.Is(in.lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("a message from the editor exceeds the limit of %d MiB", maxMessageBytes>>20)
	}
	return in.lines.Err()
}

package mcp

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// maxMessageBytes bounds one message from the client.
const maxMessageBytes = 64 << 20

// wellFormed reads the lines that hold a message, and answers the others itself.
// The SDK would stop at the first of those, and take the calls under way with it.
type wellFormed struct {
	io.Closer
	lines  *bufio.Scanner
	errors io.Writer
	rest   []byte
}

func newWellFormed(in io.ReadCloser, out io.Writer) *wellFormed {
	lines := bufio.NewScanner(in)
	lines.Buffer(nil, maxMessageBytes)
	return &wellFormed{Closer: in, lines: lines, errors: out}
}

func (w *wellFormed) Read(p []byte) (int, error) {
	for len(w.rest) == 0 {
		if !w.lines.Scan() {
			if errors.Is(w.lines.Err(), bufio.ErrTooLong) {
				return 0, fmt.Errorf("a message exceeds the limit of %d MiB", maxMessageBytes>>20)
			}
			return 0, cmp.Or(w.lines.Err(), io.EOF)
		}
		line := bytes.TrimSpace(w.lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if code, text := faultOf(line); code == 0 {
			w.rest = slices.Concat(line, []byte("\n"))
		} else if _, err := fmt.Fprintf(w.errors, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":%q}}`+"\n", code, text); err != nil {
			return 0, err
		}
	}
	n := copy(p, w.rest)
	w.rest = w.rest[n:]
	return n, nil
}

// faultOf returns 0 for a line that the SDK can take. Whether it takes a batch is up to the protocol's version.
func faultOf(line []byte) (code int, text string) {
	if !json.Valid(line) {
		return jsonrpc.CodeParseError, "the line is not JSON"
	}
	if _, err := jsonrpc.DecodeMessage(line); err != nil && line[0] != '[' {
		return jsonrpc.CodeInvalidRequest, "the line is not a JSON-RPC 2.0 message"
	}
	return 0, ""
}

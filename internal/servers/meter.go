package servers

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// What a server may send from one call to the next.
const (
	MaxMessageBytes = 16 << 20
	MaxBytes        = 64 << 20
	MaxLines        = 50_000
	// maxSkipped is how many of those lines may be other text, such as a banner.
	maxSkipped = 1000
)

// meter bounds what a server sends, before the SDK holds any of it.
type meter struct {
	// skipped gets a value when a line is passed over.
	skipped chan struct{}

	mu                  sync.Mutex
	bytes, lines, other int
	// stray is the first line that has been passed over since the last message.
	stray string
	err   error
}

func newMeter() *meter { return &meter{skipped: make(chan struct{}, 1)} }

func (m *meter) reset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes, m.lines, m.other, m.stray = 0, 0, 0, ""
}

func (m *meter) count(data []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.bytes, m.lines = m.bytes+len(data), m.lines+bytes.Count(data, []byte{'\n'})
	if m.err == nil && (m.bytes > MaxBytes || m.lines > MaxLines) {
		m.err = fmt.Errorf("it flooded marex, with over %d MiB or %d lines for one call", MaxBytes>>20, MaxLines)
	}
	return m.err
}

// fault returns the limit that the server has passed, if any.
func (m *meter) fault() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.err
}

func (m *meter) setFault(err error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.err == nil {
		m.err = err
	}
	return m.err
}

// nonsense returns an error if the server's last line was no message.
func (m *meter) nonsense() error {
	m.mu.Lock()
	stray := m.stray
	m.mu.Unlock()
	if stray == "" {
		return nil
	}
	return m.setFault(fmt.Errorf("it sent text that is not MCP, starting %q; a server must log to stderr", stray))
}

// admit reports whether a line is a message, and notes it if not.
func (m *meter) admit(line []byte) (bool, error) {
	_, invalid := jsonrpc.DecodeMessage(line)
	m.mu.Lock()
	if invalid == nil {
		m.stray = ""
	} else if m.other++; m.stray == "" {
		// Only its first word, since a cut could split a secret, which would then not be redacted.
		word, _, _ := bytes.Cut(line, []byte{' '})
		if m.stray = string(word); len(word) > 100 {
			m.stray = string(word[:4])
		}
	}
	tooMany := m.other > maxSkipped
	m.mu.Unlock()
	if invalid == nil {
		return true, nil
	} else if tooMany {
		return false, m.nonsense()
	}
	select {
	case m.skipped <- struct{}{}:
	default:
	}
	return false, nil
}

// messages returns the lines of a server's output that are JSON-RPC messages.
func (m *meter) messages(output io.Reader) io.Reader {
	lines := bufio.NewScanner(meteredReader{output, m})
	lines.Buffer(nil, MaxMessageBytes)
	return &messageReader{meter: m, lines: lines}
}

type messageReader struct {
	*meter
	lines *bufio.Scanner
	rest  []byte
}

func (r *messageReader) Read(buffer []byte) (int, error) {
	for len(r.rest) == 0 {
		if !r.lines.Scan() {
			if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
				return 0, r.setFault(fmt.Errorf("it sent a message of over %d MiB", MaxMessageBytes>>20))
			}
			return 0, io.EOF
		}
		line := bytes.TrimSpace(bytes.TrimPrefix(r.lines.Bytes(), []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		if ok, err := r.admit(line); err != nil {
			return 0, err
		} else if ok {
			r.rest = append(bytes.Clone(line), '\n')
		}
	}
	n := copy(buffer, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

type meteredReader struct {
	io.Reader
	meter *meter
}

func (r meteredReader) Read(buffer []byte) (int, error) {
	n, err := r.Reader.Read(buffer)
	if flood := r.meter.count(buffer[:n]); flood != nil {
		return 0, flood
	}
	return n, err
}

type meteredTransport struct {
	next  http.RoundTripper
	meter *meter
}

func (t meteredTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if err == nil {
		response.Body = struct {
			io.Reader
			io.Closer
		}{meteredReader{response.Body, t.meter}, response.Body}
	}
	return response, err
}

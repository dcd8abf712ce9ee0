package gitwire

import (
	"bytes"
	"io"
	"strings"
	"sync"
)

const (
	maxAnswerBytes = 1 << 20
	maxTips        = 500
)

// Answer keeps the start of what git-receive-pack sends. It is safe for concurrent use.
type Answer struct {
	mu   sync.Mutex
	data []byte
}

func (a *Answer) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.data = append(a.data, p[:min(len(p), maxAnswerBytes-len(a.data))]...)
	return len(p), nil
}

// Reset forgets what has been written.
func (a *Answer) Reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.data = nil
}

// IsEmpty reports whether nothing has been written.
func (a *Answer) IsEmpty() bool { return a.reader().Len() == 0 }

func (a *Answer) reader() *bytes.Reader {
	a.mu.Lock()
	defer a.mu.Unlock()
	return bytes.NewReader(a.data)
}

// lines returns the content of each packet, as far as they are whole.
func lines(r io.Reader) (all []string) {
	for {
		packet, err := readPacket(r)
		if err != nil {
			return all
		}
		all = append(all, string(packet[4:]))
	}
}

// Tips reads the answer as a list of the server's refs, and returns the ids of the first ones, led by the usual trunk's.
func (a *Answer) Tips() []ID {
	var trunk, others []ID
	for _, line := range lines(a.reader()) {
		line, _, _ = strings.Cut(strings.TrimSuffix(line, "\n"), "\x00")
		switch id, ref, _ := strings.Cut(line, " "); {
		case !isID(id) || ID(id).IsZero():
		case ref == "refs/heads/main" || ref == "refs/heads/master":
			trunk = append(trunk, ID(id))
		default:
			others = append(others, ID(id))
		}
	}
	tips := append(trunk, others...) //nolint:gocritic // trunk is not used again
	return tips[:min(len(tips), maxTips)]
}

// Rejected reads the answer as the report on a push, and returns the refs that the server says it left alone.
func (a *Answer) Rejected(push *Push) map[string]bool {
	report := lines(a.reader())
	if push.has("side-band-64k") {
		var band strings.Builder // the other bands have the words of hooks, which may repeat the client's
		for _, line := range report {
			if content, ok := strings.CutPrefix(line, "\x01"); ok {
				band.WriteString(content)
			}
		}
		report = lines(strings.NewReader(band.String()))
	}
	rejected := map[string]bool{}
	for _, line := range report {
		if words := strings.SplitN(line, " ", 3); len(words) == 3 && words[0] == "ng" {
			rejected[words[1]] = true
		}
	}
	return rejected
}

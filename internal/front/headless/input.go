package headless

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"marex/internal/agent"
	"marex/internal/model"
)

// A script's stdin may be open with nothing ever to come, so marex waits only this long for piped input to start, and to go on.
const firstWait, laterWait = 3 * time.Second, 10 * time.Second

var errIdle = errors.New("stdin is idle")

// Prompt returns the text of -p, and any piped input to attach to it. "-" takes the text
// itself from stdin, however long that takes. An error is one of usage.
func Prompt(arg string, stdin *os.File, notify func(string)) (text string, attached []model.Part, err error) {
	if arg == "-" {
		if text, err = readText(stdin); err != nil {
			return "", nil, fmt.Errorf("read the prompt from stdin: %w", err)
		}
		return text, nil, agent.CheckPrompt(text)
	}
	if err := agent.CheckPrompt(arg); err != nil || term.IsTerminal(int(stdin.Fd())) {
		return arg, nil, err
	}
	attached, err = pipedInput(&impatientReader{stdin, firstWait, laterWait}, notify)
	return arg, attached, err
}

func pipedInput(stdin *impatientReader, notify func(string)) ([]model.Part, error) {
	const remedy = "for a slow command, save its output and use < FILE"
	input, err := readText(stdin)
	switch {
	case errors.Is(err, errIdle) && input == "":
		notify(fmt.Sprintf("stdin is open but gave nothing in %v, so nothing is attached; add < /dev/null to skip the wait, or %s", stdin.wait, remedy))
	case errors.Is(err, errIdle):
		notify(fmt.Sprintf("stdin gave nothing more in %v, so only its first %d bytes are attached; %s", stdin.wait, len(input), remedy))
		input += "\n[The input stalled here, and may be incomplete.]"
	case errors.Is(err, unix.EBADF): // nohup leaves a stdin that cannot be read.
	case err != nil:
		return nil, fmt.Errorf("read stdin: %w", err)
	}
	switch {
	case len(input) > agent.MaxPromptBytes:
		return nil, errors.New("the piped input is larger than 4 MiB: save it in the workspace, and name the file in the prompt")
	case strings.ContainsRune(input, 0):
		return nil, errors.New("the piped input is not text, since it holds NUL bytes: to attach an image, name it in the prompt as @FILE")
	case strings.TrimSpace(input) == "":
		return nil, nil
	}
	// As a tool's text, it is data: an @path in a diff attaches nothing, and compaction may shorten it.
	return []model.Part{{Kind: model.PartText, Source: model.FromTool, Text: "<stdin>\n" + strings.TrimSuffix(input, "\n") + "\n</stdin>"}}, nil
}

// readText reads to the end, or until it has more than a prompt may hold. With an error it returns what came before.
func readText(stdin io.Reader) (string, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), agent.MaxPromptBytes+1))
	return string(text), err
}

// impatientReader fails with errIdle when a read would wait too long. It polls, since
// a deadline would make stdin non-blocking for the other processes that share it.
type impatientReader struct {
	file        *os.File
	wait, later time.Duration
}

func (r *impatientReader) Read(p []byte) (int, error) {
	for deadline := time.Now().Add(r.wait); ; {
		switch ready, err := unix.Poll([]unix.PollFd{{Fd: int32(r.file.Fd()), Events: unix.POLLIN}}, int(max(time.Until(deadline).Milliseconds(), 0))); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case ready == 0:
			return 0, errIdle
		default:
			r.wait = r.later
			return r.file.Read(p)
		}
	}
}

package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"marex/runner/internal/termtext"
)

// liveBytesPerSecond bounds what a flood of output costs a front end.
const liveBytesPerSecond = 128 << 10

// commandOutput receives what a command prints, once it has been cleaned and redacted.
type commandOutput struct {
	live *liveFeed // nil when nobody watches
	text *termtext.Writer
	// held says that nobody sees the output before the command has ended, so that it may be a [jail.Command.Direct].
	held bool

	mu   sync.Mutex
	kept clip
	// whole, if not nil, also keeps what has been taken.
	whole *clip
}

// open returns where the command's bytes go. They are redacted after they are cleaned,
// since a colour code in the middle of a key, as grep puts there, would hide it.
func (o *commandOutput) open(keys keyring) io.WriteCloser {
	var live io.WriteCloser
	if o.live != nil {
		live = keys.filter(o.live)
	}
	o.text = termtext.NewWriter(keys.filter(o), live)
	return o.text
}

func (o *commandOutput) Write(chunk []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.kept.add(chunk)
	if o.whole != nil {
		o.whole.add(chunk)
	}
	return len(chunk), nil
}

func (o *commandOutput) Close() error { return nil }

// take returns what has been printed since it was last called.
func (o *commandOutput) take() clip {
	if o.text != nil {
		o.text.Flush()
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	kept := o.kept
	o.kept = clip{}
	return kept
}

// peek returns the start and the end of all that has been printed, and takes nothing.
func (o *commandOutput) peek() string {
	o.text.Flush()
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.whole.text(MaxResultBytes)
}

// liveFeed passes output on in whole characters, at a bounded rate.
type liveFeed struct {
	show    func(string)
	partial []byte // the start of a character
	window  time.Time
	budget  int
	skipped int64
}

func (l *liveFeed) Write(chunk []byte) (int, error) {
	l.add(chunk, time.Now())
	return len(chunk), nil
}

func (l *liveFeed) Close() error {
	l.flush()
	return nil
}

func (l *liveFeed) add(chunk []byte, now time.Time) {
	if now.Sub(l.window) >= time.Second {
		l.window, l.budget = now, liveBytesPerSecond
		if l.skipped > 0 {
			l.flush()
		}
	}
	shown := min(len(chunk), l.budget)
	l.budget -= shown
	l.skipped += int64(len(chunk) - shown)
	text := slices.Concat(l.partial, chunk[:shown])
	whole := len(text)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if !utf8.FullRune(text[i:]) {
			whole = i
		}
	}
	if l.partial = text[whole:]; whole > 0 {
		l.show(validUTF8(string(text[:whole])))
	}
}

func (l *liveFeed) flush() {
	if l.skipped > 0 {
		l.show(fmt.Sprintf("\n[… %d bytes not shown …]\n", l.skipped+int64(len(l.partial))))
	} else if len(l.partial) > 0 {
		l.show(validUTF8(string(l.partial)))
	}
	l.partial, l.skipped = nil, 0
}

var pumpBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// pump copies from a pipe in the background, and closes both ends of the
// copy. stop takes what is in the pipe by then and does not wait for its end,
// since a process of another call may have been handed the writing side.
func pump(to io.WriteCloser, pipe *os.File) (stop func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer to.Close()
		defer pipe.Close()
		buffer := pumpBuffers.Get().(*[64 << 10]byte)
		defer pumpBuffers.Put(buffer)
		// The wrapper hides the file's WriteTo, which would allocate a buffer of its own.
		_, err := io.CopyBuffer(to, struct{ io.Reader }{pipe}, buffer[:])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			drain(to, pipe, buffer[:])
		}
	}()
	return func() {
		_ = pipe.SetReadDeadline(time.Unix(1, 0)) // fails only if the pipe has already ended
		<-done
	}
}

func drain(to io.Writer, pipe *os.File, buffer []byte) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) {
		waiting, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		for waiting > 0 {
			n, err := unix.Read(int(fd), buffer)
			if err != nil || n == 0 {
				return
			}
			_, _ = to.Write(buffer[:n]) // memory, which cannot fail
			waiting -= n
		}
	})
}

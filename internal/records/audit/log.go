package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"marex/internal/records/store"
	"marex/runner"
)

// Log appends to a workspace's audit log, beside any number of other processes.
// It is a [runner.Auditor], and is safe for concurrent use.
type Log struct {
	store *store.Store

	mu       sync.Mutex
	session  string
	file     *os.File
	identity os.FileInfo
	signers  *signers
	// unended holds the origin and the decision of each call whose outcome is still to be counted.
	unended map[string]runner.Intent
	// tail is what we know of the log's end. It holds as long as the log's size
	// is tail.size, since every other writer changes that.
	tail *tail
}

// tail is the state that each append moves on, and the files that keep it.
type tail struct {
	head
	metrics               metrics
	headFile, metricsFile *os.File
}

// New returns the workspace's log. Nothing is opened until the first record.
func New(s *store.Store) *Log { return &Log{store: s, unended: map[string]runner.Intent{}} }

// SetSession names the session that later intents belong to.
func (l *Log) SetSession(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.session = id
}

// Intent records a call before it runs.
func (l *Log) Intent(intent runner.Intent) (err error) {
	if intent.Args, err = boundArgs(intent.Tool, intent.Args); err != nil {
		return err
	}
	return l.append(record{Intent: &intent})
}

// Outcome records how a call ended.
func (l *Log) Outcome(outcome runner.Outcome) error {
	boundPaths(&outcome)
	return l.append(record{Outcome: &outcome})
}

// Close releases the log's files. A later record opens them again.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.close()
}

func (l *Log) close() error {
	l.forgetTail()
	if l.file == nil {
		return nil
	}
	file := l.file
	l.file = nil
	return file.Close()
}

func (l *Log) forgetTail() {
	if l.tail != nil {
		l.tail.headFile.Close()
		l.tail.metricsFile.Close()
		l.tail = nil
	}
}

// WarmUp does ahead of time what makes the first record slow.
func (l *Log) WarmUp() {
	_, _ = encode(&record{}) // package json studies a type when it first meets it
	_ = l.atTail(func() error { return nil })
}

func (l *Log) append(r record) error {
	return l.atTail(func() error {
		if r.Intent != nil {
			r.Session = l.session
		}
		return l.write(r)
	})
}

// atTail runs act with the log locked and its tail known.
func (l *Log) atTail(act func() error) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	size, unlock, err := l.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if l.tail == nil || l.tail.size != size {
		err = l.findTail(size)
	}
	if err == nil {
		err = act()
	}
	if err != nil {
		l.forgetTail()
	}
	return err
}

// lock locks the file that now bears the log's name, and returns its size. A log
// that was moved or replaced since we opened it must not swallow further records.
func (l *Log) lock() (size int64, unlock func(), err error) {
	for range 3 {
		if l.file == nil {
			if err := l.open(); err != nil {
				return 0, nil, err
			}
		}
		if unlock, err = store.Lock(l.file); err != nil {
			return 0, nil, err
		}
		if now, err := os.Lstat(l.file.Name()); err == nil && os.SameFile(now, l.identity) {
			return now.Size(), unlock, nil
		}
		unlock()
		if err := l.close(); err != nil {
			return 0, nil, err
		}
	}
	return 0, nil, errors.New("the audit log is replaced each time that it is opened")
}

func (l *Log) open() (err error) {
	if l.signers, err = newSigners(l.store, store.Create); err != nil {
		return err
	}
	dir, err := l.store.Audit(store.Create)
	if err != nil {
		return err
	}
	defer dir.Close()
	if l.file, err = dir.Append(logName(l.store)); err != nil {
		return err
	}
	l.identity, err = l.file.Stat()
	return err
}

// findTail learns where the chain ends. It goes by the head and not by the log's last
// line, so a record written after some were removed leaves the gap for [Verify] to find.
func (l *Log) findTail(size int64) error {
	l.forgetTail()
	state, err := l.store.State(store.Create)
	if err != nil {
		return err
	}
	defer state.Close()
	t := &tail{}
	l.tail = t
	if t.headFile, err = state.Update(headName); err != nil {
		return err
	}
	if t.metricsFile, err = state.Update(metricsName); err != nil {
		return err
	}
	if t.metrics, err = reopenMetrics(t.metricsFile); err != nil {
		return err
	}
	text, err := io.ReadAll(io.LimitReader(t.headFile, headSize))
	if err != nil {
		return err
	}
	var signed bool
	t.head, signed = l.signers.decodeHead(text)
	switch {
	case signed && t.size == size:
		return nil
	case signed:
		return l.recover(size)
	case size == 0:
		// The head comes first, so that no crash leaves records without one.
		return store.Overwrite(t.headFile, l.signers.encodeHead(t.head))
	}
	if err := l.closeLine(size); err != nil {
		return err
	}
	return l.write(record{Break: "the log's head was missing or not signed by this key"})
}

// recover deals with a log that does not end where the head says. A writer that was
// killed leaves a record that the head does not know yet, or part of one. Anything
// else is tampering, and stays as it is.
func (l *Log) recover(size int64) error {
	t := l.tail
	errForeign := errors.New("not the next record")
	unknown := io.NewSectionReader(l.file, t.size, max(size-t.size, 0))
	err := store.EachLine(unknown, maxRecord, func(line store.Line) error {
		if line.Torn {
			size = t.size
			return l.file.Truncate(size)
		}
		next, ok := l.signers.records.follows(t.position, line.Text)
		if !ok {
			return errForeign
		}
		t.head = head{next, t.size + line.Size}
		return nil
	})
	if err != nil && !errors.Is(err, errForeign) {
		return err
	}
	return l.closeLine(size)
}

// closeLine makes sure that the next record starts a line of its own.
func (l *Log) closeLine(size int64) error {
	l.tail.size = size
	if size == 0 {
		return nil
	}
	var last [1]byte
	if _, err := l.file.ReadAt(last[:], size-1); err != nil || last[0] == '\n' {
		return err
	}
	l.tail.size++
	return store.Extend(l.file, size, []byte("\n"))
}

// write appends the record and moves the head on to it, or leaves the log as it was.
func (l *Log) write(r record) error {
	t := l.tail
	r.Time = time.Now().UTC().Truncate(time.Microsecond)
	fields, err := encode(&r)
	if err != nil {
		return err
	}
	line, next := l.signers.records.sign(t.position, t.seq+1, fields)
	if len(line) > maxRecord {
		return fmt.Errorf("the audit record takes %d bytes, and the limit is %d", len(line), maxRecord)
	}
	if err := store.Extend(l.file, t.size, line); err != nil {
		return err
	}
	after := head{next, t.size + int64(len(line))}
	l.count(&r)
	if err = t.metrics.save(t.metricsFile); err == nil {
		err = store.Overwrite(t.headFile, l.signers.encodeHead(after))
	}
	if err != nil {
		return errors.Join(err, l.file.Truncate(t.size))
	}
	t.head = after
	return nil
}

// count adds a record to the metrics.
func (l *Log) count(r *record) {
	if in := r.Intent; in != nil {
		l.tail.metrics.countIntent(in)
		l.unended[in.ID] = runner.Intent{Origin: in.Origin, Decision: in.Decision}
	}
	if out := r.Outcome; out != nil {
		call := Entry{Intent: l.unended[out.ID], workspace: l.store.Workspace()}
		delete(l.unended, out.ID)
		call.end(out)
		l.tail.metrics.countOutcome(&call)
	}
}

// Package session keeps conversations in the workspace's .marex/sessions, one append-only file of JSON Lines each.
//
// A line holds one [agent.Event], and a signature that covers it, the session's id and all the lines
// before. Nothing else is stored, so a session cannot bring back a grant or a permission level.
package session

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"marex/internal/agent"
	"marex/internal/records/store"
)

// Log is a session that this process writes. It is not safe for concurrent use.
type Log struct {
	store *store.Store
	id    string
	// file is opened with the first event. claim is the descriptor that holds the session's lock.
	file, claim *os.File
	chain       chain
	size        int64
	// backlog holds the events that are not on disk yet: those of a session that is
	// being copied, and any that a full disk has held up.
	backlog []agent.Event
}

// New starts a session. Its file is made with its first event.
func New(s *store.Store) *Log {
	var id [6]byte
	rand.Read(id[:])
	return &Log{store: s, id: hex.EncodeToString(id[:])}
}

// ID returns the name by which the session can be resumed.
func (l *Log) ID() string { return l.id }

// Append writes an event. If it cannot, the file is as it was, and the next call tries again.
func (l *Log) Append(event agent.Event) error {
	l.backlog = append(l.backlog, event)
	if err := l.open(); err != nil {
		return err
	}
	for len(l.backlog) > 0 {
		err := l.write(l.backlog[0])
		if err == nil || errors.Is(err, errTooLarge) {
			l.backlog = l.backlog[1:]
		}
		if err != nil {
			return err
		}
	}
	l.backlog = nil
	if event.Kind == agent.TurnEnd {
		return l.file.Sync()
	}
	return nil
}

func (l *Log) open() error {
	if l.file != nil {
		return nil
	}
	key, err := l.store.Key(store.Create)
	if err != nil {
		return err
	}
	dir, err := l.store.Sessions(store.Create)
	if err != nil {
		return err
	}
	defer dir.Close()
	if l.claim != nil {
		l.file, err = dir.Append(l.id + extension)
		return err
	}
	if l.file, err = dir.CreateNew(l.id + extension); err != nil {
		return err
	}
	// The file is empty, so no other process takes it for a session to resume.
	claim(l.file)
	l.chain = newChain(key, l.id)
	return nil
}

func (l *Log) write(event agent.Event) error {
	data, err := json.Marshal(event)
	if err != nil {
		return fmt.Errorf("encode an event: %w", err)
	}
	signature := l.chain.sign(data)
	line := fmt.Appendf(nil, `{"v":%d,"event":%s,"mac":%q}`, version, data, signature)
	size := l.size + int64(len(line)) + 1
	if len(line) > maxLine || size > maxFile {
		return fmt.Errorf("%w: start a new one with /clear", errTooLarge)
	}
	if err := store.AppendLine(l.file, line); err != nil {
		return err
	}
	l.chain.last, l.size = signature, size
	return nil
}

// Close lets other processes carry the session on.
func (l *Log) Close() error {
	var err error
	for _, file := range []*os.File{l.file, l.claim} {
		if file != nil {
			err = errors.Join(err, file.Close())
		}
	}
	return err
}

// claim locks a session's file until it is closed, and reports false if another process has done so.
func claim(file *os.File) bool {
	return !errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK)
}

package audit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"marex/internal/records/store"
)

const maxSmallFile = 64 << 10

// snapshot is the log, its head and the metrics as they were at one moment. Writers
// only add to the log, so it can be read up to size without holding them up.
type snapshot struct {
	path          string
	file          *os.File // nil if there is no log
	size          int64
	head, metrics []byte
}

func takeSnapshot(s *store.Store) (*snapshot, error) {
	snap := &snapshot{path: filepath.Join(s.Root(), "audit", logName(s))}
	err := snap.fill(s)
	if err == nil && snap.file == nil && snap.head != nil {
		// The first writer may have made both files between our two looks.
		err = snap.fill(s)
	}
	if err != nil {
		snap.close()
		return nil, fmt.Errorf("read the audit log: %w", err)
	}
	return snap, nil
}

func (snap *snapshot) fill(s *store.Store) error {
	dir, err := s.Audit(store.Existing)
	if err == nil {
		snap.file, err = dir.Open(logName(s))
		dir.Close()
	}
	if unlessMissing(err) != nil {
		return err
	}
	if snap.file != nil {
		unlock, err := store.LockShared(snap.file)
		if err != nil {
			return err
		}
		defer unlock()
		if snap.size, err = snap.file.Seek(0, io.SeekEnd); err != nil {
			return err
		}
	}
	state, err := s.State(store.Existing)
	if err != nil {
		return unlessMissing(err)
	}
	defer state.Close()
	var headErr, metricsErr error
	snap.head, headErr = state.ReadFile(headName, headSize)
	snap.metrics, metricsErr = state.ReadFile(metricsName, maxSmallFile)
	return errors.Join(unlessMissing(headErr), unlessMissing(metricsErr))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (snap *snapshot) close() { snap.file.Close() }

// forward visits each line of the span, from the first. The zero span is the whole log.
func (snap *snapshot) forward(span Span, visit func(store.Line) error) error {
	size := min(cmp.Or(span.end, snap.size), snap.size) - span.start
	if size <= 0 {
		return nil
	}
	return store.EachLine(io.NewSectionReader(snap.file, span.start, size), maxRecord, visit)
}

func (snap *snapshot) endsInNewline() bool {
	var last [1]byte
	_, err := snap.file.ReadAt(last[:], snap.size-1)
	return err == nil && last[0] == '\n'
}

// backward visits the lines before the offset, the last first, until visit returns false. It gives
// each line with the offset of its end. Lines stay valid, and one past the limit comes in pieces.
func (snap *snapshot) backward(offset int64, visit func(line []byte, end int64) bool) error {
	var held []byte // what has been read and not yet visited; it starts at offset
	for offset = min(offset, snap.size); ; {
		for len(held) > 0 {
			start := bytes.LastIndexByte(held[:len(held)-1], '\n') + 1
			if start == 0 && offset > 0 && len(held) <= maxRecord {
				break
			}
			if !visit(bytes.TrimSuffix(held[start:], []byte("\n")), offset+int64(len(held))) {
				return nil
			}
			held = held[:start]
		}
		if offset <= 0 {
			return nil
		}
		n := min(offset, int64(max(256<<10, len(held))))
		block := make([]byte, n, n+int64(len(held)))
		offset -= n
		if _, err := snap.file.ReadAt(block, offset); err != nil {
			return fmt.Errorf("read %s: %w", snap.path, err)
		}
		held = append(block, held...)
	}
}

package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"marex/internal/records/store"
)

const maxFaults = 20

// Verdict is what [Verify] found.
type Verdict struct {
	// Path and HeadPath are the log and its head.
	Path, HeadPath string
	// Records counts the log's lines, and Last is the hash in the last of them.
	Records int64
	Last    string
	// Faults lists the first signs of tampering, and MoreFaults counts the rest.
	Faults     []Fault
	MoreFaults int64
	// Unfinished reports that the log ends in part of a record whose writer was killed.
	// That is no fault, and the next append removes it.
	Unfinished bool
}

// Fault is one place where the log is not as marex wrote it.
type Fault struct {
	// Line counts from 1. It is one past the last line for records that are missing from the end.
	Line    int64
	Problem string
}

// Verify checks the whole of the workspace's log, in constant memory.
func Verify(s *store.Store) (*Verdict, error) {
	snap, err := takeSnapshot(s)
	if err != nil {
		return nil, err
	}
	defer snap.close()
	v := verifier{Verdict: &Verdict{Path: snap.path, HeadPath: filepath.Join(s.StatePath(), headName)}}
	if snap.size == 0 && len(snap.head) == 0 {
		return v.Verdict, nil
	}
	if v.signers, err = newSigners(s, store.Existing); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s cannot be verified without the signing key: %w", snap.path, err)
	} else if err != nil {
		return nil, err
	}
	var signed bool
	v.head, signed = v.signers.decodeHead(snap.head)
	if err := snap.forward(Span{}, v.check); err != nil {
		return nil, err
	}
	switch end := v.Records + 1; {
	case !signed:
		v.fault(end, "the head, %s, is missing or was not signed by this key, so records may have been removed from the end", v.HeadPath)
	case snap.file == nil && v.head.seq > 0:
		v.fault(end, "the log was removed; it held %s", span(1, v.head.seq))
	case v.highest < v.head.seq:
		v.fault(end, "the end of the log was removed, with %s", span(v.highest+1, v.head.seq))
	}
	if v.previous.seq > 0 {
		v.Last = string(v.previous.mac[:])
	}
	return v.Verdict, nil
}

type verifier struct {
	*Verdict
	signers *signers
	head    head
	// previous is the place of the last line that had one, and highest the highest number so far.
	previous position
	highest  uint64
	// garbled counts the lines since then that are not records.
	garbled uint64
}

// check goes on from each line's own number and hash, so that one fault does not hide or imply others.
func (v *verifier) check(line store.Line) error {
	if line.Torn && v.highest >= v.head.seq {
		v.Unfinished = true
		return nil
	}
	v.Records++
	at, genuine := v.signers.records.follows(v.previous, line.Text)
	next := v.previous.seq + 1
	switch {
	case at.seq == 0 || line.Torn:
		v.fault(v.Records, "this is not a whole record: record %d was altered, or a line was inserted", next+v.garbled)
		v.garbled++
		v.highest = max(v.highest, v.previous.seq+v.garbled)
		return nil
	case at.seq == 1 && glance(line.Text).kind == breakKind:
		v.fault(v.Records, "the chain starts again, because the log's head had been removed or the key changed; records just before this may have been removed")
		v.highest = 0
	case genuine && at.seq == v.head.seq && at.mac != v.head.mac:
		v.fault(v.Records, "record %d is not the one that the head names: the log was replaced", at.seq)
	case genuine:
	case at.seq == next:
		v.fault(v.Records, "record %d was altered, or was not signed by this key", at.seq)
	case at.seq < next:
		v.fault(v.Records, "record %d comes after record %d: it was moved or repeated", at.seq, v.previous.seq)
	case at.seq > next+v.garbled:
		v.fault(v.Records, "%s should come here, before record %d: removed or moved", span(next+v.garbled, at.seq-1), at.seq)
	}
	v.previous, v.highest, v.garbled = at, max(v.highest, at.seq), 0
	return nil
}

func (v *Verdict) fault(line int64, format string, args ...any) {
	if len(v.Faults) == maxFaults {
		v.MoreFaults++
		return
	}
	v.Faults = append(v.Faults, Fault{line, fmt.Sprintf(format, args...)})
}

func span(first, last uint64) string {
	if first == last {
		return fmt.Sprintf("record %d", first)
	}
	return fmt.Sprintf("records %d to %d", first, last)
}

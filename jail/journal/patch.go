package journal

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// A patch turns its base, the file that a turn left, back into the file that the turn found. It is
// a list of runs, the last of which has no length and holds the checksum of the result as its offset.

// run is a stretch of the result. It comes from the base at Offset, or follows in the patch.
type run struct{ Offset, Length int64 }

const (
	// inPatch is the offset of a run whose bytes follow it.
	inPatch   = -1
	runSize   = 16
	blockSize = 4 << 10
	chunkSize = 256 * blockSize
)

var (
	errWrongBase = errors.New("the file is not the one that the journal's patch is for")
	errNoGain    = errors.New("most of the file has changed")
)

// reduceToPatch replaces the content of before by a patch against base, which is in the state after. It returns the patch's size.
func (s Store) reduceToPatch(before, after State, base *os.File) (size int64, err error) {
	old, err := s.Open(before.Content)
	if err != nil {
		return 0, err
	}
	defer old.Close()
	err = s.write(before.Content.patchName(), func(patch *os.File) error {
		copyAttributes(int(patch.Fd()), int(old.Fd()))
		if err := writePatch(patch, old, base, before.Size, after.Size); err != nil {
			return err
		}
		var stat unix.Stat_t
		if unix.Fstat(int(base.Fd()), &stat) != nil || !stateOf(&stat).Untouched(after) {
			return errWrongBase
		}
		size, err = patch.Seek(0, io.SeekCurrent)
		return err
	})
	if err == nil {
		_ = unix.Unlinkat(s.fd, before.Content.name(), 0) // or both stay
	}
	return size, err
}

// writePatch looks for each block of old in base, at the same distance from the start or from the
// end. That finds what is left of a file after an append, changes in place, or one insertion.
func writePatch(patch io.Writer, old io.Reader, base io.ReaderAt, oldSize, baseSize int64) error {
	out := bufio.NewWriter(patch) // its first error is the one that Flush returns
	var sum checksum
	var same run
	endRun := func() {
		if same.Length > 0 {
			_ = binary.Write(out, binary.LittleEndian, same)
		}
		same = run{}
	}
	chunk, differing := make([]byte, chunkSize), int64(0)
	views := [...]view{{base: base}, {base: base, shift: baseSize - oldSize}}
	for {
		at := sum.size
		n, err := io.ReadFull(old, chunk)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return err
		}
		sum.add(chunk[:n])
		for i := 0; i < n; i += blockSize {
			block := chunk[i:min(i+blockSize, n)]
			offset := views[0].find(block, at+int64(i))
			if offset == inPatch && views[1].shift != 0 {
				offset = views[1].find(block, at+int64(i))
			}
			if offset != same.Offset+same.Length {
				endRun()
				same.Offset = max(offset, 0)
			}
			if offset != inPatch {
				same.Length += int64(len(block))
				continue
			}
			if differing += int64(len(block)); differing > oldSize/2 {
				return errNoGain
			}
			_ = binary.Write(out, binary.LittleEndian, run{inPatch, int64(len(block))})
			_, _ = out.Write(block)
		}
	}
	endRun()
	_ = binary.Write(out, binary.LittleEndian, run{Offset: int64(sum.value())})
	return out.Flush()
}

// view reads a base ahead, a chunk at a time, shifted against the old file.
type view struct {
	base  io.ReaderAt
	shift int64
	start int64
	data  []byte
}

// find returns where the base has the block that the old file has at offset, or inPatch.
func (v *view) find(block []byte, offset int64) int64 {
	if offset += v.shift; offset < 0 {
		return inPatch
	}
	if offset+int64(len(block)) > v.start+int64(len(v.data)) {
		if v.data == nil {
			v.data = make([]byte, chunkSize)
		}
		n, _ := v.base.ReadAt(v.data[:chunkSize], offset) // what cannot be read does not match
		v.start, v.data = offset, v.data[:n]
	}
	if !bytes.HasPrefix(v.data[offset-v.start:], block) {
		return inPatch
	}
	return offset
}

// HasPatch reports whether the content is kept as a patch against the file that replaced it.
func (s Store) HasPatch(content Content) bool {
	state, err := lookAt(s.fd, content.patchName())
	return err == nil && state.Kind == File
}

// Patch fills the empty file to with a content that is kept as a patch against base.
func (s Store) Patch(to, base *os.File, content Content) error {
	patch, err := openOwn(s.fd, content.patchName())
	if err != nil {
		return err
	}
	defer patch.Close()
	copyAttributes(int(to.Fd()), int(patch.Fd()))
	return applyPatch(to, bufio.NewReader(patch), base)
}

func applyPatch(to io.Writer, patch io.Reader, base io.ReaderAt) error {
	var sum checksum
	out, buffer := io.MultiWriter(to, &sum), make([]byte, chunkSize)
	for {
		var next run
		if err := binary.Read(patch, binary.LittleEndian, &next); err != nil {
			return err
		}
		if next.Length <= 0 {
			if uint64(next.Offset) != sum.value() {
				return errWrongBase
			}
			return nil
		}
		source := io.LimitReader(patch, next.Length)
		if next.Offset >= 0 {
			source = io.NewSectionReader(base, next.Offset, next.Length)
		}
		if _, err := io.CopyBuffer(out, source, buffer); err != nil {
			return err
		}
	}
}

// patchedSum returns the checksum of a content that is kept as a patch, or 0.
func (s Store) patchedSum(content Content) uint64 {
	patch, err := openOwn(s.fd, content.patchName())
	if err != nil {
		return 0
	}
	defer patch.Close()
	var last run
	if _, err := patch.Seek(-runSize, io.SeekEnd); err != nil || binary.Read(patch, binary.LittleEndian, &last) != nil {
		return 0
	}
	return uint64(last.Offset)
}

// Unpatch keeps a content whole that is kept as a patch against another in the store.
func (s Store) Unpatch(content, base Content) error {
	file, err := s.Open(base)
	if err != nil {
		return err
	}
	defer file.Close()
	return s.unpatch(content, file)
}

func (s Store) unpatch(content Content, base *os.File) error {
	return s.write(content.name(), func(file *os.File) error { return s.Patch(file, base, content) })
}

package tools

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
)

const (
	scanBytes = 128 << 10
	// maxScanBytes is the longest line that Grep searches and, across lines, the largest file.
	maxScanBytes = 32 << 20
	// grepLineBytes is how much of a line Grep shows.
	grepLineBytes = 500
)

// scanner searches files, one at a time, and gathers the lines to print.
type scanner struct {
	*search
	buffer []byte
	found  []string

	// The state of the current file.
	file    func() location
	name    string
	matches int
	// number is that of the next line, and printed that of the last one printed.
	number, printed int
	// owed counts the lines of context that are still to follow a match, and
	// recent holds the lines that would come before one.
	owed   int
	recent [][]byte
}

// scan searches one file. The file's place is worked out only if something is printed.
func (s *scanner) scan(r io.Reader, file func() location) error {
	s.file, s.name, s.matches, s.number, s.printed, s.owed, s.recent = file, "", 0, 1, 0, 0, nil
	err := s.eachChunk(r, s.scanChunk)
	switch {
	case s.matches == 0:
	case s.mode == ShowFiles:
		s.found = append(s.found, file().String())
	case s.mode == ShowCount:
		s.found = append(s.found, fmt.Sprintf("%s:%d", file(), s.matches))
	}
	return err
}

// eachChunk passes on the decoded text in runs of whole lines, until visit returns false.
func (s *scanner) eachChunk(r io.Reader, visit func(chunk []byte, last bool) bool) error {
	buffer := s.buffer
	filled, err := io.ReadFull(r, buffer)
	if mark, _ := marked(buffer[:filled]); mark != "" {
		r = decoding(io.MultiReader(bytes.NewReader(bytes.Clone(buffer[:filled])), r))
		filled, err = io.ReadFull(r, buffer)
	}
	if isBinary(buffer[:filled]) {
		return errBinary
	}
	whole := true
	for err == nil {
		end := 0
		if !s.multiline {
			end = bytes.LastIndexByte(buffer, '\n') + 1
		}
		switch {
		case end > 0:
			if !visit(buffer[:end], false) {
				return nil
			}
			filled, whole = copy(buffer, buffer[end:]), false
		case len(buffer) <= maxScanBytes:
			larger := make([]byte, min(4*len(buffer), maxScanBytes+1))
			filled, buffer = copy(larger, buffer), larger
		case s.multiline:
			return fmt.Errorf("multiline needs a file of at most %s", size(maxScanBytes))
		default:
			return fmt.Errorf("it has a line of over %s", size(maxScanBytes))
		}
		var n int
		n, err = io.ReadFull(r, buffer[filled:])
		filled += n
	}
	if !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return err
	}
	if buffer = buffer[:filled]; whole {
		buffer = withoutLoneCR(buffer)
	}
	visit(buffer, true)
	return nil
}

// scanChunk reports whether the rest of the file is of interest.
func (s *scanner) scanChunk(chunk []byte, last bool) bool {
	if s.multiline && bytes.IndexByte(chunk, '\r') >= 0 {
		chunk = withLF(chunk)
	}
	from := 0
	for start, end := range s.lines(chunk) {
		if s.matches++; s.mode == ShowFiles || s.isFull() {
			return false
		}
		if s.mode == ShowContent {
			s.pass(chunk[from:start])
			for i, line := range s.recent {
				s.print(s.number-len(s.recent)+i, "-", line)
			}
			s.print(s.number, ":", chunk[start:end])
			s.number, s.owed, s.recent, from = s.number+1, s.after, nil, end
		}
	}
	if s.mode == ShowContent && (!last || s.owed > 0) {
		s.pass(chunk[from:])
	}
	return !s.stopped.Load()
}

// isFull reports whether no more lines can be of use.
func (s *scanner) isFull() bool { return len(s.found) > s.skip+s.limit+1 }

// pass goes over lines that do not match, keeping those needed for context.
func (s *scanner) pass(lines []byte) {
	for ; s.owed > 0 && len(lines) > 0; s.owed-- {
		_, end := lineAround(lines, 0, 0)
		s.print(s.number, "-", lines[:end])
		s.number, lines = s.number+1, lines[end:]
	}
	s.number += bytes.Count(lines, []byte("\n"))
	start := len(lines)
	for n := 0; n < s.before && start > 0; n++ {
		start = bytes.LastIndexByte(lines[:start-1], '\n') + 1
	}
	for line := range bytes.Lines(lines[start:]) {
		if len(line) > grepLineBytes {
			s.recent = append(s.recent, append(bytes.Clone(cut(line, grepLineBytes-len(" [cut]"))), " [cut]"...))
		} else {
			s.recent = append(s.recent, bytes.Clone(line))
		}
	}
	s.recent = s.recent[max(0, len(s.recent)-s.before):]
}

// groupSeparator parts runs of lines that are not adjacent, when context is shown.
const groupSeparator = "--"

func (s *scanner) print(number int, separator string, line []byte) {
	if s.name == "" {
		s.name = s.file().String()
	}
	if s.before+s.after > 0 && (s.printed == 0 || number > s.printed+1) {
		s.found = append(s.found, groupSeparator)
	}
	prefix := s.name + separator
	if s.numbered {
		prefix += strconv.Itoa(number) + separator
	}
	s.found, s.printed = append(s.found, prefix+s.excerpt(line)), number
}

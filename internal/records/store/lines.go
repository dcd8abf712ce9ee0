package store

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"os"
)

// AppendLine adds a line, which must not hold a newline, to a file from [Dir.Append]. The caller
// must be the only writer, or hold the file's [Lock]. A last line that a crash left unfinished is
// closed first, so that it cannot garble this one, and a write that fails is taken back.
func AppendLine(file *os.File, line []byte) error {
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	text := make([]byte, 0, len(line)+2)
	if size > 0 {
		var last [1]byte
		if _, err := file.ReadAt(last[:], size-1); err != nil {
			return err
		}
		if last[0] != '\n' {
			text = append(text, '\n')
		}
	}
	return Extend(file, size, append(append(text, line...), '\n'))
}

// Extend appends all of text to a file of the given size, or none of it.
func Extend(file *os.File, size int64, text []byte) error {
	if _, err := file.Write(text); err != nil {
		_ = file.Truncate(size) // If this fails too, readers skip the unfinished line.
		return failure("write", file.Name(), err)
	}
	return nil
}

// Overwrite writes text over the start of a file from [Dir.Update]. Up to 4,096
// bytes go in whole or not at all, even if the process is killed.
func Overwrite(file *os.File, text []byte) error {
	if _, err := file.WriteAt(text, 0); err != nil {
		return failure("write", file.Name(), err)
	}
	return nil
}

// Line is one line of a file.
type Line struct {
	// Text is the line without its newline, and is valid until the next line is read.
	// It is nil for a line that is longer than the limit.
	Text []byte
	// Size counts the line's bytes in the file, with its newline.
	Size int64
	// Torn reports that the file ends in this line, without a newline.
	Torn bool
}

// EachLine calls visit for each line of r until it returns an error. Its memory
// follows the longest line that is within the limit.
func EachLine(r io.Reader, limit int, visit func(Line) error) error {
	reader := bufio.NewReaderSize(r, min(limit+1, 64<<10))
	var text []byte
	for {
		var line Line
		text = text[:0]
		err := bufio.ErrBufferFull
		for errors.Is(err, bufio.ErrBufferFull) {
			var piece []byte
			piece, err = reader.ReadSlice('\n')
			if line.Size += int64(len(piece)); len(text) <= limit {
				text = append(text, piece...)
			}
		}
		if line.Torn = errors.Is(err, io.EOF); err != nil && !line.Torn {
			return err
		}
		if line.Size == 0 {
			return nil
		}
		if content := bytes.TrimSuffix(text, []byte("\n")); len(content) <= limit {
			line.Text = content
		}
		if err := visit(line); err != nil || line.Torn {
			return err
		}
	}
}

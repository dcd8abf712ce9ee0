package tools

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"syscall"
)

// A frame is a 32-bit length and that many bytes. A request is one frame of
// JSON. A reply is a frame for each of its fields, so that text is neither
// escaped nor parsed and each field has a bound of its own.
const (
	maxTextBytes    = 16 << 20
	maxDiffBytes    = 8 << 20
	maxVersionBytes = 128
	maxProblemBytes = 16 << 10
	maxErrnoBytes   = 4
	maxRequestBytes = math.MaxInt32
)

// request is a job as a worker sees it.
type request struct {
	Tool string
	Args json.RawMessage
	// Paths are bytes because JSON would mangle a string that is not UTF-8.
	Workspace, Dir, Path []byte
	Preview              bool    `json:",omitempty"`
	Version              Version `json:",omitempty"`
	SearchURL            string  `json:",omitempty"`
}

// Error is the failure of a body.
type Error struct {
	message string
	errno   syscall.Errno
}

func (e *Error) Error() string { return e.message }

// Unwrap returns the system call's error, if that was the cause.
func (e *Error) Unwrap() error {
	if e.errno == 0 {
		return nil
	}
	return e.errno
}

// reply is a body's output, or its failure.
type reply struct {
	Output
	failure *Error
}

func (r reply) output() (Output, error) {
	if r.failure != nil {
		return Output{}, r.failure
	}
	return r.Output, nil
}

func appendFrame[Bytes string | []byte](buffer []byte, content Bytes) []byte {
	return append(binary.LittleEndian.AppendUint32(buffer, uint32(len(content))), content...)
}

func readFrame(r io.Reader, limit uint32) ([]byte, error) {
	var header [4]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint32(header[:])
	if length > limit {
		return nil, fmt.Errorf("a field of %d bytes is over its limit of %d", length, limit)
	}
	content := make([]byte, length)
	_, err := io.ReadFull(r, content)
	return content, err
}

func encodeReply(output Output, err error) []byte {
	if err == nil && len(output.Text) > maxTextBytes {
		err = fmt.Errorf("the answer is over %s", size(maxTextBytes))
	}
	var problem string
	var errno syscall.Errno
	if err != nil {
		errors.As(err, &errno)
		output, problem = Output{}, cut(err.Error(), maxProblemBytes)
	}
	encoded := make([]byte, 0, len(output.Text)+len(output.Diff)+len(output.Image)+256)
	for _, field := range []string{output.Text, output.Diff, string(output.Version), problem, strconv.Itoa(int(errno)), string(output.Image)} {
		encoded = appendFrame(encoded, field)
	}
	return encoded
}

func readReply(r io.Reader) (reply, error) {
	var fields [5]string
	for i, limit := range [...]uint32{maxTextBytes, maxDiffBytes, maxVersionBytes, maxProblemBytes, maxErrnoBytes} {
		content, err := readFrame(r, limit)
		if err != nil {
			return reply{}, err
		}
		fields[i] = validText(content)
	}
	content, err := readFrame(r, maxImageBytes)
	if err != nil {
		return reply{}, err
	}
	picture := Image(content)
	errno, err := strconv.ParseUint(fields[4], 10, 12)
	if err != nil || picture != "" && picture.MediaType() == "" || strings.Trim(fields[2], "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return reply{}, errors.New("the reply is malformed")
	}
	if fields[3] != "" {
		return reply{failure: &Error{fields[3], syscall.Errno(errno)}}, nil
	}
	return reply{Output: Output{Text: fields[0], Image: picture, Diff: fields[1], Version: Version(fields[2])}}, nil
}

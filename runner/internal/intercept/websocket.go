package intercept

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
)

// The parts of a WebSocket frame's first two bytes (RFC 6455, section 5.2).
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	maskedBit    = 0x80
	length16     = 126
	length64     = 127
	// maxFrameBytes is the most that is read at once. A longer frame goes on in fragments.
	maxFrameBytes = 1 << 20
)

func (m *Mask) webSocket(response *http.Response) error {
	conn, ok := response.Body.(io.ReadWriteCloser)
	if !ok || !strings.EqualFold(response.Header.Get("Upgrade"), "websocket") {
		return errors.New("it switched to a protocol that cannot be checked for the secret")
	}
	response.Body = &maskedSocket{WriteCloser: conn, mask: m, source: bufio.NewReader(conn)}
	return nil
}

// maskedSocket masks the server's messages, however they are split into frames. The client's pass as they are.
type maskedSocket struct {
	io.WriteCloser
	mask   *Mask
	source *bufio.Reader
	// first is the first byte of the frame that is being read, and left how much of its payload is to come.
	first byte
	left  uint64
	// message masks the current message into masked. It is nil between messages.
	message       io.WriteCloser
	masked, ready bytes.Buffer
}

func (s *maskedSocket) Read(p []byte) (int, error) {
	if s.ready.Len() == 0 {
		if err := s.nextFrame(); err != nil {
			return 0, err
		}
	}
	return s.ready.Read(p)
}

func (s *maskedSocket) nextFrame() error {
	if s.left == 0 {
		if err := s.readHeader(); err != nil {
			return err
		}
	}
	payload := make([]byte, min(s.left, maxFrameBytes))
	if _, err := io.ReadFull(s.source, payload); err != nil {
		return err
	}
	s.left -= uint64(len(payload))
	first := s.first
	if first&controlBit != 0 { // it may come between the fragments of a message
		s.writeFrame(first, []byte(s.mask.text(string(payload))))
		return nil
	}
	if s.left > 0 {
		first, s.first = first&^finalBit, first&finalBit // the rest is a continuation frame
	}
	if s.message == nil {
		s.message = s.mask.writer(nopCloser{&s.masked})
	}
	_, _ = s.message.Write(payload) // to a buffer, which cannot fail
	if first&finalBit != 0 {
		_ = s.message.Close()
		s.message = nil
	}
	s.writeFrame(first, s.masked.Next(s.masked.Len()))
	return nil
}

func (s *maskedSocket) readHeader() (err error) {
	var header [2]byte
	if _, err := io.ReadFull(s.source, header[:]); err != nil {
		return err
	}
	s.first, s.left = header[0], uint64(header[1])
	if s.first&reservedBits != 0 || s.left&maskedBit != 0 || s.first&controlBit != 0 && s.left >= length16 {
		return errors.New("the server sent a WebSocket frame that is compressed or malformed")
	}
	var length [8]byte
	switch s.left {
	case length16:
		_, err = io.ReadFull(s.source, length[6:])
	case length64:
		_, err = io.ReadFull(s.source, length[:])
	default:
		return nil
	}
	s.left = binary.BigEndian.Uint64(length[:])
	return err
}

func (s *maskedSocket) writeFrame(first byte, payload []byte) {
	header := []byte{first}
	switch size := len(payload); {
	case size < length16:
		header = append(header, byte(size))
	case size <= math.MaxUint16:
		header = binary.BigEndian.AppendUint16(append(header, length16), uint16(size))
	default:
		header = binary.BigEndian.AppendUint64(append(header, length64), uint64(size))
	}
	s.ready.Write(header)
	s.ready.Write(payload)
}

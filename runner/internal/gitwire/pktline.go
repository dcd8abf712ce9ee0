// Package gitwire reads what a jailed git sends to a remote or to a signer. All of it is hostile: each parser
// has bounds, and refuses what it does not understand.
package gitwire

import (
	"errors"
	"fmt"
	"io"
	"strconv"
)

// The services of a git server.
const (
	UploadPack  = "git-upload-pack"
	ReceivePack = "git-receive-pack"
)

const (
	maxPacketBytes = 65520
	flushPacket    = "0000"
	// endPacket is no packet of git's. The stand-in for ssh sends it, since bash cannot close half of a socket.
	endPacket = "0003"
)

// errFlush is what readLine returns for the packet that ends a list.
var errFlush = errors.New("a list ends too early")

// readPacket returns one pkt-line, with the four digits of its length.
func readPacket(r io.Reader) ([]byte, error) {
	packet := make([]byte, len(flushPacket))
	if _, err := io.ReadFull(r, packet); err != nil {
		return nil, err
	}
	length, err := strconv.ParseUint(string(packet), 16, 16)
	switch {
	case string(packet) == endPacket:
		return nil, io.EOF
	case err != nil || length > maxPacketBytes:
		return nil, fmt.Errorf("%q is not the length of a packet", packet)
	case length <= 4:
		return packet, nil
	}
	packet = append(packet, make([]byte, length-4)...)
	if _, err := io.ReadFull(r, packet[4:]); err != nil {
		return nil, io.ErrUnexpectedEOF
	}
	return packet, nil
}

// readLine returns the content of one pkt-line, or errFlush.
func readLine(r io.Reader) (string, error) {
	packet, err := readPacket(r)
	switch {
	case err != nil:
		return "", err
	case string(packet) == flushPacket:
		return "", errFlush
	}
	return string(packet[4:]), nil
}

func packet(content string) string { return fmt.Sprintf("%04x%s", len(content)+4, content) }

// CopyPackets copies whole pkt-lines, which is all that a fetch sends, until the client has no more.
func CopyPackets(server io.Writer, client io.Reader) error {
	for {
		packet, err := readPacket(client)
		if err == nil {
			_, err = server.Write(packet)
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// ErrorPacket returns the packet at which git stops, and shows the error.
func ErrorPacket(err error) string { return packet(fmt.Sprintf("ERR marex: %.2000s", err)) }

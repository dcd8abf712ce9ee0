package gitfile

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"strconv"
)

// ErrIndex is returned for an index that cannot be read.
var ErrIndex = errors.New("not a git index of version 2, 3 or 4")

// Blob is the raw id of a file's content.
type Blob string

// Names reports whether the id is that of the content.
func (b Blob) Names(content []byte) bool {
	hash := sha1.New()
	if len(b) == sha256.Size {
		hash = sha256.New()
	}
	hash.Write([]byte("blob " + strconv.Itoa(len(content)) + "\x00"))
	hash.Write(content)
	return Blob(hash.Sum(nil)) == b
}

// Tracked returns those paths of an index that keep accepts, with their blobs.
// An empty file tracks nothing.
func Tracked(index []byte, keep func(path []byte) bool) (map[string]Blob, error) {
	if len(index) == 0 {
		return map[string]Blob{}, nil
	}
	// The index does not say which hash it uses, and the config that does can change.
	if tracked, ok := readIndex(index, sha1.Size, keep); ok {
		return tracked, nil
	}
	if tracked, ok := readIndex(index, sha256.Size, keep); ok {
		return tracked, nil
	}
	return nil, ErrIndex
}

// The layout of an index entry, from gitformat-index(5).
const (
	statSize     = 40
	extendedFlag = 0x4000
	nameMask     = 0x0fff
	longestPath  = 4096
)

func readIndex(index []byte, hashSize int, keep func([]byte) bool) (map[string]Blob, bool) {
	if len(index) < 12+hashSize || string(index[:4]) != "DIRC" {
		return nil, false
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	if version < 2 || version > 4 {
		return nil, false
	}
	tracked := map[string]Blob{}
	rest := index[12 : len(index)-hashSize]
	var path []byte
	for range count {
		at := statSize + hashSize + 2
		if len(rest) < at+2 {
			return nil, false
		}
		flags := binary.BigEndian.Uint16(rest[at-2:])
		if flags&extendedFlag != 0 {
			at += 2
		}
		shared := 0
		if version == 4 {
			drop, size := offsetVarint(rest[at:])
			if size == 0 || drop > len(path) {
				return nil, false
			}
			shared, at = len(path)-drop, at+size
		}
		length := bytes.IndexByte(rest[at:], 0)
		if length < 0 || shared+length > longestPath || int(flags&nameMask) != min(shared+length, nameMask) {
			return nil, false
		}
		path = append(path[:shared], rest[at:at+length]...)
		if keep(path) {
			tracked[string(path)] = Blob(rest[statSize : statSize+hashSize])
		}
		at += length + 1
		if version < 4 {
			at = (at + 7) &^ 7
		}
		if at > len(rest) {
			return nil, false
		}
		rest = rest[at:]
	}
	return tracked, onlyExtensions(rest)
}

// onlyExtensions reports whether the bytes divide exactly into extensions.
func onlyExtensions(rest []byte) bool {
	for len(rest) >= 8 {
		size := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		if size > len(rest) {
			return false
		}
		rest = rest[size:]
	}
	return len(rest) == 0
}

// offsetVarint decodes git's variable-length number; size is 0 if it is cut short or too large.
func offsetVarint(data []byte) (value, size int) {
	for i, b := range data[:min(len(data), 3)] {
		value = value<<7 | int(b&0x7f)
		if b&0x80 == 0 {
			return value, i + 1
		}
		value++
	}
	return 0, 0
}

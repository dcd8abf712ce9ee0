package journal

import (
	"bytes"
	"encoding/binary"
)

// The layout of a git index, from gitformat-index(5).
const (
	indexHeaderSize = 12
	entryStatSize   = 40 // ten 32-bit fields, of which only the mode is not a cache
	entryModeOffset = 24
	entryExtended   = 0x4000 // in an entry's flags: 16 more bits of flags follow
)

// stagedSum sums the paths, modes, object names and flags in a git index. It reports false for
// anything else, and for a split index, whose entries do not tell the whole story.
func stagedSum(index []byte) (uint64, bool) {
	if len(index) < indexHeaderSize || string(index[:4]) != "DIRC" {
		return 0, false
	}
	// The file does not name its hash function, but only one length makes it parse to the end.
	for _, hashSize := range [...]int{20, 32} {
		if sum, rest, ok := sumEntries(index, hashSize); ok && onlyCaches(rest, hashSize) {
			return sum, true
		}
	}
	return 0, false
}

func sumEntries(index []byte, hashSize int) (value uint64, rest []byte, ok bool) {
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	if version < 2 || version > 4 {
		return 0, nil, false
	}
	var sum checksum
	rest = index[indexHeaderSize:]
	for range count {
		name := entryStatSize + hashSize + 2
		if len(rest) <= name {
			return 0, nil, false
		}
		if binary.BigEndian.Uint16(rest[name-2:])&entryExtended != 0 {
			name += 2
		}
		if version == 4 { // a variable-length count of the bytes shared with the name before
			for name < len(rest) && rest[name]&0x80 != 0 {
				name++
			}
			name++
		}
		length := bytes.IndexByte(rest[min(name, len(rest)):], 0)
		end := name + length + 1
		if version < 4 {
			end = (end + 7) &^ 7
		}
		if length < 0 || end > len(rest) {
			return 0, nil, false
		}
		sum.add(rest[entryModeOffset : entryModeOffset+4])
		sum.add(rest[entryStatSize:end])
		rest = rest[end:]
	}
	return sum.value(), rest, true
}

// onlyCaches reports whether rest holds well-formed extensions, none of them a split index's, and then the checksum.
func onlyCaches(rest []byte, hashSize int) bool {
	for len(rest) > hashSize {
		size := int64(binary.BigEndian.Uint32(rest[4:]))
		if string(rest[:4]) == "link" || size > int64(len(rest)-8) {
			return false
		}
		rest = rest[8+size:]
	}
	return len(rest) == hashSize
}

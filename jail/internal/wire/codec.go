package wire

import "encoding/binary"

// A codec writes or reads values. Each message lists its fields once, for both
// directions. Strings cross byte for byte, which JSON would not do for
// arguments and paths that are not UTF-8.
type codec struct {
	data    []byte
	reading bool
	broken  bool
}

type integer interface {
	~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func number[T integer](c *codec, value *T) {
	if !c.reading {
		c.data = binary.AppendUvarint(c.data, uint64(*value))
		return
	}
	decoded, size := binary.Uvarint(c.data)
	if size <= 0 {
		c.broken = true
		return
	}
	*value, c.data = T(decoded), c.data[size:]
}

// length codes a count of things that take at least a byte each.
func length(c *codec, n int) int {
	count := uint64(n)
	number(c, &count)
	if c.reading && (c.broken || count > uint64(len(c.data))) {
		c.broken = true
		return 0
	}
	return int(count)
}

func flag(c *codec, value *bool) {
	var n uint8
	if *value {
		n = 1
	}
	if number(c, &n); c.reading {
		*value = n != 0
	}
}

func text[T ~string](c *codec, value *T) {
	n := length(c, len(*value))
	if c.reading {
		*value, c.data = T(c.data[:n]), c.data[n:]
	} else {
		c.data = append(c.data, *value...)
	}
}

func list[T any](c *codec, values *[]T, each func(*codec, *T)) {
	if n := length(c, len(*values)); c.reading && n > 0 {
		*values = make([]T, n)
	}
	for i := range *values {
		each(c, &(*values)[i])
	}
}

func texts(c *codec, lists ...*[]string) {
	for _, values := range lists {
		list(c, values, text)
	}
}

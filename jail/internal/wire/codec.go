package wire

import (
	"encoding/binary"
	"reflect"
)

// A message crosses as its fields in order, each a varint or a counted run, so a new field needs no code here.
// JSON would not do: arguments and paths need not be UTF-8, and must cross byte for byte.

func encode(data []byte, value reflect.Value) []byte {
	switch kind := value.Kind(); {
	case kind == reflect.Struct:
		for i := range value.NumField() {
			data = encode(data, value.Field(i))
		}
		return data
	case kind == reflect.Slice:
		data = binary.AppendUvarint(data, uint64(value.Len()))
		for i := range value.Len() {
			data = encode(data, value.Index(i))
		}
		return data
	case kind == reflect.String:
		return append(binary.AppendUvarint(data, uint64(value.Len())), value.String()...)
	case kind == reflect.Bool && value.Bool():
		return append(data, 1)
	case kind == reflect.Bool:
		return append(data, 0)
	case value.CanInt():
		return binary.AppendUvarint(data, uint64(value.Int()))
	}
	return binary.AppendUvarint(data, value.Uint())
}

// decodeInto sets value from the start of data, and returns the rest.
func decodeInto(value reflect.Value, data []byte) (rest []byte, ok bool) {
	kind, ok := value.Kind(), true
	if kind == reflect.Struct {
		for i := 0; i < value.NumField() && ok; i++ {
			data, ok = decodeInto(value.Field(i), data)
		}
		return data, ok
	}
	number, size := binary.Uvarint(data)
	if size <= 0 {
		return nil, false
	}
	switch data = data[size:]; {
	case kind == reflect.Bool:
		value.SetBool(number != 0)
	case value.CanInt():
		value.SetInt(int64(number))
	case value.CanUint():
		value.SetUint(number)
	case number > uint64(len(data)): // each element takes at least a byte
		return nil, false
	case kind == reflect.String:
		value.SetString(string(data[:number]))
		data = data[number:]
	default:
		value.Grow(int(number))
		value.SetLen(int(number))
		for i := 0; i < value.Len() && ok; i++ {
			data, ok = decodeInto(value.Index(i), data)
		}
	}
	return data, ok
}

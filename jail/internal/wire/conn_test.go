package wire

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// fill gives every field a value, so that one of a type that cannot cross shows.
func fill(t *rapid.T, value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for i := range value.NumField() {
			fill(t, value.Field(i))
		}
	case reflect.Slice:
		for range rapid.IntRange(0, 3).Draw(t, "length") {
			value.Set(reflect.Append(value, reflect.Zero(value.Type().Elem())))
			fill(t, value.Index(value.Len()-1))
		}
	case reflect.String:
		value.SetString(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
	case reflect.Bool:
		value.SetBool(rapid.Bool().Draw(t, "flag"))
	case reflect.Int, reflect.Int64:
		value.SetInt(rapid.Int64().Draw(t, "number"))
	default:
		value.SetUint(rapid.Uint64().Draw(t, "number"))
	}
}

func pair(t *testing.T) (*Conn, *Conn) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	a, b := New(ends[0]), New(ends[1])
	t.Cleanup(a.Close)
	t.Cleanup(b.Close)
	return a, b
}

func TestEveryMessageCrossesWhole(t *testing.T) {
	a, b := pair(t)
	for _, kind := range kinds {
		message := rapid.Custom(func(t *rapid.T) Message {
			rapid.Bool().Draw(t, "for the messages with no fields")
			m := reflect.New(reflect.TypeOf(kind).Elem())
			fill(t, m.Elem())
			return m.Interface()
		})
		for seed := range 50 {
			sent := Packet{ID: uint32(seed), Message: message.Example(seed)}
			if err := a.Send(sent); err != nil {
				t.Fatal(err)
			}
			if got, err := b.Receive(); err != nil || !reflect.DeepEqual(got, sent) {
				t.Fatalf("sent %+v, got %+v, %v", sent.Message, got.Message, err)
			}
		}
	}
}

func TestALargeMessageCarriesItsFiles(t *testing.T) {
	a, b := pair(t)
	if err := a.Send(Packet{Message: &Failed{Text: strings.Repeat("x", MaxMessage)}}); !errors.Is(err, ErrTooLarge) {
		t.Fatalf("past the limit: %v", err)
	}
	text := strings.Repeat("x", MaxMessage-32)
	go func() { _ = a.Send(Packet{Message: &Failed{Text: text}, Files: []int{0, 1}}) }()
	got, err := b.Receive()
	defer got.CloseFiles()
	if err != nil || len(got.Files) != 2 || !reflect.DeepEqual(got.Message, &Failed{Text: text}) {
		t.Fatalf("%d files, %v", len(got.Files), err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(byte(9), []byte("\x00\x01\x01a\x01b\x01\x00\x00\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		message, err := decode(kind, body)
		if err != nil {
			return
		}
		if again, err := decode(kind, encode(nil, reflect.ValueOf(message).Elem())); err != nil || !reflect.DeepEqual(again, message) {
			t.Fatalf("%+v became %+v, %v", message, again, err)
		}
	})
}

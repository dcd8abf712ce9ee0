package tools

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestServeAnswersEachRequest(t *testing.T) {
	w := newTree(t, "caf\xe9", "text\n")
	var requests []byte
	for _, r := range []request{w.request("caf\xe9", ReadArgs{}), w.request("missing", ReadArgs{}), {}} {
		encoded, err := json.Marshal(r)
		must(t, err)
		requests = appendFrame(requests, encoded)
	}
	var replies bytes.Buffer
	if err := serve(bytes.NewReader(requests), &replies, perform); !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	next := func() (Output, error) {
		answer, err := readReply(&replies)
		must(t, err)
		return answer.output()
	}
	output, _ := next()
	wantText(t, output.Text, "1\ttext\n")
	if _, err := next(); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want the errno to survive", err)
	}
	_, err := next()
	wantError(t, err, "names no tool")
}

func TestABadReplyIsRefused(t *testing.T) {
	good := encodeReply(Output{Text: "text", Diff: "diff", Version: "v"}, nil)
	for cutAt := range good {
		if _, err := readReply(bytes.NewReader(good[:cutAt])); err == nil {
			t.Fatalf("the first %d bytes passed for a reply", cutAt)
		}
	}
	_, err := readReply(bytes.NewReader(binary.LittleEndian.AppendUint32(nil, maxTextBytes+1)))
	wantError(t, err, "over its limit")
	_, err = readReply(bytes.NewReader(encodeReply(Output{Version: "\x1b"}, nil)))
	wantError(t, err, "malformed")

	answer, err := readReply(bytes.NewReader(encodeReply(Output{Text: strings.Repeat("x", maxTextBytes+1)}, nil)))
	must(t, err)
	wantError(t, answer.failure, "over 16 MiB")
}

func FuzzReadReply(f *testing.F) {
	f.Add(encodeReply(Output{Text: "te\xffxt", Diff: "diff", Version: absent}, nil))
	f.Add(encodeReply(Output{}, errors.New("no")))
	f.Fuzz(func(t *testing.T, data []byte) {
		answer, err := readReply(bytes.NewReader(data))
		if err != nil {
			return
		}
		output, err := answer.output()
		if !utf8.ValidString(output.Text) || !utf8.ValidString(output.Diff) || err != nil && (!utf8.ValidString(err.Error()) || output.Text != "") {
			t.Fatalf("got %+v, %v", output, err)
		}
	})
}

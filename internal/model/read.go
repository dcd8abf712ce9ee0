package model

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

const (
	// maxReply bounds both one event and all that is kept of a reply.
	maxReply = 8 << 20
	// maxParts bounds a reply's calls, and its blocks of content or reasoning.
	maxParts = 512
	doneMark = "[DONE]"
)

var (
	errCutShort = errors.New("the reply was cut short, so none of its calls ran")
	errEmpty    = errors.New("the endpoint's reply was empty")
	errTooLong  = errors.New("the reply is larger than 8 MiB, or has more than 512 calls or blocks")
	errNotAPI   = errors.New("the response is not a model's reply (check provider and baseUrl, which usually ends in /v1)")
)

// decoder puts a reply together from one API's events.
type decoder interface {
	// event takes the data of the next event, and reports whether it was the last.
	event(data []byte) (last bool, err error)
	// whole takes a reply that was not streamed.
	whole(data []byte) error
	// reply returns the reply, or errCutShort if the events have not said that it is complete.
	reply() (Reply, error)
}

// partialReply holds what all APIs' replies have in common, and keeps count of the reply's size.
type partialReply struct {
	observer        Observer
	text, reasoning strings.Builder
	usage           Usage
	size            int
	// progress, if set, is called when an event has added to the reply, which a keep-alive does not.
	progress func()
}

func (d *partialReply) say(piece string)   { d.add(&d.text, piece, d.observer.Text) }
func (d *partialReply) think(piece string) { d.add(&d.reasoning, piece, d.observer.Reasoning) }

func (d *partialReply) add(to *strings.Builder, piece string, show func(string)) {
	d.size += len(piece)
	to.WriteString(piece)
	if piece != "" && show != nil {
		show(piece)
	}
}

// read turns the body of a successful response into a reply. It goes by the bytes, since servers mislabel them.
func read(body io.Reader, api dialect, d *partialReply) (Reply, error) {
	decoder := api.decoder(d)
	in := bufio.NewReader(body)
	first, err := firstRune(in)
	switch {
	case errors.Is(err, io.EOF):
		err = errEmpty
	case err != nil:
		err = fmt.Errorf("%w: %w", errCutShort, err)
	case first == '{' || first == '[':
		err = readWhole(in, decoder)
	case strings.ContainsRune(":deir", first): // A comment, or a field: data, event, id or retry.
		err = readStream(in, decoder, d)
	default:
		err = errNotAPI
	}
	if err != nil {
		return Reply{}, err
	}
	reply, err := decoder.reply()
	if err == nil {
		reply.Usage = d.usage
	}
	return reply, err
}

// firstRune skips blanks and a byte order mark, and peeks at what follows.
func firstRune(in *bufio.Reader) (rune, error) {
	for keptAlive := false; ; keptAlive = true {
		r, _, err := in.ReadRune()
		if keptAlive && errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil {
			return 0, err
		}
		if r != '\ufeff' && !unicode.IsSpace(r) {
			return r, in.UnreadRune()
		}
	}
}

func readWhole(in io.Reader, decoder decoder) error {
	data, err := io.ReadAll(io.LimitReader(in, maxReply+1))
	switch {
	case len(data) > maxReply:
		return errTooLong
	case err != nil:
		return fmt.Errorf("%w: %w", errCutShort, err)
	case data[0] == '[':
		return reported(data)
	}
	return decoder.whole(data)
}

func readStream(in io.Reader, decoder decoder, d *partialReply) error {
	for event, err := range events(in) {
		switch {
		case err != nil:
			return err
		case event.name == "error":
			return reported(event.data)
		case event.name == "ping", event.name == "keepalive":
			continue
		}
		before := d.size
		last, err := decoder.event(event.data)
		if d.size > before && d.progress != nil {
			d.progress()
		}
		if d.size > maxReply {
			return errTooLong
		}
		if last || err != nil {
			return err
		}
	}
	return nil
}

// decode parses an event. One that cannot be read fails the reply, since it may have held part of a call.
func decode(data []byte, into any) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the endpoint sent an event that cannot be read (%w): %s", err, data)
	}
	return nil
}

// loose is a string where a server may put another value. It then holds that value's JSON, or nothing for null.
type loose string

func (l *loose) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(l))
	}
	*l = loose(data)
	return nil
}

// present reports whether an optional member says anything.
func present(value json.RawMessage) bool {
	switch string(value) {
	case "", "null", `""`, "{}", "[]", "false":
		return false
	}
	return true
}

// object is a JSON object that must go back as it came, members unknown to marex included.
type object map[string]json.RawMessage

func (o object) text(name string) string {
	var text string
	_ = json.Unmarshal(o[name], &text) // A member that is missing or not a string has no text.
	return text
}

func (o object) setText(name, text string) {
	o[name], _ = marshal(text) // A string always encodes.
}

// merge applies a JSON merge patch (RFC 7396): objects are merged member by member, and null removes one.
func (o object) merge(patch object) {
	for name, value := range patch {
		var old, inner object
		switch {
		case string(value) == "null":
			delete(o, name)
		case json.Unmarshal(value, &inner) == nil && json.Unmarshal(o[name], &old) == nil && old != nil:
			old.merge(inner)
			o[name] = old.raw()
		default:
			o[name] = value
		}
	}
}

func (o object) raw() json.RawMessage {
	data, _ := marshal(o) // Its members were decoded from JSON.
	return data
}

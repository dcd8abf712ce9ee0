package runner

import (
	"cmp"
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"

	"marex/runner/internal/replace"
)

const (
	redacted    = "[redacted]"
	minKeyBytes = 8
	// minPartBytes is longer than the prefixes that all of a vendor's keys share.
	minPartBytes = 16
	maxPartBytes = 512
)

// isStandIn recognises the words that local model servers take for a key, such as "ollama",
// and those that templates have in its place. Redacting them would garble ordinary text.
func isStandIn(key string) bool {
	switch strings.NewReplacer("-", "", "_", "").Replace(strings.TrimPrefix(strings.ToLower(key), "sk-")) {
	case "lmstudio", "notneeded", "nokeyrequired", "changeme", "placeholder", "yourkeyhere", "yourapikey", "yourapikeyhere":
		return true
	}
	return len(key) < minKeyBytes
}

// keyring is an immutable list of secrets, longest first, so that a key that holds another goes whole.
type keyring []string

func (k keyring) with(keys ...string) keyring {
	grown := slices.Clip(k) // so that the first append copies it
	for _, key := range keys {
		if key = strings.TrimSpace(key); !isStandIn(key) && !slices.Contains(grown, key) {
			grown = append(grown, key)
		}
	}
	if len(grown) > len(k) {
		slices.SortStableFunc(grown, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	}
	return grown
}

func (k keyring) redact(text string) string {
	for _, key := range k {
		text = strings.ReplaceAll(text, key, redacted)
	}
	return text
}

// redactCut is redact for text whose long lines have been cut, which can leave the start or the end of a key.
func (k keyring) redactCut(text string) string {
	text = k.redact(text)
	for _, key := range k {
		if len(key) <= minPartBytes || !containsAny(text, key[:minPartBytes], key[len(key)-minPartBytes:]) {
			continue
		}
		// Many a harmless URL starts as a secret one does.
		if strings.Contains(key, "://") && !strings.Contains(text, " [cut") {
			continue
		}
		for size := min(len(key)-1, maxPartBytes); size >= minPartBytes; size-- {
			text = keyring{key[:size], key[len(key)-size:]}.redact(text)
		}
	}
	return text
}

// redactJSON is redact for text that may be JSON, where escapes can spell a key in another way.
func (k keyring) redactJSON(text string) string {
	text = k.redact(text)
	needsEscapes := func(key string) bool { return strings.ContainsAny(key, "\"\\\b\f\n\r\t") }
	if len(k) == 0 || !containsAny(text, `\u`, `\/`) && !slices.ContainsFunc(k, needsEscapes) {
		return text
	}
	var clean []byte
	copied := 0
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber() // so that no number is too large to pass
	for {
		from := int(decoder.InputOffset())
		token, err := decoder.Token()
		if err != nil {
			return string(clean) + text[copied:]
		}
		if value, ok := token.(string); ok && k.holds(value) {
			quoted, _ := json.Marshal(k.redact(value)) // a string, which cannot fail
			clean = append(append(clean, text[copied:from+strings.IndexByte(text[from:], '"')]...), quoted...)
			copied = int(decoder.InputOffset())
		}
	}
}

func (k keyring) holds(text string) bool { return containsAny(text, k...) }

// redactValue returns a copy of a value that is about to leave the runner, with every string in it
// redacted. It goes by type and not by a list of fields, so that a new field cannot be forgotten.
func redactValue[T any](k keyring, value T) T {
	if len(k) > 0 {
		k.redactInPlace(reflect.ValueOf(&value).Elem())
	}
	return value
}

// redactInPlace copies slices and what pointers point to before it changes them, since they are shared.
func (k keyring) redactInPlace(v reflect.Value) {
	switch kind := v.Kind(); {
	case !v.CanSet() || v.IsZero():
	case v.Type() == reflect.TypeFor[string](): // named string types hold marex's own constants
		v.SetString(k.redact(v.String()))
	case kind == reflect.Struct:
		for i := range v.NumField() {
			k.redactInPlace(v.Field(i))
		}
	case kind == reflect.Pointer:
		copied := reflect.New(v.Type().Elem())
		copied.Elem().Set(v.Elem())
		v.Set(copied)
		k.redactInPlace(v.Elem())
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		v.Set(reflect.AppendSlice(reflect.Zero(v.Type()), v))
		for i := range v.Len() {
			k.redactInPlace(v.Index(i))
		}
	}
}

// filter returns a writer that redacts what passes through it, wherever the
// writes are split. Closing it writes what it has held back, and closes next.
func (k keyring) filter(next io.WriteCloser) io.WriteCloser {
	for _, key := range slices.Backward(k) {
		next = replace.Writer(next, key, redacted)
	}
	return next
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

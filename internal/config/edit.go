package config

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// hujson's own Patch drops the comments beside what it removes or replaces, and indents nothing
// that it adds. These edits keep every comment, and lay out a new entry like its neighbours.

// deeper indents one level more: by a tab in a file that uses them, or else by two spaces.
func deeper(indent string) string {
	if strings.HasPrefix(indent, "\t") {
		return indent + "\t"
	}
	return indent + "  "
}

// set gives a value to the member at a path of names, making the objects on the way.
func (d *document) set(value json.RawMessage, path ...string) error {
	at, indent := &d.root, ""
	for len(path) > 0 {
		object, ok := at.Value.(*hujson.Object)
		if !ok {
			break
		}
		i := memberIndex(object, path[0])
		if i < 0 {
			fresh, err := nest(value, path[1:])
			if err == nil {
				addMember(object, path[0], fresh, indent)
			}
			return err
		}
		at, indent, path = &object.Members[i].Value, indentOf(object.Members[i].Name.BeforeExtra, indent), path[1:]
	}
	fresh, err := nest(value, path)
	if err == nil {
		merge(at, fresh, indent)
	}
	return err
}

// unset removes the member at a path of names, if there is one.
func (d *document) unset(path ...string) {
	at := &d.root
	for depth, name := range path {
		object, ok := at.Value.(*hujson.Object)
		if !ok {
			return
		}
		switch i := memberIndex(object, name); {
		case i < 0:
			return
		case depth == len(path)-1:
			removeMember(object, i)
		default:
			at = &object.Members[i].Value
		}
	}
}

// nest wraps a value in an object for each name.
func nest(value json.RawMessage, names []string) (hujson.Value, error) {
	for _, name := range slices.Backward(names) {
		value = slices.Concat([]byte("{"), marshal(name), []byte(": "), value, []byte("}"))
	}
	parsed, err := hujson.Parse(value)
	return hujson.Value{Value: parsed.Value}, err
}

func memberIndex(object *hujson.Object, name string) int {
	return slices.IndexFunc(object.Members, func(pair hujson.ObjectMember) bool { return nameOf(pair) == name })
}

// merge makes old equal to fresh, and leaves alone what they share.
func merge(old *hujson.Value, fresh hujson.Value, indent string) {
	oldObject, _ := old.Value.(*hujson.Object)
	freshObject, _ := fresh.Value.(*hujson.Object)
	oldArray, _ := old.Value.(*hujson.Array)
	freshArray, _ := fresh.Value.(*hujson.Array)
	switch {
	case oldObject != nil && freshObject != nil:
		mergeObject(oldObject, freshObject, indent)
	case oldArray != nil && freshArray != nil:
		mergeArray(oldArray, freshArray, indent)
	default:
		old.BeforeExtra = slices.Concat(old.BeforeExtra, commentsIn(hujson.Value{Value: old.Value}, indent))
		old.Value = laidOut(fresh, indent)
	}
}

func mergeObject(old, fresh *hujson.Object, indent string) {
	for i := len(old.Members) - 1; i >= 0; i-- {
		if memberIndex(fresh, nameOf(old.Members[i])) < 0 {
			removeMember(old, i)
		}
	}
	for _, pair := range fresh.Members {
		if i := memberIndex(old, nameOf(pair)); i >= 0 {
			merge(&old.Members[i].Value, pair.Value, indentOf(old.Members[i].Name.BeforeExtra, indent))
		} else {
			addMember(old, nameOf(pair), pair.Value, indent)
		}
	}
}

// mergeArray keeps the old elements with which fresh starts, and appends the rest of fresh.
func mergeArray(old, fresh *hujson.Array, indent string) {
	text := func(v hujson.Value) string {
		if literal, ok := v.Value.(hujson.Literal); ok {
			return string(literal.Kind()) + strings.TrimSpace(literal.String())
		}
		return hujson.Value{Value: v.Value}.String()
	}
	trailingComma := len(old.Elements) > 0 && old.Elements[len(old.Elements)-1].AfterExtra != nil
	var kept []hujson.Value
	var orphaned hujson.Extra
	for _, element := range old.Elements {
		if len(kept) < len(fresh.Elements) && text(element) == text(fresh.Elements[len(kept)]) {
			element.BeforeExtra, orphaned = joinExtra(orphaned, element.BeforeExtra), nil
			kept = append(kept, element)
		} else {
			orphaned = joinExtra(orphaned, leftBy(element.BeforeExtra, element))
		}
	}
	old.AfterExtra = joinExtra(orphaned, old.AfterExtra)
	for _, element := range fresh.Elements[len(kept):] {
		var previous hujson.Extra
		if len(kept) > 0 {
			previous = slices.Concat(hujson.Extra(" "), kept[len(kept)-1].BeforeExtra)
		}
		kept = append(kept, hujson.Value{BeforeExtra: makeRoom(previous, &old.AfterExtra, indent), Value: element.Value})
	}
	if old.Elements = kept; len(kept) > 0 {
		endWith(&kept[len(kept)-1], trailingComma)
	}
}

func addMember(object *hujson.Object, name string, value hujson.Value, indent string) {
	var previous hujson.Extra
	trailingComma := false
	if last := len(object.Members) - 1; last >= 0 {
		previous, trailingComma = slices.Concat(hujson.Extra(" "), object.Members[last].Name.BeforeExtra), object.Members[last].Value.AfterExtra != nil
	} else if len(object.AfterExtra) == 0 {
		object.AfterExtra = hujson.Extra("\n" + indent)
	}
	before := makeRoom(previous, &object.AfterExtra, indent)
	pair := hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: before, Value: hujson.String(name)},
		Value: hujson.Value{BeforeExtra: hujson.Extra(" "), Value: laidOut(value, indentOf(before, indent))},
	}
	endWith(&pair.Value, trailingComma)
	object.Members = append(object.Members, pair)
}

func removeMember(object *hujson.Object, i int) {
	pair := object.Members[i]
	object.Members = slices.Delete(object.Members, i, i+1)
	next := &object.AfterExtra
	if i < len(object.Members) {
		next = &object.Members[i].Name.BeforeExtra
	} else if i > 0 {
		endWith(&object.Members[i-1].Value, pair.Value.AfterExtra != nil)
	}
	*next = joinExtra(leftBy(pair.Name.BeforeExtra, pair.Name, pair.Value), *next)
}

// endWith gives the last value a trailing comma, which hujson writes if it has any AfterExtra at all.
func endWith(last *hujson.Value, comma bool) {
	if comma && last.AfterExtra == nil {
		last.AfterExtra = hujson.Extra{}
	} else if !comma && last.AfterExtra.IsStandard() {
		last.AfterExtra = nil
	}
}

// makeRoom returns what goes before a new last entry, given what goes before the previous one.
// It takes over the comments before the closing bracket, so that they stay beside what they describe.
func makeRoom(previous hujson.Extra, closing *hujson.Extra, indent string) hujson.Extra {
	comments := bytes.TrimRight(*closing, " \t\n")
	blank := (*closing)[len(comments):]
	*closing = blank
	if bytes.Contains(blank, []byte("\n")) || bytes.Contains(previous, []byte("\n")) {
		return slices.Concat(comments, []byte("\n"+indentOf(previous, deeper(indent))))
	}
	return slices.Concat(comments, previous[:min(len(previous), 1)])
}

// indentOf returns the indentation of the line on which extra ends, if that line starts in it.
func indentOf(extra hujson.Extra, otherwise string) string {
	start := bytes.LastIndexByte(extra, '\n')
	if start < 0 {
		return otherwise
	}
	line := string(extra[start+1:])
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// leftBy returns the comments before and within an entry that is removed.
func leftBy(before hujson.Extra, parts ...hujson.Value) hujson.Extra {
	parts[0].BeforeExtra = nil
	left := slices.Clone(before)
	for _, part := range parts {
		left = append(left, commentsIn(part, indentOf(before, ""))...)
	}
	if left.IsStandard() {
		return nil
	}
	return left
}

// commentsIn returns all the comments of a value, each followed by a new line.
func commentsIn(value hujson.Value, indent string) (comments hujson.Extra) {
	add := func(extra hujson.Extra) {
		if !extra.IsStandard() {
			comments = slices.Concat(comments, bytes.TrimSpace(extra), []byte("\n"+indent))
		}
	}
	for inner := range value.All() {
		add(inner.BeforeExtra)
		switch composite := inner.Value.(type) {
		case *hujson.Object:
			add(composite.AfterExtra)
		case *hujson.Array:
			add(composite.AfterExtra)
		}
		add(inner.AfterExtra)
	}
	return comments
}

// joinExtra puts comments before next, with no empty line where their entry was.
func joinExtra(comments, next hujson.Extra) hujson.Extra {
	if len(comments) > 0 && bytes.HasPrefix(next, []byte("\n")) {
		comments = bytes.TrimRight(comments, " \t\n")
	}
	return slices.Concat(comments, next)
}

// laidOut gives each member of a new object its own line, and keeps a new list on one.
func laidOut(value hujson.Value, indent string) hujson.ValueTrimmed {
	switch fresh := value.Value.(type) {
	case *hujson.Object:
		object := &hujson.Object{}
		mergeObject(object, fresh, indent)
		return object
	case *hujson.Array:
		array := &hujson.Array{}
		mergeArray(array, fresh, indent)
		return array
	}
	return value.Value
}

package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// callDelta is a fragment of a tool call. Servers leave out, repeat or reuse each of its members.
type callDelta struct {
	Index        loose
	ID           loose
	Function     functionDelta
	ExtraContent json.RawMessage `json:"extra_content"`
}

type functionDelta struct{ Name, Arguments loose }

type partialCall struct {
	index, id, name string
	args            strings.Builder
	extra           json.RawMessage
	// renamed is set when the name has come again after whole arguments. More arguments then belong to another call.
	renamed bool
}

// closed reports whether the arguments so far are a whole object.
func (p *partialCall) closed() bool {
	args := strings.TrimSpace(p.args.String())
	return strings.HasSuffix(args, "}") && json.Valid([]byte(args))
}

// callList sorts the fragments of a chat completion into calls.
type callList []*partialCall

func (l *callList) add(delta callDelta) {
	index, id := string(delta.Index), string(delta.ID)
	name, args := string(delta.Function.Name), string(delta.Function.Arguments)
	if id == "" && name == "" && args == "" && !present(delta.ExtraContent) {
		return
	}
	call := l.find(index, id)
	reopens := call != nil && strings.HasPrefix(strings.TrimSpace(args), "{") && call.closed()
	switch {
	case call == nil || call.endedBy(id, name, args):
		call = nil
	case !reopens:
	case call.renamed:
		id, name, call = cmp.Or(id, call.id), call.name, nil
	case call.args.String() == "{}" && (name == "" || id != ""):
		call.args.Reset() // A placeholder came first.
	case call.args.String() == args && (name == "" || id != ""):
		args = "" // The whole call is sent once more at the end.
	case name != "":
		call = nil // The same tool again, under the same index and id.
	}
	if call == nil {
		call = &partialCall{index: index}
		*l = append(*l, call)
	}
	call.id = cmp.Or(call.id, id)
	if name != call.name && call.args.Len() == 0 {
		call.name += name
	}
	call.name = cmp.Or(call.name, name)
	call.renamed = name != "" && args == "" && call.args.Len() > len("{}")
	call.args.WriteString(args)
	if present(delta.ExtraContent) {
		call.extra = delta.ExtraContent
	}
}

// find returns the call that a fragment most likely belongs to: the latest with its index and id, or else with its index.
func (l callList) find(index, id string) *partialCall {
	var latest *partialCall
	for _, call := range slices.Backward(l) {
		if index != "" && call.index != index {
			continue
		}
		if id == "" || call.id == id {
			return call
		}
		latest = cmp.Or(latest, call)
	}
	return latest
}

// endedBy reports whether a fragment starts another call, whatever its index says.
func (p *partialCall) endedBy(id, name, args string) bool {
	if id != "" && p.id != "" && id != p.id {
		// Some servers make up an id for every fragment, but name the tool in the first alone.
		return name != "" || args != "" && p.closed()
	}
	// Before the arguments of a call with an id, another name is the rest of its name.
	return name != "" && p.name != "" && name != p.name && (p.args.Len() > 0 || p.id == "")
}

package model

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/hex"
	"fmt"
	"hash"
	"slices"
	"strings"
)

const imageLeftOut = "[An image was left out here: this model does not take images.]"

// prepare takes out of a request whatever this origin would refuse, or should not see. It also returns
// the digest of the result, which becomes the [Message.Prefix] of the reply.
func (o options) prepare(request Request, origin string) (prepared Request, prefix string) {
	digest := prefixDigest{sha256.New()}
	digest.add(request.System)
	for _, tool := range request.Tools {
		digest.add(tool.Name, tool.Description, string(tool.Schema))
	}
	checksPrefix := o.claude || o.api == messagesAPI{}
	var messages []Message
	shortIDs := false
	for _, m := range request.Messages {
		if m.Role == RoleAssistant {
			// A message with no origin is from before origins were kept, and most likely from this endpoint.
			shortIDs = o.shortIDs || m.Origin != origin && m.Origin != ""
			if m.Origin != origin || checksPrefix && m.Prefix != digest.sum() || slices.Contains(o.refusedReasoning, m.Prefix) {
				m = withoutReasoning(m)
			}
		}
		if shortIDs {
			m = withShortIDs(m)
		}
		if o.noImages {
			m = withoutImages(m)
		}
		digest.addMessage(m)
		if n := len(messages) - 1; n >= 0 && messages[n].Paused && m.Role == RoleAssistant {
			m.Parts, messages = slices.Concat(messages[n].Parts, m.Parts), messages[:n]
		}
		if m.Role != RoleAssistant || len(m.Calls) > 0 || m.Has(PartReasoning) || strings.TrimSpace(m.Text()) != "" {
			messages = append(messages, m)
		}
	}
	request.Messages = messages
	return request, digest.sum()
}

func withoutReasoning(m Message) Message {
	m = m.Without(PartReasoning)
	m.Calls = slices.Clone(m.Calls)
	for i := range m.Calls {
		m.Calls[i].Extra = nil
	}
	return m
}

// withShortIDs gives calls and results ids of nine letters and digits, which is the one form that every
// endpoint takes. An id always turns into the same one, so that the endpoint's cache keeps matching.
func withShortIDs(m Message) Message {
	short := func(id string) string {
		sum := sha256.Sum256([]byte(id))
		return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:9])
	}
	if m.Role == RoleTool {
		m.CallID = short(m.CallID)
	}
	m.Calls = slices.Clone(m.Calls)
	for i, call := range m.Calls {
		m.Calls[i].ID = short(call.ID)
	}
	return m
}

func withoutImages(m Message) Message {
	m.Parts = slices.Clone(m.Parts)
	for i, part := range m.Parts {
		if part.Kind == PartImage {
			m.Parts[i] = TextPart(imageLeftOut)
		}
	}
	return m
}

// prefixDigest sums up a request as far as it has been added.
type prefixDigest struct{ hash hash.Hash }

func (d prefixDigest) add(texts ...string) {
	for _, text := range texts {
		fmt.Fprint(d.hash, len(text), ":", text)
	}
}

// addMessage leaves opaque JSON out, since a session's file may spell it differently.
func (d prefixDigest) addMessage(m Message) {
	d.add(string(m.Role), m.CallID)
	for _, part := range m.Parts {
		d.add(string(part.Kind), part.Text)
		if part.Image != nil {
			d.hash.Write(part.Image.Data)
		}
	}
	for _, call := range m.Calls {
		d.add(call.ID, call.Name, call.Args)
	}
}

func (d prefixDigest) sum() string { return hex.EncodeToString(d.hash.Sum(nil)[:8]) }

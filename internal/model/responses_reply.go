package model

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

type responsesEvent struct {
	Type     string
	Delta    loose
	Item     json.RawMessage
	Error    json.RawMessage
	Response json.RawMessage
}

// response is the last event's account of the whole reply, or a reply that was not streamed.
type response struct {
	Status     string
	Error      json.RawMessage
	Incomplete struct{ Reason string } `json:"incomplete_details"`
	Output     []json.RawMessage
	Usage      json.RawMessage
}

type outputItem struct {
	Type, ID, Status, Phase, Name string
	CallID                        string `json:"call_id"`
	Arguments                     loose
	Encrypted                     string `json:"encrypted_content"`
	Content, Summary              []itemContent

	raw json.RawMessage
}

// responsesDecoder shows a reply's deltas, but builds the message from finished items alone:
// an item that has just been added may hold only part of its encrypted reasoning.
type responsesDecoder struct {
	*partialReply
	items []outputItem
	// open is the item that has been added, but is not done.
	open   *outputItem
	finish string
}

func (responsesAPI) decoder(d *partialReply) decoder { return &responsesDecoder{partialReply: d} }

func (r *responsesDecoder) whole(data []byte) error {
	if err := r.end(data, ""); err != nil || r.finish != "" {
		return err
	}
	return reported(data)
}

func (r *responsesDecoder) event(data []byte) (bool, error) {
	if string(data) == doneMark { // Gateways add it.
		return true, nil
	}
	var event responsesEvent
	if err := decode(data, &event); err != nil {
		return false, err
	}
	if event.Type == "error" || present(event.Error) {
		return false, reported(data)
	}
	switch kind := strings.TrimPrefix(event.Type, "response."); kind {
	case "output_text.delta", "refusal.delta":
		r.say(string(event.Delta))
	case "reasoning_summary_text.delta", "reasoning_text.delta":
		r.think(string(event.Delta))
	case "reasoning_summary_part.added":
		if r.reasoning.Len() > 0 {
			r.think("\n\n")
		}
	case "function_call_arguments.delta":
		r.size += len(event.Delta)
	case "output_item.added":
		item, err := r.item(event.Item)
		r.open = &item
		return false, err
	case "output_item.done":
		item, err := r.item(event.Item)
		if r.items, r.open = append(r.items, item), nil; len(r.items) > maxParts {
			err = errTooLong
		}
		return false, err
	case "completed", "incomplete", "failed":
		return true, r.end(event.Response, kind)
	}
	return false, nil
}

func (r *responsesDecoder) item(data json.RawMessage) (outputItem, error) {
	r.size += len(data)
	item := outputItem{raw: data}
	err := decode(data, &item)
	if !slices.Contains([]string{"", "message", "reasoning", "function_call"}, item.Type) {
		return item, nil // The endpoint's own tools have members of any type.
	}
	return item, err
}

// end takes the account of the whole reply. status is what the event's name says, if there was an event.
func (r *responsesDecoder) end(data json.RawMessage, status string) error {
	var whole response
	if err := decode(data, &whole); err != nil {
		return err
	}
	r.count(whole.Usage)
	if status == "" || status == "completed" {
		status = cmp.Or(whole.Status, status)
	}
	switch {
	case present(whole.Error):
		return reported(whole.Error)
	case status == "failed":
		return reported([]byte("the response failed"))
	case len(whole.Output) > maxParts:
		return errTooLong
	}
	r.finish = cmp.Or(whole.Incomplete.Reason, status)
	// Some servers send no event for an item, or none for the one at which they stopped.
	if len(whole.Output) > len(r.items) {
		streamed := r.items
		r.items, r.open = nil, nil
		for _, data := range whole.Output {
			item, err := r.item(data)
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(streamed, func(s outputItem) bool { return s.ID == item.ID && s.ID != "" }); i >= 0 {
				item = streamed[i]
			}
			r.items = append(r.items, item)
		}
	}
	if r.open != nil && r.open.Type == "function_call" {
		r.open.Status = "incomplete"
		r.items = append(r.items, *r.open)
	}
	return nil
}

func (r *responsesDecoder) count(data json.RawMessage) {
	var usage struct {
		Input   float64 `json:"input_tokens"`
		Output  float64 `json:"output_tokens"`
		Details struct {
			Cached  float64 `json:"cached_tokens"`
			Written float64 `json:"cache_write_tokens"`
		} `json:"input_tokens_details"`
	}
	_ = json.Unmarshal(data, &usage) // An odd count is no reason to lose the reply.
	r.usage = Usage{tokens(usage.Input), tokens(usage.Output), tokens(usage.Details.Cached), tokens(usage.Details.Written)}
}

func (r *responsesDecoder) reply() (Reply, error) {
	if r.finish == "" {
		return Reply{}, errCutShort
	}
	reply := Reply{Message: Message{Role: RoleAssistant}, Finish: r.finish}
	m := &reply.Message
	for _, item := range r.items {
		switch item.Type {
		case "message":
			m.Parts = append(m.Parts, Part{Kind: PartText, Text: joinContent(item.Content, ""), ID: item.ID, Phase: item.Phase})
			if slices.ContainsFunc(item.Content, func(c itemContent) bool { return c.Type == "refusal" }) {
				reply.Finish = finishRefusal
			}
		case "function_call":
			m.Parts = append(m.Parts, Part{Kind: PartCall, ID: item.ID})
			m.Calls = append(m.Calls, ToolCall{ID: item.CallID, Name: item.Name, Args: string(item.Arguments)})
			if item.Status == "incomplete" && reply.Finish == "completed" {
				reply.Finish = "incomplete"
			}
		case "reasoning":
			part := Part{Kind: PartReasoning, Text: cmp.Or(joinContent(item.Summary, "\n\n"), joinContent(item.Content, ""))}
			// An item with nothing but an id and a summary refers to what the endpoint has not stored.
			if item.Encrypted != "" || len(item.Content) > 0 {
				part.Opaque = item.raw
			}
			m.Parts = append(m.Parts, part)
		}
	}
	if r.reasoning.Len() == 0 {
		r.think(m.Reasoning())
	}
	if r.text.Len() == 0 {
		r.say(m.Text())
	} else if m.Text() == "" {
		m.Parts = append(m.Parts, TextPart(r.text.String()))
	}
	return reply, nil
}

func joinContent(content []itemContent, gap string) string {
	var texts []string
	for _, piece := range content {
		texts = append(texts, piece.Text+piece.Refusal)
	}
	return strings.Join(texts, gap)
}

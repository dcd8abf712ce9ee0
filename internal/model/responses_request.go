package model

import (
	"encoding/json"
	"strings"
)

// responsesAPI is OpenAI's Responses API. It is used without state: the endpoint stores nothing, and gets its reasoning back encrypted.
type responsesAPI struct{}

func (responsesAPI) path() string { return "/responses" }

type responsesRequest struct {
	Model           string           `json:"model"`
	Instructions    string           `json:"instructions,omitempty"`
	Input           []inputItem      `json:"input"`
	Tools           []responsesTool  `json:"tools,omitempty"`
	Stream          bool             `json:"stream"`
	Store           bool             `json:"store"`
	Include         []string         `json:"include,omitempty"`
	Reasoning       reasoningSetting `json:"reasoning,omitzero"`
	MaxOutputTokens int              `json:"max_output_tokens,omitempty"`
}

type reasoningSetting struct {
	Effort  string `json:"effort,omitempty"`
	Summary string `json:"summary,omitempty"`
}

type responsesTool struct {
	Type        string          `json:"type"`
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Parameters  json.RawMessage `json:"parameters"`
	// Strict is true unless it is sent, and would make every optional parameter required.
	Strict bool `json:"strict"`
}

// inputItem is a message, a call, a result, or reasoning that goes back as it came.
type inputItem struct {
	Type      string          `json:"type"`
	ID        string          `json:"id,omitempty"`
	Role      Role            `json:"role,omitempty"`
	Status    string          `json:"status,omitempty"`
	Phase     string          `json:"phase,omitempty"`
	Content   []itemContent   `json:"content,omitempty"`
	CallID    string          `json:"call_id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Arguments string          `json:"arguments,omitempty"`
	Output    json.RawMessage `json:"output,omitempty"`

	verbatim json.RawMessage
}

func (i inputItem) MarshalJSON() ([]byte, error) {
	if i.verbatim != nil {
		return i.verbatim, nil
	}
	type members inputItem
	return marshal(members(i))
}

type itemContent struct {
	Type        string          `json:"type"`
	Text        string          `json:"text,omitempty"`
	Refusal     string          `json:"refusal,omitempty"`
	Annotations json.RawMessage `json:"annotations,omitempty"`
	ImageURL    string          `json:"image_url,omitempty"`
	Detail      string          `json:"detail,omitempty"`
}

func (responsesAPI) encode(request Request, o options) ([]byte, error) {
	body := responsesRequest{Model: o.model, Instructions: request.System, Stream: true, MaxOutputTokens: o.maxOutput}
	if !o.noEncryptedReasoning {
		body.Include = []string{"reasoning.encrypted_content"}
	}
	if body.Reasoning.Effort = o.effort; o.effort != "" && o.effort != "none" && !o.noSummary {
		body.Reasoning.Summary = "auto"
	}
	for _, tool := range request.Tools {
		body.Tools = append(body.Tools, responsesTool{Type: "function", Name: tool.Name, Description: tool.Description, Parameters: tool.Schema})
	}
	for _, m := range request.Messages {
		switch m.Role {
		case RoleAssistant:
			body.Input = append(body.Input, outputItems(m)...)
		case RoleTool:
			output, _ := marshal(m.Text()) // Neither a string nor content can fail to encode.
			if m.Has(PartImage) {
				output, _ = marshal(inputContent(m))
			}
			body.Input = append(body.Input, inputItem{Type: "function_call_output", CallID: m.CallID, Output: output})
		default:
			body.Input = append(body.Input, inputItem{Type: "message", Role: RoleUser, Content: inputContent(m)})
		}
	}
	return marshal(body)
}

func inputContent(m Message) []itemContent {
	var content []itemContent
	for _, part := range m.content() {
		if part.Kind == PartImage {
			content = append(content, itemContent{Type: "input_image", ImageURL: part.Image.dataURL(), Detail: "auto"})
		} else {
			content = append(content, itemContent{Type: "input_text", Text: part.Text})
		}
	}
	return content
}

// outputItems turns a reply back into the items that it came as.
func outputItems(m Message) []inputItem {
	var items []inputItem
	reasoned := false
	m.inOrder(func(part Part, call ToolCall) {
		if !reasoned {
			part.ID = "" // The endpoint refuses an item's id without the reasoning that led to it.
		}
		switch {
		case part.Kind == PartReasoning && part.Opaque != nil:
			items, reasoned = append(items, inputItem{verbatim: part.Opaque}), true
		case part.Kind == PartCall:
			items = append(items, inputItem{Type: "function_call", ID: part.ID, CallID: call.ID, Name: call.Name, Arguments: call.sendableArgs()})
		case part.Kind == PartText && strings.TrimSpace(part.Text) != "":
			content := []itemContent{{Type: "output_text", Text: part.Text, Annotations: json.RawMessage("[]")}}
			items = append(items, inputItem{Type: "message", ID: part.ID, Role: RoleAssistant, Status: "completed", Phase: part.Phase, Content: content})
		}
	})
	// It also refuses reasoning that leads to nothing.
	for len(items) > 0 && items[len(items)-1].verbatim != nil {
		items = items[:len(items)-1]
	}
	return items
}

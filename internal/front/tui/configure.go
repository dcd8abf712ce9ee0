package tui

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"marex/internal/app"
	"marex/internal/front/tui/editor"
	"marex/internal/front/tui/styled"
)

// The fields of the form, in order.
const (
	providerField = iota
	urlField
	modelField
	keyField
	fieldCount
)

// endpointForm is the dialog of /config.
type endpointForm struct {
	fields    [fieldCount]editor.Editor
	at        int
	keySource string
	problem   string
	save      func(endpoint app.Endpoint, key string) error
}

func (u *ui) configure() {
	endpoint, _ := u.session.Endpoint() // The form is the answer to whatever is missing.
	form := &endpointForm{keySource: endpoint.KeySource, save: u.saveEndpoint}
	form.fields[providerField].Set(endpoint.Provider)
	form.fields[urlField].Set(endpoint.BaseURL)
	form.fields[modelField].Set(endpoint.Model)
	form.fields[keyField].Masked = true
	u.dialog = form
}

func (u *ui) saveEndpoint(endpoint app.Endpoint, key string) error {
	if err := u.session.SetEndpoint(endpoint, key); err != nil {
		return err
	}
	u.dialog = nil
	keyNote := "no key"
	if saved, _ := u.session.Endpoint(); saved.KeySource != "" {
		keyNote = "the key from " + saved.KeySource
	}
	u.transcript.say("Saved: " + endpoint.Model + " at " + endpoint.BaseURL + ", with " + keyNote + ".")
	u.refreshStatus()
	return nil
}

func (f *endpointForm) press(key tea.KeyPressMsg) {
	switch name := key.Keystroke(); {
	case name == "enter" && f.at == keyField:
		f.submit()
	case name == "enter", name == "tab", name == "down":
		f.at = around(f.at+1, fieldCount)
	case name == "shift+tab", name == "up":
		f.at = around(f.at-1, fieldCount)
	case f.at != providerField:
		f.fields[f.at].Press(key)
	case isToggle(name) && f.value(providerField) == "openai":
		f.fields[providerField].Set("anthropic")
	case isToggle(name):
		f.fields[providerField].Set("openai")
	}
}

func isToggle(key string) bool { return key == "left" || key == "right" || key == "space" }

// paste drops line ends, which a copied key or address often has.
func (f *endpointForm) paste(text string) {
	if f.at != providerField {
		f.fields[f.at].Insert(strings.NewReplacer("\r", "", "\n", "").Replace(text))
	}
}

func (f *endpointForm) value(field int) string { return strings.TrimSpace(f.fields[field].Text()) }

func (f *endpointForm) submit() {
	for _, field := range []int{urlField, modelField} {
		if f.value(field) == "" {
			f.at, f.problem = field, "A base URL and a model are needed."
			return
		}
	}
	endpoint := app.Endpoint{Provider: f.value(providerField), BaseURL: f.value(urlField), Model: f.value(modelField)}
	if err := f.save(endpoint, f.value(keyField)); err != nil {
		f.at, f.problem = urlField, err.Error()
	}
}

func (f *endpointForm) draw(width, _ int) frame {
	var out frame
	out.add(styled.Bold.Paint("Model endpoint"), "")
	for i, name := range [fieldCount]string{"Provider", "Base URL", "Model", "API key"} {
		label := styled.Faint.Paint("  " + name)
		if i == f.at {
			label = (styled.Bold | styled.Cyan).Paint("▸ " + name)
		}
		label = styled.Pad(label, len("  Provider  "))
		switch i {
		case providerField:
			chosen := f.value(providerField)
			out.add(label + styled.Normal.Paint(radio("openai", chosen)+"  "+radio("anthropic", chosen)))
		case f.at:
			out.addField(label, &f.fields[i], width, 2)
		default:
			rows, _ := f.fields[i].View(width-styled.Width(label), 2)
			out.add(styled.Hang(label, rows)...)
		}
	}
	out.add("")
	if f.problem != "" {
		out.add(styled.Wrap(width, styled.Red.Of(f.problem))...)
	}
	out.add(styled.Wrap(width, styled.Normal.Of(f.advice()))...)
	enter := "Enter for the next field"
	if f.at == keyField {
		enter = "Enter to save"
	}
	out.add(styled.Clip(width, styled.Faint.Of(enter+" · Esc to cancel")))
	return out
}

func (f *endpointForm) advice() string {
	switch {
	case f.at == providerField:
		return "← → to choose. openai also covers Ollama, llama.cpp, vLLM and OpenRouter."
	case f.at == urlField && f.value(providerField) == "anthropic":
		return "Such as https://api.anthropic.com/v1"
	case f.at == urlField:
		return "Such as https://api.openai.com/v1, or http://localhost:11434/v1 for Ollama"
	case f.at == modelField:
		return "The model's name, as the endpoint spells it"
	case f.keySource != "":
		return "Leave it empty to keep the key from " + f.keySource + ", if the server is the same."
	}
	return "Leave it empty if the server needs none, or if a variable holds it."
}

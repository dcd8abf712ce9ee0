package tui

import (
	"context"
	"slices"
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

// providers is the order in which the form offers them.
var providers = []string{"openai", "anthropic", "openai-responses"}

// endpointForm is the dialog of /config.
type endpointForm struct {
	ui      *ui
	fields  [fieldCount]editor.Editor
	at      int
	old     app.Endpoint
	problem string
	// offered is what the endpoint has listed.
	offered []string
	// trying is set while the endpoint is being tried, and failed once that has failed.
	trying, failed bool
	// abandon stops the request that the form is waiting for.
	abandon context.CancelFunc
}

func (u *ui) configure() {
	endpoint, _ := u.session.Endpoint() // The form is the answer to whatever is missing.
	form := &endpointForm{ui: u, old: endpoint, abandon: func() {}}
	form.fields[providerField].Set(endpoint.Provider)
	form.fields[urlField].Set(endpoint.BaseURL)
	form.fields[modelField].Set(endpoint.Model)
	form.fields[keyField].Masked = true
	u.dialog = form
}

func (f *endpointForm) endpoint() app.Endpoint {
	return app.Endpoint{Provider: f.value(providerField), BaseURL: f.value(urlField), Model: f.value(modelField)}
}

// ask lists the endpoint's models in the background, and then tries the chosen one if it is to be saved.
func (f *endpointForm) ask(toSave bool) {
	f.abandon()
	client, err := f.ui.session.Trial(f.endpoint(), f.value(keyField))
	if f.offered, f.trying = nil, toSave && err == nil; err != nil {
		if toSave {
			f.at, f.problem = urlField, err.Error()
		}
		return
	}
	ctx, cancel := context.WithCancel(f.ui.ctx)
	f.abandon = cancel
	named := f.value(modelField) != ""
	f.ui.spawn(func() {
		models, err := client.Models(ctx) // An endpoint with no list may still work.
		if toSave && named {
			err = client.Try(ctx)
		}
		f.ui.post(func() {
			defer cancel()
			if ctx.Err() != nil || f.ui.dialog != f {
				return
			}
			for _, info := range models {
				f.offered = append(f.offered, info.Name)
			}
			if toSave {
				f.tried(named, err)
			}
		})
	})
}

func (f *endpointForm) tried(named bool, err error) {
	f.trying, f.failed = false, named && err != nil
	switch {
	case err != nil:
		f.problem = "Not saved: " + f.ui.session.Runner.Redact(err.Error())
	case !named:
		f.at, f.problem = modelField, "A model is needed."
	default:
		f.save()
	}
}

func (f *endpointForm) save() {
	u, endpoint := f.ui, f.endpoint()
	if err := u.session.SetEndpoint(endpoint, f.value(keyField)); err != nil {
		f.at, f.problem = urlField, err.Error()
		return
	}
	u.dialog = nil
	saved, _ := u.session.Endpoint() // SetEndpoint has returned that error.
	keyNote := "no key"
	if saved.KeySource != "" {
		keyNote = "the key from " + saved.KeySource
	}
	u.transcript.say("Saved: " + endpoint.Model + " at " + endpoint.BaseURL + ", with " + keyNote + ".")
	if f.old.Gateway && !saved.Gateway {
		u.transcript.notice("The gateway settings for " + f.old.BaseURL + ", such as headers or apiKeyCommand, were removed.")
	}
	u.refreshStatus()
}

func (f *endpointForm) press(key tea.KeyPressMsg) {
	if f.trying {
		return
	}
	was := f.at
	switch name := key.Keystroke(); {
	case name == "ctrl+s" && f.failed:
		f.save()
	case name == "enter" && f.at == keyField:
		f.problem = ""
		f.ask(true)
	case name == "enter", name == "tab", name == "down":
		f.at = around(f.at+1, fieldCount)
	case name == "shift+tab", name == "up":
		f.at = around(f.at-1, fieldCount)
	case f.at != providerField:
		f.fields[f.at].Press(key)
	case name == "left":
		f.nextProvider(-1)
	case name == "right", name == "space":
		f.nextProvider(1)
	}
	if f.at == modelField && was != modelField {
		f.ask(false)
	}
}

func (f *endpointForm) nextProvider(step int) {
	f.fields[providerField].Set(providers[around(slices.Index(providers, f.value(providerField))+step, len(providers))])
}

// paste drops line ends, which a copied key or address often has.
func (f *endpointForm) paste(text string) {
	if f.at != providerField && !f.trying {
		f.fields[f.at].Insert(strings.NewReplacer("\r", "", "\n", "").Replace(text))
	}
}

func (f *endpointForm) value(field int) string { return strings.TrimSpace(f.fields[field].Text()) }

// suggestions lists the offered models that match what has been typed, or all of them if none does.
func (f *endpointForm) suggestions() string {
	const most = 8
	typed := strings.ToLower(f.value(modelField))
	names := slices.DeleteFunc(slices.Clone(f.offered), func(name string) bool { return !strings.Contains(strings.ToLower(name), typed) })
	if len(names) == 0 || slices.Contains(f.offered, f.value(modelField)) {
		names = f.offered
	}
	text := "It offers " + strings.Join(names[:min(len(names), most)], ", ")
	if len(names) > most {
		text += " and " + count(len(names)-most, "other") + "; type to narrow them down"
	}
	return text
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
			var choices []string
			for _, provider := range providers {
				choices = append(choices, radio(provider, f.value(providerField)))
			}
			out.add(styled.Hang(label, styled.Wrap(width-styled.Width(label), styled.Normal.Of(strings.Join(choices, "  "))))...)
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
	if len(f.offered) > 0 && f.at >= modelField {
		out.add(styled.Wrap(width, styled.Faint.Of(f.suggestions()))...)
	}
	keys := "Enter for the next field"
	if f.at == keyField {
		keys = "Enter to try it and save"
	}
	if f.trying {
		keys = "Trying the endpoint…"
	} else if f.failed {
		keys += " · Ctrl-S to save it anyway"
	}
	out.add(styled.Clip(width, styled.Faint.Of(keys+" · Esc to cancel")))
	return out
}

func (f *endpointForm) advice() string {
	switch {
	case f.at == providerField:
		return "← → to choose. openai also covers Ollama, llama.cpp, vLLM and OpenRouter."
	case f.at == urlField && f.old.Gateway:
		return "Another server does not get this one's headers and other gateway settings: saving removes them."
	case f.at == urlField && f.value(providerField) == "anthropic":
		return "Such as https://api.anthropic.com/v1"
	case f.at == urlField:
		return "Such as https://api.openai.com/v1, or http://localhost:11434/v1 for Ollama"
	case f.at == modelField:
		return "The model's name, as the endpoint spells it"
	case f.old.KeySource != "":
		return "Leave it empty to keep the key from " + f.old.KeySource + ", if the server is the same."
	}
	return "Leave it empty if the server needs none, or if a variable holds it."
}

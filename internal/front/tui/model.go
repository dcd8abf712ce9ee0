package tui

import (
	"context"
	"errors"
	"fmt"

	"marex/internal/model"
)

// listModels offers what the endpoint has.
func (u *ui) listModels() {
	fetch(u, "Asking the endpoint", func(ctx context.Context) ([]model.Info, error) {
		models, err := u.session.Models(ctx)
		if _, ok := errors.AsType[*model.Error](err); ok {
			err = fmt.Errorf("list the models: %w. /model NAME works without a list", err)
		}
		return models, err
	}, func(models []model.Info) {
		m := &menu{title: "Model for this conversation", keys: "Enter to choose · Esc to close"}
		for i, info := range models {
			next := item{label: info.Name, choose: func() { u.chooseModel(info.Name) }}
			if info.ContextTokens > 0 {
				next.detail = roughly(info.ContextTokens) + " tokens"
			}
			if info.Name == u.status.model {
				m.at = i
			}
			m.items = append(m.items, next)
		}
		u.dialog = m
	})
}

func (u *ui) chooseModel(name string) {
	u.dialog = nil
	if !u.failed(u.session.ChooseModel(name)) {
		u.transcript.say("This conversation goes on with " + name + ". /config sets the model for later ones.")
		u.refreshStatus()
	}
}

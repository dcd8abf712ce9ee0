package app

import (
	"cmp"
	"strings"

	"marex/internal/config"
	"marex/internal/model"
	"marex/risk"
)

// connection is a model client with the settings that it was made from.
type connection struct {
	config    *config.Config
	keySource string
	// client is nil if there is an err.
	client *model.Client
	err    error
}

func connect(cfg *config.Config) connection {
	key, err := cfg.Key()
	if err != nil {
		return connection{config: cfg, err: err}
	}
	client, err := model.New(model.Config{
		Provider:  cfg.Provider,
		BaseURL:   cfg.BaseURL,
		Model:     cfg.Model,
		Key:       key.Secret,
		MaxOutput: cfg.MaxOutputTokens,
		Idle:      seconds(cfg.ModelIdleSeconds),
	})
	return connection{config: cfg, keySource: key.Source, client: client, err: err}
}

// Endpoint is where the conversation is sent.
type Endpoint struct {
	Provider, BaseURL, Model string
	// KeySource says where the key was found, and is "" without one.
	KeySource string
}

// Endpoint returns the endpoint, as far as it is set. The error says what a prompt would still lack.
func (s *Session) Endpoint() (Endpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	cfg := s.endpoint.config
	return Endpoint{cmp.Or(cfg.Provider, "openai"), cfg.BaseURL, cfg.Model, s.endpoint.keySource}, s.endpoint.err
}

// SetEndpoint saves an endpoint, and uses it from now on, even where variables had named another.
// Without a new key the old one is kept only if the server is the same.
func (s *Session) SetEndpoint(endpoint Endpoint, key string) error {
	s.talking.Lock()
	defer s.talking.Unlock()
	key = strings.TrimSpace(key)
	if _, err := model.New(model.Config{Provider: endpoint.Provider, BaseURL: endpoint.BaseURL, Model: endpoint.Model}); err != nil {
		return err
	}
	s.Runner.AddKey(key)
	if err := s.Config.File.Update(func(draft *config.Draft) error { return s.draftEndpoint(draft, endpoint, key) }); err != nil {
		return err
	}

	old := s.endpoint.config
	superseded := []string{config.Provider, config.BaseURL, config.Model}
	if key != "" || old.BaseURL != "" && !config.SameServer(old.BaseURL, endpoint.BaseURL) {
		superseded = append(superseded, config.APIKey, config.APIKeyEnv)
	}
	cfg, err := config.Load(old.Sources.Without(superseded...))
	if err != nil {
		return err
	}
	for _, secret := range cfg.Secrets() {
		s.Runner.AddKey(secret)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endpoint = connect(cfg)
	s.agent.SetModel(s.endpoint.client)
	return s.endpoint.err
}

func (s *Session) draftEndpoint(draft *config.Draft, endpoint Endpoint, key string) error {
	// A key that was saved without a baseUrl belongs to the one that a variable has named.
	draft.Saved.BaseURL = cmp.Or(draft.Saved.BaseURL, s.endpoint.config.BaseURL)
	if draft.KeyIsForAnother(endpoint.BaseURL) {
		draft.Unset(config.APIKey)
		draft.Unset(config.APIKeyEnv)
	}
	for _, change := range []struct{ name, value string }{
		{config.Provider, endpoint.Provider}, {config.BaseURL, endpoint.BaseURL}, {config.Model, endpoint.Model}, {config.APIKey, key},
	} {
		if change.value == "" {
			continue
		}
		if err := s.Config.Sources.Policy.Permits(change.name, change.value); err != nil {
			return err
		}
		if err := draft.Set(change.name, change.value); err != nil {
			return err
		}
	}
	return nil
}

// SetLevel saves a permission level and applies it, unless the administrator's policy forbids it.
func (s *Session) SetLevel(level risk.PermissionLevel) error {
	if err := s.Runner.SetLevel(level); err != nil {
		return err
	}
	return s.Config.File.Update(func(draft *config.Draft) error { return draft.Set(config.PermissionLevel, string(level)) })
}

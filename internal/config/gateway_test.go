package config

import (
	"slices"
	"strings"
	"testing"
)

func gatewayConfig(t *testing.T, policy Policy) *Config {
	t.Helper()
	variables := map[string]string{
		"HOME":                  t.TempDir(),
		"MAREX_BASE_URL":        "https://gateway.test/v1",
		"MAREX_HEADERS":         `{"X-Team": "platform", "Helicone-Auth": "Bearer first-secret", "X-Gate": "9f8e7d6c5b4a39281706"}`,
		"MAREX_EXTRA_BODY":      `{"model": "other", "user": "somebody", "upstream": {"api_key": "second-secret"}}`,
		"MAREX_API_KEY_COMMAND": "pass show a,b",
		"MAREX_CLIENT_KEY":      "/certificates/client.key",
	}
	c, err := Load(Sources{Getenv: func(name string) string { return variables[name] }, Workspace: t.TempDir(), Policy: policy, Model: "flagged"})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAGatewaysSecretsAreKeys(t *testing.T) {
	c := gatewayConfig(t, Policy{})
	want := []string{"9f8e7d6c5b4a39281706", "Bearer first-secret", "first-secret", "second-secret"}
	if got := c.Secrets(); !slices.Equal(got, want) || !slices.Contains(c.SecretFiles(), "/certificates/client.key") {
		t.Errorf("secrets: %q, in %q", got, c.SecretFiles())
	}
	for _, setting := range All {
		if shown := setting.Show(&c.Settings); strings.Contains(shown, "-secret") {
			t.Errorf("%s shows %s", setting.Name, shown)
		}
	}
	if key, err := c.Key(); err != nil || !slices.Equal(key.Command, []string{"pass", "show", "a,b"}) || c.Model != "flagged" {
		t.Errorf("key %+v, %v, for %s", key, err, c.Model)
	}
}

func TestGatewaySettingsDoNotGetAroundThePolicy(t *testing.T) {
	c := gatewayConfig(t, Policy{BaseURL: "https://pinned.test/v1"})
	if key, _ := c.Key(); key.Command != nil || c.Headers != nil || c.ExtraBody != nil || !slices.Contains(c.Secrets(), "first-secret") {
		t.Errorf("another server gets %+v", c.Gateway)
	}
	if c = gatewayConfig(t, Policy{Model: "pinned"}); c.Model != "pinned" || c.ExtraBody["model"] != nil || c.ExtraBody["user"] == nil {
		t.Errorf("model %s, with %s", c.Model, c.ExtraBody)
	}
}

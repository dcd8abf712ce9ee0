package config

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const (
	ownVariable       = "MAREX_API_KEY"
	anthropicVariable = "ANTHROPIC_API_KEY"
)

// vendors pairs each vendor's host with the variable in which people keep its key.
var vendors = []struct{ host, variable string }{
	{"api.openai.com", "OPENAI_API_KEY"},
	{"api.anthropic.com", anthropicVariable},
	{"api.mistral.ai", "MISTRAL_API_KEY"},
	{"openrouter.ai", "OPENROUTER_API_KEY"},
	{"api.groq.com", "GROQ_API_KEY"},
	{"api.deepseek.com", "DEEPSEEK_API_KEY"},
	{"api.x.ai", "XAI_API_KEY"},
	{"generativelanguage.googleapis.com", "GEMINI_API_KEY"},
	{"api.together.xyz", "TOGETHER_API_KEY"},
	{"api.fireworks.ai", "FIREWORKS_API_KEY"},
	{"api.cerebras.ai", "CEREBRAS_API_KEY"},
}

// server returns a URL's scheme, host and port in one spelling.
func server(rawURL string) string {
	parsed, err := url.Parse(rawURL)
	if err != nil {
		return rawURL
	}
	host := strings.ToLower(parsed.Host)
	if parsed.Scheme == "https" {
		host = strings.TrimSuffix(host, ":443")
	}
	return parsed.Scheme + "://" + host
}

// SameServer reports whether two URLs have one scheme, host and port, so that a key for one may go to the other.
func SameServer(a, b string) bool { return server(a) == server(b) }

// vendorVariable returns the variable whose key belongs to the URL's host, or "". It takes HTTPS.
func vendorVariable(baseURL string) string {
	origin := server(baseURL)
	for _, vendor := range vendors {
		if origin == "https://"+vendor.host {
			return vendor.variable
		}
	}
	return ""
}

// Key is the API key for the endpoint. The zero value is no key, which suits a local server.
type Key struct {
	Secret string
	// Source says where it was found.
	Source string
	// Command, if set, prints the key, and Secret is empty.
	Command    []string
	fromDotenv bool
}

// Key finds the key: in MAREX_API_KEY, apiKeyCommand, the config, the variable that apiKeyEnv names, the
// variable of the vendor whose host the endpoint is, and last under those names in .env.
func (c *Config) Key() (Key, error) {
	names := []string{ownVariable, c.APIKeyEnv, vendorVariable(c.BaseURL)}
	switch {
	case c.keyWithheld:
		names = names[2:]
	case c.APIKey != "" && c.Overridden(APIKey) != "":
		return Key{Secret: c.APIKey, Source: ownVariable}, nil
	case len(c.APIKeyCommand) > 0:
		return Key{Source: APIKeyCommand, Command: c.APIKeyCommand}, nil
	case c.APIKey != "":
		return Key{Secret: c.APIKey, Source: "the config file"}, nil
	}
	for _, name := range names {
		if secret := c.getenv(name); secret != "" {
			return checked(Key{Secret: secret, Source: name})
		}
	}
	for _, name := range names {
		if err := c.dotenv.mistakes[name]; err != nil {
			return Key{}, err
		}
		if secret := c.dotenv.values[name]; secret != "" {
			return checked(Key{Secret: secret, Source: name + " in " + c.dotenv.path, fromDotenv: true})
		}
	}
	return Key{}, nil
}

func checked(key Key) (Key, error) {
	if err := keyText(key.Secret); err != nil {
		return Key{}, fmt.Errorf("%s %w", key.Source, err)
	}
	return key, nil
}

func (c *Config) getenv(name string) string { return strings.TrimSpace(c.Sources.Getenv(name)) }

// keyVariables lists every variable that can hold a key for some endpoint.
func (c *Config) keyVariables() []string {
	names := []string{ownVariable}
	if c.APIKeyEnv != "" {
		names = append(names, c.APIKeyEnv)
	}
	for _, vendor := range vendors {
		names = append(names, vendor.variable)
	}
	return names
}

// Secrets returns every key that marex can find, for this endpoint or another. None may reach a tool, a log or the screen.
func (c *Config) Secrets() []string {
	secrets := append([]string{c.saved.settings.APIKey}, c.gatewaySecrets...)
	for _, name := range c.keyVariables() {
		secrets = append(secrets, c.getenv(name))
		// A repository could otherwise pass a piece of its code off as a key, and so keep it from being read.
		if value := c.dotenv.values[name]; !strings.ContainsAny(value, " \t\n\"'`\\;|&<>(){}") {
			secrets = append(secrets, value)
		}
	}
	inUse, _ := c.Key()
	secrets = append(secrets, inUse.Secret)
	slices.Sort(secrets)
	return slices.DeleteFunc(slices.Compact(secrets), func(secret string) bool { return secret == "" })
}

func (c *Config) keyNotices() []string {
	key, err := c.Key()
	switch {
	case key.fromDotenv:
		return []string{"using the key " + key.Source}
	case err != nil || key.Source != "" || c.BaseURL == "" || c.keyWithheld:
		return nil
	case c.dotenv.err != nil:
		return []string{"no key was read from .env: " + c.dotenv.err.Error()}
	case c.APIKeyEnv != "":
		return []string{"the variable that apiKeyEnv names is not set, so no key is sent"}
	case vendorVariable(c.BaseURL) != "":
		return []string{"no key is set: export " + vendorVariable(c.BaseURL) + ", or run: marex config set apiKey"}
	}
	return nil
}

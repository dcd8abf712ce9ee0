package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"marex/risk"
)

// Gateway holds what an endpoint may need besides a key. Like a key, it belongs to one server.
type Gateway struct {
	Headers   map[string]string
	ExtraBody map[string]json.RawMessage
	// APIKeyCommand prints the key.
	APIKeyCommand []string
	// APIKeyHeader names the header that carries the key.
	APIKeyHeader string
	// ClientCertificate and ClientKey are the paths of PEM files. The first may hold both.
	ClientCertificate, ClientKey string
}

// ServerBound names the settings that must not follow the user to another server.
var ServerBound = []string{APIKey, APIKeyEnv, APIKeyCommand, "apiKeyHeader", "headers", "extraBody", "clientCertificate", "clientKey"}

func (g Gateway) holdsCredentials() bool {
	return len(g.Headers) > 0 || len(g.APIKeyCommand) > 0 || g.ClientCertificate != "" || len(g.secrets()) > 0
}

// secrets returns the credentials among the headers and the extra body. Other values, such as a
// team's name, are ordinary words, and redacting them would garble the files that the model reads.
func (g Gateway) secrets() []string {
	var secrets []string
	for name, value := range g.Headers {
		if !namesSecret(name) && !looksRandom(name, value) {
			continue
		}
		secrets = append(secrets, value)
		if scheme, token, ok := strings.Cut(value, " "); ok && !strings.Contains(scheme, "=") { // As in "Bearer TOKEN".
			secrets = append(secrets, strings.TrimSpace(token))
		}
	}
	return append(secrets, secretMembers(g.ExtraBody)...)
}

func secretMembers(object map[string]json.RawMessage) []string {
	var secrets []string
	for name, value := range object {
		var text string
		var inner map[string]json.RawMessage
		if json.Unmarshal(value, &text) == nil && namesSecret(name) {
			secrets = append(secrets, text)
		} else if json.Unmarshal(value, &inner) == nil {
			secrets = append(secrets, secretMembers(inner)...)
		}
	}
	return secrets
}

// namesSecret passes over the likes of prompt_cache_key, whose value is an ordinary word.
func namesSecret(name string) bool {
	return risk.NamesSecret(name) && !strings.Contains(strings.ToLower(name), "cache")
}

// looksRandom recognises a token under a header of any name, but for those that are known to be public.
func looksRandom(name, value string) bool {
	public := []string{"anthropic-beta", "anthropic-version", "http-referer", "openai-beta", "referer", "user-agent", "x-title"}
	return len(value) >= 16 && strings.ContainsFunc(value, unicode.IsDigit) && !slices.Contains(public, strings.ToLower(name))
}

// headers never shows or quotes a value, which may be a credential.
func headers(target *map[string]string) field {
	return field{
		decode: func(value json.RawMessage) error {
			var byName map[string]*string
			if json.Unmarshal(value, &byName) != nil || slices.Contains(slices.Collect(maps.Values(byName)), nil) {
				return errors.New(`must look like {"X-Team": "blue"}`)
			}
			*target = map[string]string{}
			for name, text := range byName {
				if err := headerName(name); err != nil {
					return fmt.Errorf("has a name that %w", err)
				}
				if (*target)[name] = strings.TrimSpace(*text); strings.ContainsFunc((*target)[name], unicode.IsControl) {
					return fmt.Errorf("has a line break or another control character in %s", name)
				}
			}
			return nil
		},
		encode: verbatim,
		show: func() string {
			if len(*target) == 0 {
				return ""
			}
			return strings.Join(slices.Sorted(maps.Keys(*target)), ", ") + " (values not shown)"
		},
	}
}

func headerName(name string) error {
	if name == "" || variableName(strings.NewReplacer("-", "_", ".", "_").Replace(name)) != nil {
		return errors.New("must be a header's name, in letters, digits and -")
	}
	return nil
}

func extraBody(target *map[string]json.RawMessage) field {
	return field{
		decode: func(value json.RawMessage) error {
			*target = nil
			if json.Unmarshal(value, target) != nil {
				return errors.New(`must be a JSON object, such as {"temperature": 0.2}`)
			}
			return nil
		},
		encode: verbatim,
		show: func() string {
			if len(*target) == 0 {
				return ""
			}
			shown, _ := json.Marshal(*target) // Its members were decoded from JSON.
			text := string(shown)
			for _, secret := range secretMembers(*target) {
				quoted, _ := json.Marshal(secret)
				text = strings.ReplaceAll(text, string(quoted), `"[redacted]"`)
			}
			return text
		},
	}
}

// command is a program and its arguments. No shell reads it, so it is typed as plain words or as JSON.
func command(target *[]string) field {
	return field{
		decode: func(value json.RawMessage) error {
			*target = nil
			if json.Unmarshal(value, target) != nil || len(*target) > 0 && (*target)[0] == "" {
				return errors.New(`must be a program and its arguments, such as ["pass", "show", "llm"]`)
			}
			return nil
		},
		encode: func(typed string) json.RawMessage {
			if strings.ContainsAny(typed, "[\"'\\|;&$<>") {
				return verbatim(typed)
			}
			return marshal(strings.Fields(typed))
		},
		show: func() string {
			if len(*target) == 0 {
				return ""
			}
			return string(marshal(*target))
		},
	}
}

// absolutePath refuses a relative path, which would lead into the workspace.
func absolutePath(path string) error {
	if !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/") {
		return errors.New("must be an absolute path, or start with ~/")
	}
	return nil
}

// CertificateFiles returns the paths of the client certificate and of its key, or "" for both.
func (c *Config) CertificateFiles() (certificate, key string) {
	expand := func(path string) string {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			return filepath.Join(c.Sources.Getenv("HOME"), rest)
		}
		return path
	}
	if c.ClientKey == "" {
		return expand(c.ClientCertificate), expand(c.ClientCertificate)
	}
	return expand(c.ClientCertificate), expand(c.ClientKey)
}

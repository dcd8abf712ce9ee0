package config

import (
	_ "embed" // for the schema
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"marex/approvals"
	"marex/internal/records/usage"
	"marex/risk"
)

// Settings holds a value for each [Setting]. A zero value stands for the default.
type Settings struct {
	PermissionLevel        risk.PermissionLevel
	DangerousCommands      risk.DangerousCommands
	ApprovalTimeoutSeconds float64
	ExternalDirAllow       []string
	ExternalDirReadOnly    []string
	NetworkAllow           []string
	CommandAllow           []string
	CommandDeny            []string
	Workspaces             map[string]Workspace
	Credentials            map[string]Credential
	MCPServers             map[string]Server
	EnvAllow               []string
	Hide                   []string
	UndoQuotaMiB           float64
	Provider               string
	BaseURL                string
	Model                  string
	APIKey                 string
	APIKeyEnv              string
	SearchURL              string
	ContextTokens          int
	MaxOutputTokens        int
	MaxSteps               int
	ModelIdleSeconds       float64
	Prices                 map[string]usage.Price
	Effort                 string
	Gateway
}

// Schema is the config file's JSON Schema.
//
//go:embed config.schema.json
var Schema string

// Setting is one key of the config file.
type Setting struct {
	Name string
	// Default is the value in force when it is not set, if one value says it.
	Default string
	bind    func(*Settings) field
}

// The names that code refers to.
const (
	PermissionLevel     = "permissionLevel"
	ExternalDirAllow    = "externalDirAllow"
	ExternalDirReadOnly = "externalDirReadOnly"
	NetworkAllow        = "networkAllow"
	Workspaces          = "workspaces"
	Provider            = "provider"
	BaseURL             = "baseUrl"
	Model               = "model"
	APIKey              = "apiKey"
	APIKeyEnv           = "apiKeyEnv"
	APIKeyCommand       = "apiKeyCommand"
	Effort              = "effort"
)

const (
	day        = 24 * 60 * 60
	mostTokens = 100_000_000
)

// Providers names the APIs that an endpoint may speak.
var Providers = []string{"openai", "openai-responses", "anthropic"}

// Efforts names how hard a model may be asked to think.
var Efforts = []string{"none", "minimal", "low", "medium", "high", "xhigh", "max"}

// All lists the settings. [Schema] and docs/configuration.md describe them, and a test holds both to this list.
var All = []Setting{
	{PermissionLevel, "ask", func(s *Settings) field { return choice((*string)(&s.PermissionLevel), "auto", "ask", "review") }},
	{"dangerousCommands", "confirm", func(s *Settings) field { return choice((*string)(&s.DangerousCommands), "confirm", "sandbox") }},
	{"approvalTimeoutSeconds", "60", func(s *Settings) field { return number(&s.ApprovalTimeoutSeconds, day) }},
	// A grant that is malformed or too wide does not stop marex. Package approvals ignores it, and says why.
	{ExternalDirAllow, "", func(s *Settings) field { return list(&s.ExternalDirAllow, anyText) }},
	{ExternalDirReadOnly, "", func(s *Settings) field { return list(&s.ExternalDirReadOnly, anyText) }},
	{NetworkAllow, "", func(s *Settings) field { return list(&s.NetworkAllow, anyText) }},
	{string(approvals.CommandAllow), "", func(s *Settings) field { return entries(&s.CommandAllow, approvals.CommandAllow) }},
	{string(approvals.CommandDeny), "", func(s *Settings) field { return entries(&s.CommandDeny, approvals.CommandDeny) }},
	{Workspaces, "", func(s *Settings) field { return workspaces(&s.Workspaces) }},
	{string(approvals.Credentials), "", func(s *Settings) field { return credentials(&s.Credentials) }},
	{MCPServers, "", func(s *Settings) field { return servers(&s.MCPServers) }},
	{"envAllow", "", func(s *Settings) field { return list(&s.EnvAllow, variableName) }},
	{"hide", "", func(s *Settings) field { return list(&s.Hide, glob) }},
	{"undoQuotaMiB", "2048", func(s *Settings) field { return number(&s.UndoQuotaMiB, 1<<30) }},
	{Provider, "openai", func(s *Settings) field { return choice(&s.Provider, append([]string{""}, Providers...)...) }},
	{BaseURL, "", func(s *Settings) field { return text(&s.BaseURL, optional(webURL)) }},
	{Model, "", func(s *Settings) field { return text(&s.Model, anyText) }},
	{Effort, "", func(s *Settings) field { return choice(&s.Effort, append([]string{""}, Efforts...)...) }},
	{APIKey, "", func(s *Settings) field { return text(&s.APIKey, keyText) }},
	{APIKeyEnv, "", func(s *Settings) field { return text(&s.APIKeyEnv, optional(variableName)) }},
	{APIKeyCommand, "", func(s *Settings) field { return command(&s.APIKeyCommand) }},
	{"apiKeyHeader", "", func(s *Settings) field { return text(&s.APIKeyHeader, optional(headerName)) }},
	{"headers", "", func(s *Settings) field { return headers(&s.Headers) }},
	{"extraBody", "", func(s *Settings) field { return extraBody(&s.ExtraBody) }},
	{"clientCertificate", "", func(s *Settings) field { return text(&s.ClientCertificate, optional(absolutePath)) }},
	{"clientKey", "", func(s *Settings) field { return text(&s.ClientKey, optional(absolutePath)) }},
	{"searchUrl", "", func(s *Settings) field { return text(&s.SearchURL, optional(webURL)) }},
	{"contextTokens", "", func(s *Settings) field { return number(&s.ContextTokens, mostTokens) }},
	{"maxOutputTokens", "", func(s *Settings) field { return number(&s.MaxOutputTokens, mostTokens) }},
	{"maxSteps", "200", func(s *Settings) field { return number(&s.MaxSteps, 1_000_000) }},
	{"modelIdleSeconds", "300", func(s *Settings) field { return number(&s.ModelIdleSeconds, day) }},
	{"prices", "", func(s *Settings) field { return prices(&s.Prices) }},
}

// Find returns the setting with exactly that name.
func Find(name string) (Setting, error) {
	if i := slices.IndexFunc(All, func(s Setting) bool { return s.Name == name }); i >= 0 {
		return All[i], nil
	}
	if meant, ok := misspelled(name); ok {
		return Setting{}, fmt.Errorf("there is no setting %q: did you mean %s?", name, meant)
	}
	return Setting{}, fmt.Errorf("there is no setting %q: `marex config` lists them", name)
}

// misspelled finds the setting whose name differs only in case and punctuation.
func misspelled(name string) (meant string, ok bool) {
	for _, setting := range All {
		if resembles(name, setting.Name) {
			return setting.Name, true
		}
	}
	return "", false
}

func resembles(name, meant string) bool {
	return strings.EqualFold(meant, strings.Join(strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) }), ""))
}

// Variable returns the name of the environment variable that overrides the setting.
func (s Setting) Variable() string {
	name := []byte("MAREX_")
	for _, r := range strings.Replace(s.Name, "MiB", "Mib", 1) {
		if unicode.IsUpper(r) {
			name = append(name, '_')
		}
		name = append(name, byte(unicode.ToUpper(r)))
	}
	return string(name)
}

// Set gives a setting a value as it is typed in a shell: a list has commas between its entries, or is JSON.
func (s *Settings) Set(name, typed string) error {
	_, err := s.set(name, typed)
	return err
}

func (s *Settings) set(name, typed string) (json.RawMessage, error) {
	setting, err := Find(name)
	if err != nil {
		return nil, err
	}
	f := setting.bind(s)
	value := f.encode(strings.TrimSpace(typed))
	if err := f.decode(value); err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return value, nil
}

// Show returns the setting's value in the form that [Settings.Set] takes, or "" if it is not set.
// It never shows the key.
func (s Setting) Show(settings *Settings) string {
	shown := s.bind(settings).show()
	if s.Name == APIKey && shown != "" {
		return "(set, not shown)"
	}
	return shown
}

func anyText(string) error { return nil }

func optional(check func(string) error) func(string) error {
	return func(value string) error {
		if value == "" {
			return nil
		}
		return check(value)
	}
}

// variableName does not quote the value, which may be a key that was put in the wrong place.
func variableName(name string) error {
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}
	if name == "" || strings.ContainsFunc(name, foreign) {
		return errors.New("must name an environment variable, in letters, digits and _")
	}
	return nil
}

func glob(pattern string) error {
	if pattern == "" || !doublestar.ValidatePattern(pattern) {
		return fmt.Errorf("has %q, which is not a glob", pattern)
	}
	return nil
}

func webURL(text string) error {
	parsed, err := url.Parse(text)
	switch {
	case err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
		return errors.New("must be a URL that starts with http:// or https://")
	case parsed.User != nil:
		return errors.New("must not hold a user name or password, since it is shown and logged")
	}
	return nil
}

func keyText(key string) error {
	if strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return errors.New("holds a space, a curly quote or another character that no key has: paste the key again")
	}
	return nil
}

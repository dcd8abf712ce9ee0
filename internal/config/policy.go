package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"marex/approvals"
	"marex/risk"
)

// PolicyPath is the administrator's policy. No flag or variable moves it.
const PolicyPath = "/etc/marex-code/policy.json"

// Policy is what an administrator has fixed for every user. It only ever tightens, and its zero value fixes nothing.
type Policy struct {
	approvals.Bounds
	// Provider, BaseURL and Model replace the user's, where they are set.
	Provider, BaseURL, Model string
	RequireNamespaces        bool
	// Hide adds to the user's globs.
	Hide []string
	// Servers lists how the commands and URLs of MCP servers may start. An empty list that is not nil allows none.
	Servers []string
}

// PolicyError is why the policy cannot be used, which stops marex.
type PolicyError struct{ error }

func (e PolicyError) Error() string { return "the administrator's policy: " + e.error.Error() }
func (e PolicyError) Unwrap() error { return e.error }

// Hint says what to do.
func (PolicyError) Hint() string {
	return "marex does not run until root corrects or removes " + PolicyPath
}

// LoadPolicy reads [PolicyPath], if there is such a file.
func LoadPolicy() (Policy, error) {
	text, info, err := readText(PolicyPath)
	if absent(PolicyPath, err) {
		return Policy{}, nil
	}
	var policy Policy
	if err == nil {
		err = onlyRootWrites(info)
	}
	if err == nil {
		policy, err = parsePolicy(text)
	}
	if err != nil {
		return Policy{}, PolicyError{err}
	}
	return policy, nil
}

// onlyRootWrites checks the policy file, and the folder in which it could be replaced.
func onlyRootWrites(file fs.FileInfo) error {
	folder, err := os.Stat(filepath.Dir(PolicyPath))
	if err != nil {
		return err
	}
	for _, info := range []fs.FileInfo{file, folder} {
		if info.Sys().(*syscall.Stat_t).Uid != 0 || info.Mode()&0o022 != 0 {
			return fmt.Errorf("%s and its folder must belong to root, and be writable by nobody else", PolicyPath)
		}
	}
	return nil
}

// parsePolicy refuses a key that it does not know, which would otherwise be a restriction that does not hold.
func parsePolicy(content []byte) (Policy, error) {
	d, err := parseDocument(PolicyPath, content)
	if err != nil {
		return Policy{}, err
	}
	var p Policy
	decoders := p.decoders()
	for _, m := range d.members {
		decode, known := decoders[m.name]
		switch {
		case !known:
			err = errors.New("is not one of " + strings.Join(slices.Sorted(maps.Keys(decoders)), ", "))
		case string(m.value) == "null" || string(m.value) == `""`:
			err = errors.New("must have a value")
		default:
			if err = decode(m.value); err == nil {
				err = p.Validate()
			}
		}
		if err != nil {
			return Policy{}, d.mistake(m.line, "%s: %v", m.name, err)
		}
	}
	p.Hidden = p.Hide
	return p, nil
}

func (p *Policy) decoders() map[string]func(json.RawMessage) error {
	decoders := map[string]func(json.RawMessage) error{
		"maxPermissionLevel": choice((*string)(&p.MaxLevel), "auto", "ask", "review").decode,
		Provider:             choice(&p.Provider, Providers...).decode,
		BaseURL:              text(&p.BaseURL, webURL).decode,
		Model:                text(&p.Model, anyText).decode,
		"hide":               list(&p.Hide, glob).decode,
		"allowedPaths":       list(&p.Paths, anyText).decode,
		"allowedServers":     list(&p.Servers, anyText).decode,
		"requireNamespaces":  boolean(&p.RequireNamespaces),
	}
	for _, kind := range approvals.Lists {
		decoders[kind.Bound] = func(value json.RawMessage) error {
			var bound []string
			err := list(&bound, anyText).decode(value)
			p.Set(kind.Key, bound)
			return err
		}
	}
	return decoders
}

func boolean(target *bool) func(json.RawMessage) error {
	return func(value json.RawMessage) error {
		if string(value) == "null" || json.Unmarshal(value, target) != nil {
			return errors.New("must be true or false")
		}
		return nil
	}
}

// pin returns the value that the policy gives a setting, or "".
func (p Policy) pin(name string) string {
	switch name {
	case Provider:
		return p.Provider
	case BaseURL:
		return p.BaseURL
	case Model:
		return p.Model
	}
	return ""
}

// Permits returns an error if the policy would override that value of a setting.
func (p Policy) Permits(name, value string) error {
	if name == Provider || name == PermissionLevel {
		value = strings.ToLower(value)
	}
	if pinned := p.pin(name); pinned != "" && pinned != value {
		return fmt.Errorf("%s fixes %s at %s", PolicyPath, name, pinned)
	}
	if level, err := risk.ParsePermissionLevel(value); name == PermissionLevel && err == nil && p.Cap(level) != level {
		return fmt.Errorf("%s allows no level above %s", PolicyPath, p.MaxLevel)
	}
	return nil
}

// Describe says what the policy has fixed, in a sentence each.
func (p Policy) Describe() []string {
	var lines []string
	add := func(fixed bool, format string, args ...any) {
		if fixed {
			lines = append(lines, fmt.Sprintf(format, args...))
		}
	}
	add(p.MaxLevel != "", "The permission level is at most %s.", p.MaxLevel)
	add(p.BaseURL != "", "The endpoint is %s.", p.BaseURL)
	add(p.Provider != "", "The provider is %s.", p.Provider)
	add(p.Model != "", "The model is %s.", p.Model)
	add(p.RequireNamespaces, "The jail must run in namespaces mode.")
	add(len(p.Hide) > 0, "These are hidden too: %s.", strings.Join(p.Hide, ", "))
	add(len(p.Paths) > 0, "Outside paths can be approved only within %s.", strings.Join(p.Paths, ", "))
	add(p.Paths != nil && len(p.Paths) == 0, "No outside path can be approved.")
	add(len(p.Servers) > 0, "Only these MCP servers can be used: %s.", strings.Join(p.Servers, ", "))
	add(p.Servers != nil && len(p.Servers) == 0, "No MCP server can be used.")
	for _, kind := range approvals.Lists {
		bound, granted := p.Of(kind.Key), "in "+string(kind.Key)
		if kind.Key == approvals.NetworkAllow {
			granted = "approved" // Its bound also holds for a single call.
		}
		add(len(bound) > 0 && kind.Restricts, "These %ss are blocked: %s.", kind.Noun, strings.Join(bound, ", "))
		add(len(bound) > 0 && !kind.Restricts, "Only these %ss can be %s: %s.", kind.Noun, granted, strings.Join(bound, ", "))
		add(bound != nil && len(bound) == 0 && !kind.Restricts, "No %s can be %s.", kind.Noun, granted)
	}
	return lines
}

package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"marex/approvals"
)

// Credential is a secret that commands may use, at its hosts, without seeing it.
type Credential struct {
	Hosts []string
	// Env is the variable that holds the stand-in. Without a Command, marex's own value of it is the secret.
	Env string
	// Command prints the secret.
	Command []string
}

const credentialShape = `{"hosts": ["api.github.com"], "env": "GH_TOKEN", "command": ["gh", "auth", "token"]}`

// credentials shows only the names, since a command's arguments may hold a secret.
func credentials(target *map[string]Credential) field {
	return field{
		decode: func(value json.RawMessage) error {
			if *target = nil; string(value) == "null" {
				return nil
			}
			*target = map[string]Credential{}
			users := map[string]string{}
			return eachMember(value, `must look like {"github": `+credentialShape+`}`, func(_ *document, m member) error {
				name, err := approvals.ParseCredentialName(m.name)
				if err != nil {
					return fmt.Errorf("has a bad name: %w", err)
				}
				credential, err := decodeCredential(m.value)
				if err != nil {
					return fmt.Errorf("for %s: %w", name, err)
				}
				if other := users[credential.Env]; other != "" && credential.Env != "" {
					return fmt.Errorf("has %s and %s both in %s: give each a variable of its own", other, name, credential.Env)
				}
				(*target)[name], users[credential.Env] = credential, name
				return nil
			})
		},
		encode: verbatim,
		show:   func() string { return strings.Join(slices.Sorted(maps.Keys(*target)), ", ") },
	}
}

func decodeCredential(value json.RawMessage) (c Credential, err error) {
	fields := map[string]field{"hosts": list(&c.Hosts, anyText), "env": text(&c.Env, variableName), "command": command(&c.Command)}
	err = eachMember(value, "must look like "+credentialShape, func(_ *document, m member) error {
		f, known := fields[m.name]
		if !known {
			return fmt.Errorf("%q is not one of hosts, env and command", m.name)
		}
		if err := f.decode(m.value); err != nil {
			return fmt.Errorf("%s %w", m.name, err)
		}
		return nil
	})
	if err != nil {
		return c, err
	}
	if _, err := approvals.ParseCredentialHosts(c.Hosts); err != nil {
		return c, fmt.Errorf("hosts: %w", err)
	}
	if c.Env == "" && len(c.Command) == 0 {
		return c, errors.New("needs env, the variable that programs take the secret from")
	}
	return c, nil
}

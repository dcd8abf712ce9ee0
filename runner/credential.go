package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"marex/approvals"
	"marex/runner/internal/intercept"
	"marex/runner/internal/proxy"
)

// Credential is a secret that commands can use at some hosts without seeing it. They get a stand-in,
// which the proxy swaps for the secret in requests to those hosts, once the user has allowed that.
type Credential struct {
	// Name is what grants, prompts and records call it. Credentials with one name are allowed together.
	Name string
	// Hosts lists where it may go, as [approvals.ParseCredentialHosts] reads them.
	Hosts []string
	// Env is the variable that holds the stand-in.
	Env string
	// Secret returns the secret. When it is nil, the secret is the value of Env in [Options.Environ].
	Secret func(context.Context) (string, error)
	// Source tells the user where the secret comes from.
	Source string
	// Optional marks one that the user has not set up for marex. It stays out of a call that cannot
	// be allowed to use it, and a request that is refused the secret goes on without.
	Optional bool
	// StandIn is made from the secret if it is empty. Settings are further places for it.
	StandIn  string
	Settings []Setting
	// Authorization, a header with StandIn in it, is added to requests that have none and whose path starts with Below.
	Authorization, Below string
}

// Setting is a variable that a [Credential] gives commands.
type Setting struct {
	Variable, Value string
	// InFile adds Value, as a line, to a copy of the settings file that the variable names.
	InFile bool
}

// StandIn returns a random text with the secret's length, vendor's prefix and alphabet.
func StandIn(secret string) string { return intercept.StandIn(secret) }

// credential is a [Credential] with what a run has learned of its secret.
type credential struct {
	Credential
	token *intercept.Token
}

// addCredentials runs no Secret function.
func (r *Runner) addCredentials() error {
	for _, given := range r.options.Credentials {
		_, nameErr := approvals.ParseCredentialName(given.Name)
		hosts, err := approvals.ParseCredentialHosts(given.Hosts)
		if err = errors.Join(nameErr, err); err != nil {
			return fmt.Errorf("add the credential %s: %w", given.Name, err)
		}
		if given.Env != "" && !given.Optional {
			bash := &r.tools[slices.IndexFunc(r.tools, func(t Tool) bool { return t.Name == toolBash })]
			bash.Description += fmt.Sprintf(" $%s stands in for a token, and works in request headers to %s.", given.Env, strings.Join(given.Hosts, ", "))
		}
		if given.Secret == nil {
			r.AddKey(r.getenv(given.Env))
		}
		token := &intercept.Token{Name: given.Name, Hosts: hosts, Optional: given.Optional, Authorization: given.Authorization, Below: given.Below}
		token.Fetch = func(ctx context.Context) (string, error) { return r.fetch(ctx, given) }
		token.SetStandIn(given.StandIn)
		r.credentials = append(r.credentials, credential{given, token})
		for _, host := range hosts {
			if _, port, ok := host.Loopback(); ok {
				r.warm.config.ReservedPorts = append(r.warm.config.ReservedPorts, port)
			}
		}
	}
	return nil
}

func (r *Runner) fetch(ctx context.Context, c Credential) (string, error) {
	if c.Secret != nil {
		secret, err := c.Secret(ctx)
		r.AddKey(secret)
		return secret, err
	}
	if r.getenv(c.Env) == "" {
		return "", fmt.Errorf("%s is not set in marex's environment", c.Env)
	}
	return r.getenv(c.Env), nil
}

// loopbackTarget spells a reserved port's host as its credential does, since the server's certificate must fit that.
func (r *Runner) loopbackTarget(port uint16) proxy.Target {
	for _, c := range r.credentials {
		for _, host := range c.token.Hosts {
			name, _, _ := host.Loopback()
			if own, ok := host.LoopbackPort(); ok && own == port {
				return proxy.Target{Host: name, Port: port}
			}
		}
	}
	for _, remote := range r.git.own {
		server, _ := remote.Server() // it has been parsed
		if own, ok := server.LoopbackPort(); ok && own == port {
			return proxy.Target{Host: remote.Host, Port: port}
		}
	}
	return proxy.Target{Host: "localhost", Port: port}
}

// allowCredential approves a credential, and its hosts, by the user's flag.
func (r *Runner) allowCredential(asked *needs, name string) error {
	var names []string
	for _, c := range r.credentials {
		if names = append(names, c.Name); c.Name == name {
			asked.hosts = append(asked.hosts, slices.DeleteFunc(slices.Clone(c.token.Hosts), func(host approvals.Host) bool {
				return r.options.Grants.CheckHost(host) != nil
			})...)
		}
	}
	if r.options.Git != nil && isGitCredential(name) {
		names = append(names, name)
	}
	if len(names) == 0 {
		return fmt.Errorf("there is no credential %q: add it to credentials in the config", name)
	} else if !slices.Contains(names, name) {
		return fmt.Errorf("there is no credential %q: the credentials are %s", name, strings.Join(slices.Compact(names), ", "))
	}
	if _, err := r.options.Grants.Check(approvals.Credentials, name); err != nil {
		return refuse(ByAdministrator, "%w", err)
	}
	asked.credentials = append(asked.credentials, name)
	return nil
}

// Package usual finds the tokens that the user has already given to gh, npm, pip and cargo.
// It reads only the user's own settings, never a workspace's, and runs no program until a secret is asked for.
package usual

import (
	"cmp"
	"context"
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"marex/approvals"
	"marex/runner"
)

const maxFileBytes = 1 << 20

// User is whose settings are read.
type User struct {
	Home   string
	Getenv func(name string) string
	// Untrusted reports whether the agent could have written the file at a path.
	Untrusted func(path string) bool
	// Secret runs a program that prints a secret.
	Secret func(ctx context.Context, purpose string, command []string) (string, error)
}

// Find returns a credential for each token. One with a host that cannot be read is left out.
func Find(u User) []runner.Credential {
	found := slices.Concat(u.gh(), u.npm(), u.pip(), u.cargo())
	for i := range found {
		found[i].Optional = true
	}
	return slices.DeleteFunc(found, func(c runner.Credential) bool {
		_, nameErr := approvals.ParseCredentialName(c.Name)
		_, hostErr := approvals.ParseCredentialHosts(c.Hosts)
		return nameErr != nil || hostErr != nil || strings.Contains(c.Hosts[0], "*")
	})
}

// known returns a credential whose secret has been read already.
func known(name, host, source, secret string) runner.Credential {
	return runner.Credential{
		Name: name, Hosts: []string{host}, Source: source, StandIn: runner.StandIn(secret),
		Secret: func(context.Context) (string, error) { return secret, nil },
	}
}

// hostOf returns the URL's host. On loopback, where a credential must name a port, it adds the scheme's.
func hostOf(address *url.URL) string {
	host := strings.ToLower(address.Host)
	if _, err := approvals.ParseCredentialHosts([]string{host}); err != nil && address.Port() == "" {
		return net.JoinHostPort(address.Hostname(), map[string]string{"http": "80", "https": "443"}[address.Scheme])
	}
	return host
}

func (u User) configHome() string { return cmp.Or(u.Getenv("XDG_CONFIG_HOME"), u.Home+"/.config") }

// read returns the text of a settings file, or "". The agent could make a file of its own name
// another host for a token, or put any of marex's variables in a token's place.
func (u User) read(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || u.Untrusted(path) {
		return ""
	}
	text, _ := io.ReadAll(transform.NewReader(io.LimitReader(file, maxFileBytes), unicode.BOMOverride(transform.Nop)))
	return string(text)
}

func unquote(text string) string {
	if text = strings.TrimSpace(text); len(text) >= 2 && text[0] == text[len(text)-1] && strings.ContainsRune(`"'`, rune(text[0])) {
		return text[1 : len(text)-1]
	}
	return text
}

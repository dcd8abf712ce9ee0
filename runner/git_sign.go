package runner

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"marex/approvals"
	"marex/runner/internal/gitwire"
)

// isGitCredential reports whether a name stands for the user's git login or for a signing key.
func isGitCredential(name string) bool {
	return name == gitCredential || name == signingCredential || strings.HasPrefix(name, signingCredential+":")
}

// keyName returns the credential that a key counts as. A repository or a call can name any of the user's keys,
// so one that the user's own config does not name needs a grant of its own.
func (g *gitCall) keyName(asked gitwire.Signature) string {
	user := g.config.user
	own := cmp.Or(g.config.forJail().Get("user.signingkey"), user.Get("user.name")+" <"+user.Get("user.email")+">")
	if strings.TrimPrefix(asked.Key, "key::") == strings.TrimPrefix(own, "key::") && asked.Format == cmp.Or(user.Get("gpg.format"), "openpgp") {
		return signingCredential
	}
	return fmt.Sprintf("%s:%.12x", signingCredential, sha256.Sum256([]byte(asked.Format+" "+asked.Key)))
}

// sign has the user's signer sign a commit or tag, asking if need be.
func (g *gitCall) sign(asked gitwire.Signature) (string, error) {
	name := g.keyName(asked)
	if err := g.lending.checkBounds(name); err != nil {
		return "", refuse(ByAdministrator, "Refused: %w.", err)
	}
	if !g.lending.isAllowed(name) {
		request := approvals.Request{
			Kind: approvals.KindSignature, Credential: name,
			Details: []string{"Key (" + asked.Format + "): " + asked.Key, "First " + asked.Kind + ": " + gitwire.Subject(asked.Object)},
			Grant:   &approvals.Grant{List: approvals.Credentials, Entries: []string{name}, Here: true},
			Opens:   []string{"signing commits and tags with this key, until this call ends"},
		}
		if name != signingCredential {
			request.Warnings = []string{"The repository or the command chose this key. Your own git config names another, or none."}
		}
		if err := g.askOnce(name, "To allow it, add --credential "+name, request); err != nil {
			return "", err
		}
	}
	if err := g.record(CredentialUse{Name: name, Host: asked.Format, Method: "sign-" + asked.Kind}); err != nil {
		return "", err
	}
	if asked.Key == defaultKey {
		asked.Key = ""
	}
	defer g.asker.timeout.pause()() // The signer may wait for a passphrase or a touch.
	signature, err := g.runner.options.Git.Sign(g.ctx, g.config.user, asked.Format, asked.Key, asked.Object)
	if err != nil {
		return "", fmt.Errorf("the %s was not made, since it could not be signed: %w", asked.Kind, err)
	}
	return signature, nil
}

package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"marex/approvals"
	"marex/jail"
	"marex/runner/internal/intercept"
	"marex/runner/internal/proxy"
)

// lending decides which credentials one call has stand-ins for, and which it may use.
type lending struct {
	*Execution
	intercept.Lender
	// offered have stand-ins in the call. passedOver are optional ones that nobody could have allowed.
	offered, passedOver []credential

	// answers has a func() error by name, so that all of a call's requests get one answer.
	answers sync.Map
}

// newLending offers a shell every credential, and any other body only those that its needs name.
func newLending(x *Execution) *lending {
	l := &lending{Execution: x}
	l.Allow, l.Note = l.allow, func(err error) { x.note("%v", err) }
	for _, c := range x.runner.credentials {
		switch {
		case !x.action.needs.shell && !slices.Contains(x.action.needs.credentials, c.Name):
		case c.Optional && slices.ContainsFunc(x.verdict.policy.Env, c.sets): // the user passes the real value in
		case c.Optional && !l.mayBeAllowed(c.Name):
			l.passedOver = append(l.passedOver, c)
		default:
			l.offered, l.Tokens = append(l.offered, c), append(l.Tokens, c.token)
		}
	}
	return l
}

func (c credential) sets(variable string) bool {
	return c.Env == variable || slices.ContainsFunc(c.Settings, func(s Setting) bool { return s.Variable == variable })
}

func (l *lending) checkBounds(name string) error {
	_, err := l.grants().Check(approvals.Credentials, name)
	return err
}

// isAllowed looks at the grants afresh, so that a long job follows the user's changes to them.
func (l *lending) isAllowed(name string) bool {
	return slices.Contains(l.action.needs.credentials, name) || l.grants().Covers(approvals.Request{Kind: approvals.KindCredential, Credential: name})
}

func (l *lending) mayBeAllowed(name string) bool {
	return l.checkBounds(name) == nil && (!l.action.commandLine && l.runner.options.Queue.Attended() || l.isAllowed(name))
}

// environment returns the variables that hold the stand-ins.
func (l *lending) environment(open *jail.Jail) (env []string, err error) {
	if l.git != nil {
		if env, err = l.git.environment(); err != nil {
			return nil, err
		}
	}
	additions := map[string]string{}
	for _, c := range l.offered {
		if standIn := l.standIn(c); standIn != "" && c.Env != "" {
			env = append(env, c.Env+"="+standIn)
		}
		for _, setting := range c.Settings {
			if setting.InFile {
				additions[setting.Variable] += setting.Value + "\n"
			} else {
				env = append(env, setting.Variable+"="+setting.Value)
			}
		}
	}
	for variable, lines := range additions {
		path, err := intercept.Extend(open, variable, lines)
		if err != nil {
			return nil, err
		}
		env = append(env, variable+"="+path)
	}
	return env, nil
}

// standIn makes a credential's stand-in the first time. It is empty if the secret's variable is not set.
func (l *lending) standIn(c credential) string {
	if standIn := c.token.StandIn(); standIn != "" {
		return standIn
	}
	// Only the secret tells its shape. A program, which may ask for a password, is not run for one that cannot be used.
	shape := strings.Repeat("x", 40)
	if c.Secret == nil || l.mayBeAllowed(c.Name) {
		defer l.asker.timeout.pause()()
		secret, err := c.token.Secret(l.ctx)
		if err != nil && (c.Secret != nil || l.isAllowed(c.Name)) {
			l.Note(err)
		}
		if err == nil {
			shape = secret
		} else if c.Secret == nil || l.ctx.Err() != nil {
			return ""
		}
	}
	c.token.SetStandIn(intercept.StandIn(shape))
	return c.token.StandIn()
}

// allow decides whether a request may carry a secret, asking if need be.
func (l *lending) allow(token *intercept.Token, target proxy.Target, request string) error {
	if !l.questions.TryRLock() {
		return errors.New("the call has ended")
	}
	defer l.questions.RUnlock()
	if err := l.checkBounds(token.Name); err != nil {
		return refuse(ByAdministrator, "Refused: %w.", err)
	} else if l.isAllowed(token.Name) {
		return nil
	}
	answer, _ := l.answers.LoadOrStore(token.Name, sync.OnceValue(func() error { return l.askFor(token.Name, target, request) }))
	return answer.(func() error)()
}

func (l *lending) askFor(name string, target proxy.Target, first string) error {
	request := approvals.Request{
		Kind: approvals.KindCredential, Credential: name, Host: target.String(),
		Grant: &approvals.Grant{List: approvals.Credentials, Entries: []string{name}, Here: true},
		Warnings: []string{
			"The first request is " + first + ".",
			"The command never sees the secret, but can do there all that the secret allows. Undo cannot take that back.",
		},
	}
	for _, c := range l.offered {
		opens := fmt.Sprintf("requests to %s with the secret from %s, until this call ends", strings.Join(c.Hosts, ", "), c.Source)
		if c.Name == name && !slices.Contains(request.Opens, opens) {
			request.Opens = append(request.Opens, opens)
		}
	}
	switch verdict := l.asker.ask(request); {
	case verdict.Allowed():
		return nil
	case l.action.commandLine:
		return refuse(ByNoInterface, "The credential %s was not sent to %s. To allow it, add --credential %[1]s", name, target)
	default:
		return refuse(deciderFor(verdict.Ending), "%s", l.asker.whyRefused(request, verdict))
	}
}

// explainFailure names the credentials that a failed command may have lacked: those for a host that it
// asked for, and those named after its program, since gh gives up before it asks for any.
func (l *lending) explainFailure(command string) {
	for _, c := range l.passedOver {
		program, _, _ := strings.Cut(c.Name, ":")
		asked := l.proxy != nil && slices.ContainsFunc(l.proxy.Contacts(), func(contact proxy.Contact) bool { return c.token.Covers(contact.Target) })
		if !asked && (c.Env == "" || !slices.Contains(strings.Fields(command), program)) {
			continue
		}
		if err := l.checkBounds(c.Name); err != nil {
			l.note("The command had no login for %s: %v.", c.Hosts[0], err)
		} else {
			l.note("The command had no login for %s. If it needs the one from %s, the user can add --credential %s", c.Hosts[0], c.Source, c.Name)
		}
	}
}

func (l *lending) uses() (uses []CredentialUse) {
	for _, use := range l.Uses() {
		uses = append(uses, CredentialUse(use))
	}
	return uses
}

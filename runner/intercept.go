package runner

import (
	"crypto/tls"
	"crypto/x509"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"marex/approvals"
	"marex/jail"
	"marex/runner/internal/intercept"
	"marex/runner/internal/proxy"
)

// authority is the run's certificate authority. It is made when a command first needs it.
type authority struct {
	mu     sync.Mutex
	own    *intercept.Authority
	trusts map[*jail.Jail]*intercept.Trust
}

// trustIn has a jail's programs accept the authority.
func (r *Runner) trustIn(open *jail.Jail) (trust *intercept.Trust, err error) {
	a := &r.authority
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.own == nil {
		a.trusts = map[*jail.Jail]*intercept.Trust{}
		if a.own, err = intercept.NewAuthority(); err != nil {
			return nil, err
		}
	}
	if a.trusts[open] == nil {
		a.trusts[open], err = intercept.NewTrust(a.own, open, func(path string) bool {
			return approvals.Within(path, r.workspace) || approvals.Within(path, filepath.Dir(open.Status().Home))
		})
	}
	return a.trusts[open], err
}

// interception is the reading of one call's requests.
type interception struct {
	proxy.Interception
	// trust is set before the call's command starts.
	trust atomic.Pointer[intercept.Trust]
}

// interceptors lists what reads the call's requests. Each sees a request before the later ones add a secret to it.
func (x *Execution) interceptors() (all []proxy.Interceptor) {
	if len(x.lending.Tokens) > 0 {
		all = append(all, &x.lending.Lender)
	}
	return all
}

func newInterception(x *Execution) *interception {
	i := &interception{}
	i.Interceptors = x.interceptors()
	i.Certificate = func(host string) (*tls.Certificate, error) { return i.trust.Load().Authority.Certificate(host) }
	i.Roots = func() *x509.CertPool { return i.trust.Load().Roots() }
	i.Rejected = func(target proxy.Target) {
		x.note("A program broke off TLS with %s, where marex adds credentials and so shows a certificate of its own. "+
			"If the program has its own list of authorities, give it the file in $SSL_CERT_FILE.", target)
	}
	return i
}

// start starts a command, with its stand-ins and the means to have them swapped.
func (x *Execution) start(command jail.Command) (*jail.Process, error) {
	env, err := x.lending.environment(x.jail)
	if err != nil {
		return nil, err
	}
	if x.proxy != nil && len(x.interception.Interceptors) > 0 {
		trust, err := x.runner.trustIn(x.jail)
		if err != nil {
			return nil, err
		}
		x.interception.trust.Store(trust)
		env = slices.Concat(trust.Env, env)
	}
	if x.proxy != nil {
		command.Connect = x.connect
	}
	command.Env = slices.Concat(command.Env, env)
	return x.jail.Start(command)
}

package runner

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"

	"marex/approvals"
	"marex/runner/internal/gitwire"
	"marex/runner/internal/intercept"
	"marex/runner/internal/proxy"
)

const (
	// maxResentBytes is the largest request that is sent again with a login. Ahead of a larger one, git sends an empty one.
	maxResentBytes = 1 << 20
	maxListings    = 16
)

// remotesAt returns the workspace's HTTP remotes at the target.
func (g *gitCall) remotesAt(target proxy.Target) []approvals.Remote {
	host, err := approvals.ParseHost(target.String())
	return slices.DeleteFunc(g.httpRemotes(), func(remote approvals.Remote) bool {
		server, _ := remote.Server() // it has been parsed
		return err != nil || !server.Covers(host)
	})
}

func (g *gitCall) httpRemotes() []approvals.Remote {
	return slices.DeleteFunc(slices.Concat(g.runner.git.own, g.config.remotes), func(remote approvals.Remote) bool {
		return remote.Scheme == "ssh" || !g.action.needs.shell
	})
}

func (g *gitCall) hasHTTPRemote() bool { return len(g.httpRemotes()) > 0 }

// Intercepts reports whether the target serves one of the workspace's remotes.
func (g *gitCall) Intercepts(target proxy.Target) bool { return len(g.remotesAt(target)) > 0 }

// opens reports whether the target serves a granted remote, whose host then needs no grant of its own.
// That does not hold for the address behind another name, whose requests would not be read.
func (g *gitCall) opens(target proxy.Target) bool {
	return g != nil && target.Name == "" && slices.ContainsFunc(g.remotesAt(target), g.isGranted)
}

// hasWholeHost reports whether a grant or a flag allows any request to the remote's host.
func (g *gitCall) hasWholeHost(remote approvals.Remote) bool {
	server, _ := remote.Server() // it has been parsed
	return g.egress.approves(server) || g.grants().Standing().Reaches(server)
}

// RoundTrip checks every push, whichever credential it carries, and gives git's requests the user's login.
func (g *gitCall) RoundTrip(target proxy.Target, request *http.Request, next http.RoundTripper) (*http.Response, error) {
	endpoint, err := gitwire.ParseEndpoint(request)
	switch { // The grant of a remote opens nothing else there: no other path, and no header that leads to one.
	case err != nil, !g.Intercepts(target):
	case endpoint == nil || !g.isGranted(endpoint.Remote):
		err = g.allowWholeHost(target)
	case !g.hasWholeHost(endpoint.Remote):
		gitwire.OnlyGitHeaders(request.Header)
	}
	if err != nil {
		return nil, proxy.Refusal(err)
	} else if endpoint == nil {
		return next.RoundTrip(request)
	}
	remote, answer := endpoint.Remote, &gitwire.Answer{}
	if endpoint.Pushes() {
		if request.Body == nil || request.Header["Content-Encoding"] != nil {
			return nil, proxy.Refusal(errors.New("a push must have a body that is not compressed"))
		}
		push, body, err := g.admitPush(remote, g.runner.dir, request.Body, g.listing(remote, nil), answer)
		if err != nil && push != nil {
			_, _ = io.Copy(io.Discard, request.Body) // git sends all of its pack before it reads the report
			return push.RejectionResponse(rejectionReason), nil
		} else if err != nil {
			return nil, proxy.Refusal(err)
		}
		request.Body, request.ContentLength, request.Trailer = readCloser{body, request.Body}, -1, nil
	} else if endpoint.Service == gitwire.ReceivePack {
		g.listing(remote, answer)
	}
	if endpoint.Service == gitwire.ReceivePack {
		request.Header.Del("Accept-Encoding") // so that the answer can be read
	}
	response, err := g.sendWithLogin(target, *endpoint, request, next)
	if err == nil && endpoint.Service == gitwire.ReceivePack {
		response.Body = readCloser{io.TeeReader(response.Body, answer), response.Body}
		if response.StatusCode >= http.StatusMultipleChoices && response.StatusCode < http.StatusInternalServerError {
			g.forget(answer)
		}
	}
	return response, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// listing returns a remote's last list of refs, which is newer unless that is nil.
func (g *gitCall) listing(remote approvals.Remote, newer *gitwire.Answer) *gitwire.Answer {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.listings) == maxListings {
		clear(g.listings)
	}
	if newer != nil {
		g.listings[remote.String()] = newer
	} else if g.listings[remote.String()] == nil {
		return &gitwire.Answer{}
	}
	return g.listings[remote.String()]
}

// gitLogin is the user's login at one remote.
type gitLogin struct {
	once   sync.Once
	header string
	mask   intercept.Mask
	err    error
}

// sendWithLogin does as git does: it asks for a login only once the server has turned a request away.
func (g *gitCall) sendWithLogin(target proxy.Target, endpoint gitwire.Endpoint, request *http.Request, next http.RoundTripper) (*http.Response, error) {
	remote := endpoint.Remote
	rewind, err := keepSmallBody(request)
	if err != nil {
		return nil, err
	} else if request.Header.Get("Authorization") != "" || !g.mayHaveLogin(remote) {
		return next.RoundTrip(request)
	}
	g.mu.Lock()
	_, known := g.logins[remote.String()]
	g.mu.Unlock()
	var turnedAway *http.Response
	if !known {
		if turnedAway, err = next.RoundTrip(request.Clone(request.Context())); err != nil || turnedAway.StatusCode != http.StatusUnauthorized || !rewind() {
			return turnedAway, err
		}
	}
	login, err := g.login(target, remote)
	if err == nil {
		err = g.record(CredentialUse{Name: gitCredential, Host: target.String(), Method: request.Method, Path: request.URL.EscapedPath()})
	}
	switch {
	case err != nil && known:
		return next.RoundTrip(request)
	case err != nil: // The command may have a login of its own to try.
		g.failures.add(err.Error())
		return turnedAway, nil
	case !known:
		turnedAway.Body.Close()
	}
	gitwire.OnlyGitHeaders(request.Header)
	request.Header.Set("Authorization", login.header)
	response, err := login.mask.RoundTrip(request, next)
	if err != nil {
		return nil, err
	}
	response.Header.Del("Set-Cookie") // a session would let the command act as the user all over the host
	if response.StatusCode == http.StatusUnauthorized {
		g.failures.add(fmt.Sprintf("%s turned away the user's login. They can renew it with their own git.", remote))
	}
	return response, nil
}

// mayHaveLogin spares a user with no login anywhere a question about one.
func (g *gitCall) mayHaveLogin(remote approvals.Remote) bool {
	_, err := os.Stat(g.runner.home + "/.netrc")
	return g.action.needs.shell && (g.config.storedLogin(remote) != "" || approvals.UserIsToken(g.userAt(remote), "") || err == nil || g.config.hasHelper())
}

// userAt returns the user in the URL of one of the workspace's own remotes. It picks one of several accounts, or is a token.
func (g *gitCall) userAt(remote approvals.Remote) (user string) {
	for _, own := range g.runner.git.own {
		if own.String() == remote.String() {
			user = own.User
		}
	}
	return user
}

// keepSmallBody returns a function that has the request's body start again, if it is small enough for that.
func keepSmallBody(request *http.Request) (rewind func() bool, err error) {
	if request.Body == nil || request.Body == http.NoBody {
		return func() bool { return true }, nil
	}
	start, err := io.ReadAll(io.LimitReader(request.Body, maxResentBytes+1))
	if len(start) > maxResentBytes {
		request.Body = readCloser{io.MultiReader(bytes.NewReader(start), request.Body), request.Body}
		return func() bool { return false }, err
	}
	rewind = func() bool {
		request.Body, request.ContentLength, request.TransferEncoding = io.NopCloser(bytes.NewReader(start)), int64(len(start)), nil
		return true
	}
	rewind()
	return rewind, err
}

func (g *gitCall) login(target proxy.Target, remote approvals.Remote) (*gitLogin, error) {
	// A command could listen on a port that is not reserved, and be sent the login.
	if remote.Scheme != "https" && (!target.IsLoopback() || !slices.Contains(g.runner.warm.config.ReservedPorts, target.Port)) {
		return nil, fmt.Errorf("the login for %s is never sent in the clear: use https://", remote)
	} else if err := g.allowRemote(remote); err != nil {
		return nil, err
	}
	g.mu.Lock()
	login := g.logins[remote.String()]
	if login == nil {
		login = &gitLogin{}
		g.logins[remote.String()] = login
	}
	g.mu.Unlock()
	login.once.Do(func() { login.err = g.fill(login, remote) })
	return login, login.err
}

func (g *gitCall) fill(login *gitLogin, remote approvals.Remote) error {
	if !g.questions.TryRLock() {
		return g.ctx.Err()
	}
	defer g.questions.RUnlock()
	defer g.asker.timeout.pause()()
	remote.User = g.userAt(remote)
	if login.header = g.config.storedLogin(remote); login.header == "" {
		name, password, err := g.runner.options.Git.Login(g.ctx, g.config.user, remote)
		if err != nil {
			if name, password = remote.User, ""; !approvals.UserIsToken(name, password) {
				return fmt.Errorf("get the login for %s: %w", remote, err)
			}
		}
		login.header = basicAuth(name, password)
	}
	encoded := login.header[strings.LastIndexByte(login.header, ' ')+1:]
	name, password, _ := (&http.Request{Header: http.Header{"Authorization": {login.header}}}).BasicAuth()
	if approvals.UserIsToken(name, password) {
		password = name
	}
	// Stars of the same length keep pkt-lines whole. A short password could turn up in a pack by chance.
	const minMaskedBytes = 8
	for _, secret := range []string{password, encoded} {
		if g.runner.AddKey(secret); len(secret) >= minMaskedBytes {
			login.mask.Add(secret, strings.Repeat("*", len(secret)))
		}
	}
	return nil
}

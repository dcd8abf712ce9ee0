package servers

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/oauthex"
	"golang.org/x/oauth2"

	"marex/internal/records/store"
)

const maxLoginBytes = 1 << 20

var errLogin = errors.New("it needs a login: choose it under /mcp in the terminal UI, or give its entry a credential")

// savedLogin is all that it takes to use and refresh a token.
type savedLogin struct {
	Client oauth2.Config `json:"client"`
	Token  *oauth2.Token `json:"token"`
}

// login is a remote server's OAuth state, and an [auth.OAuthHandler]. Every request for it takes client, and so the host rules.
type login struct {
	ctx    context.Context
	server *server
	client *http.Client
	// show gives the user the address at which to log in. It is nil unless they have asked for that.
	show func(address string)

	mu    sync.Mutex
	saved savedLogin
}

func newLogin(ctx context.Context, s *server, client *http.Client, show func(string)) *login {
	return &login{ctx: context.WithValue(ctx, oauth2.HTTPClient, client), server: s, client: client, show: show}
}

// loginFile goes by the URL, so that a token is never sent to a server that takes over the name.
func loginFile(address string) string {
	return fmt.Sprintf("login-%.16x.json", sha256.Sum256([]byte(address)))
}

// Forget removes the saved login for a server's URL, if there is one.
func Forget(records *store.Store, address string) error {
	dir, err := records.State(store.Existing)
	if err == nil {
		defer dir.Close()
		err = dir.Remove(loginFile(address))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// load reads the file again, since another marex may have used up the refresh token. mu is held.
func (l *login) load() {
	dir, err := l.server.pool.options.Store.State(store.Existing)
	if err != nil {
		return
	}
	defer dir.Close()
	var saved savedLogin
	// A file that is missing or damaged only means logging in again.
	if content, err := dir.ReadFile(loginFile(l.server.entry.URL), maxLoginBytes); err == nil && json.Unmarshal(content, &saved) == nil && saved.Token != nil {
		l.use(saved)
	}
}

func (l *login) use(saved savedLogin) {
	l.saved = saved
	for _, secret := range []string{saved.Token.AccessToken, saved.Token.RefreshToken, saved.Client.ClientSecret} {
		l.server.pool.options.Runner.AddKey(secret)
	}
}

// save is called with mu held.
func (l *login) save(saved savedLogin) error {
	l.use(saved)
	dir, err := l.server.pool.options.Store.State(store.Create)
	if err != nil {
		return fmt.Errorf("save the login: %w", err)
	}
	defer dir.Close()
	content, _ := json.Marshal(saved) //nolint:gosec // strings and a time, for a file that only the user can read
	return dir.Replace(loginFile(l.server.entry.URL), content)
}

// TokenSource returns nil until there is a login.
func (l *login) TokenSource(context.Context) (oauth2.TokenSource, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.saved.Token.Valid() {
		l.load()
	}
	if l.saved.Token != nil && !l.saved.Token.Valid() {
		if err := l.refresh(); err != nil {
			return nil, err
		}
	}
	if l.saved.Token == nil {
		return nil, nil //nolint:nilnil // the SDK then sends no token
	}
	return oauth2.StaticTokenSource(l.saved.Token), nil
}

// refresh gets a new token, or drops the old one if the server will give none. mu is held.
func (l *login) refresh() error {
	old := l.saved.Token
	if l.saved.Token = nil; old.RefreshToken == "" {
		return nil
	}
	token, err := l.saved.Client.TokenSource(l.ctx, &oauth2.Token{RefreshToken: old.RefreshToken}).Token()
	if _, refused := errors.AsType[*oauth2.RetrieveError](err); refused {
		return nil
	} else if err != nil {
		return err
	}
	return l.save(savedLogin{l.saved.Client, token})
}

// Authorize answers a 401 or 403, after which the SDK sends the request once more.
func (l *login) Authorize(ctx context.Context, request *http.Request, response *http.Response) error {
	defer response.Body.Close()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.saved.Token != nil && response.StatusCode == http.StatusUnauthorized {
		if err := l.refresh(); err != nil || l.saved.Token != nil {
			return err
		}
	}
	if l.show == nil && response.StatusCode == http.StatusUnauthorized {
		return errLogin
	} else if l.show == nil {
		return errors.New(response.Status)
	}
	defer func() { l.show = nil }() // the user has asked for one login
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	handler, err := auth.NewAuthorizationCodeHandler(&auth.AuthorizationCodeHandlerConfig{
		DynamicClientRegistrationConfig: &auth.DynamicClientRegistrationConfig{Metadata: &oauthex.ClientRegistrationMetadata{
			ClientName: "marex", RedirectURIs: []string{"http://" + listener.Addr().String() + "/callback"},
			GrantTypes: []string{"authorization_code", "refresh_token"}, ResponseTypes: []string{"code"}, TokenEndpointAuthMethod: "none",
		}},
		RequestRefreshToken: true, AcceptUnadvertisedIss: true, Client: l.client,
		AuthorizationCodeFetcher: func(ctx context.Context, args *auth.AuthorizationArgs) (*auth.AuthorizationResult, error) {
			return l.fetchCode(ctx, listener, args.URL)
		},
		NewTokenSource: func(_ context.Context, client *oauth2.Config, token *oauth2.Token) (oauth2.TokenSource, error) {
			return oauth2.StaticTokenSource(token), l.save(savedLogin{*client, token})
		},
	})
	if err != nil {
		return err
	}
	return handler.Authorize(ctx, request, response)
}

// fetchCode shows the address, and waits for the browser to come back. marex starts no browser: nothing runs unjailed.
func (l *login) fetchCode(ctx context.Context, listener net.Listener, address string) (*auth.AuthorizationResult, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" {
		return nil, errors.New("its login is not at a web address")
	}
	answers := make(chan url.Values, 1)
	callback := &http.Server{ReadHeaderTimeout: 10 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// Any page or local program can send a request here. It must not end the wait.
		if r.URL.Query().Get("state") != parsed.Query().Get("state") {
			http.NotFound(w, r)
			return
		}
		const page = "marex has the answer. You can close this page.\n"
		w.Header().Set("Content-Length", fmt.Sprint(len(page)))
		fmt.Fprint(w, page)
		_ = http.NewResponseController(w).Flush() // the login does not depend on it
		select {
		case answers <- r.URL.Query():
		default:
		}
	})}
	go func() { _ = callback.Serve(listener) }() // it ends at Close
	defer callback.Close()
	l.show(address)
	select {
	case answer := <-answers:
		if refusal := answer.Get("error"); refusal != "" {
			return nil, fmt.Errorf("the login was refused: %s %s", refusal, answer.Get("error_description"))
		}
		return &auth.AuthorizationResult{Code: answer.Get("code"), State: answer.Get("state"), Iss: answer.Get("iss")}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

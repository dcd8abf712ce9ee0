package intercept

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode"

	"marex/approvals"
	"marex/runner/internal/proxy"
)

// Token is a secret, the stand-in that commands get for it, and the hosts that it may go to.
// It lasts for a run, and is safe for concurrent use.
type Token struct {
	// Name is what grants, prompts and records call it.
	Name  string
	Hosts []approvals.Host
	// Fetch returns the secret.
	Fetch func(context.Context) (string, error)
	// Optional has a request go on without the secret when that is refused, as if the user had none.
	Optional bool
	// Authorization is a header with the stand-in in it, for requests whose path starts with Below and that have none.
	Authorization, Below string

	// fetching has one Fetch run at a time, since it may show a password dialog.
	fetching sync.Mutex

	mu      sync.Mutex
	standIn string
	// secrets has each value that Fetch has returned. The last is in use, unless it is stale.
	secrets []string
	stale   bool
}

// Covers reports whether the secret may go to the target.
func (t *Token) Covers(target proxy.Target) bool {
	host, err := approvals.ParseHost(target.String())
	return err == nil && approvals.Standing{Hosts: t.Hosts}.Reaches(host)
}

// StandIn returns the stand-in, or "" before [Token.SetStandIn].
func (t *Token) StandIn() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.standIn
}

// SetStandIn sets the stand-in, unless commands have been given one already.
func (t *Token) SetStandIn(standIn string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.standIn == "" {
		t.standIn = standIn
	}
}

// Secret returns the secret, which is fetched the first time and after a server has rejected it.
func (t *Token) Secret(ctx context.Context) (string, error) {
	t.fetching.Lock()
	defer t.fetching.Unlock()
	t.mu.Lock()
	known, stale := t.secrets, t.stale
	t.mu.Unlock()
	if len(known) > 0 && !stale {
		return known[len(known)-1], nil
	}
	secret, err := t.Fetch(ctx)
	switch secret = strings.TrimSpace(secret); {
	case err != nil:
		return "", fmt.Errorf("get the credential %s: %w", t.Name, err)
	case secret == "" || strings.ContainsFunc(secret, unicode.IsControl):
		return "", fmt.Errorf("get the credential %s: it must be one line of text that is not empty", t.Name)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.secrets, t.stale = append(slices.DeleteFunc(slices.Clone(known), func(old string) bool { return old == secret }), secret), false
	return secret, nil
}

func (t *Token) expire() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stale = true
}

func (t *Token) addTo(mask *Mask) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, secret := range t.secrets {
		mask.Add(secret, t.standIn)
	}
}

package approvals

import (
	"errors"
	"fmt"
	"testing"
)

func TestCredentialHosts(t *testing.T) {
	for entry, want := range map[string]string{
		"API.Example.com.": "[api.example.com:443 api.example.com:80]",
		"*.example.com":    "[*.example.com:443 *.example.com:80]",
		"example.com:8443": "[example.com:8443]",
		"localhost:8080":   "[localhost:8080]",
		"localhost":        "[]", "127.0.0.2": "[]", "::1": "[]", "https://example.com": "[]", "*": "[]",
	} {
		if hosts, err := ParseCredentialHosts([]string{entry}); fmt.Sprint(hosts) != want || (err != nil) != (want == "[]") {
			t.Errorf("%q gave %v, %v; want %s", entry, hosts, err, want)
		}
	}
}

func TestCredentialGrantsStayWithinTheBounds(t *testing.T) {
	store := NewMemoryStore(Saved{Here: Entries{Credentials: {"github", "npm:[::1]:4873", "npm:a.test", "cargo:own"}}})
	grants := NewGrants(store, Places{}, Bounds{Entries: Entries{Credentials: {"npm:*", "cargo:own", "other"}}})
	for name, want := range map[string]bool{"github": false, "npm:[::1]:4873": true, "npm:a.test": true, "cargo:own": true, "other": false} {
		if got := grants.Covers(Request{Kind: KindCredential, Credential: name}); got != want {
			t.Errorf("%s is covered: %v", name, got)
		}
	}
	if err := grants.Add(Grant{List: Credentials, Entries: []string{"github"}, Here: true}); !errors.Is(err, ErrBounds) {
		t.Errorf("a grant beyond the bounds gave %v", err)
	}
}

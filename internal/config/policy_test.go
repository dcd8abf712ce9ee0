package config

import (
	"slices"
	"strings"
	"testing"

	"marex/risk"
)

func (u *user) policy(content string) {
	u.Helper()
	var err error
	u.sources.Policy, err = parsePolicy([]byte(content))
	u.must(err)
}

func TestPolicyOnlyTightens(t *testing.T) {
	u := newUser(t)
	u.policy(`{"maxPermissionLevel": "ask", "hide": ["*.pem"], "allowedHosts": ["a.test"], "allowedPaths": []}`)
	u.config(`{"permissionLevel": "review", "hide": ["mine"]}`)
	c := u.load()
	if c.PermissionLevel != risk.Review || !slices.Equal(c.Hide, []string{"mine", "*.pem"}) || len(c.NetworkAllow) > 0 {
		t.Errorf("got %+v", c.Settings)
	}
	if paths := c.Sources.Policy.Paths; paths == nil || len(paths) > 0 {
		t.Errorf("an empty list became %#v", paths)
	}
	u.sources.Level = risk.Auto
	u.wantNotices("permissionLevel is ask, not auto")
}

func TestKeyDoesNotFollowToAPinnedEndpoint(t *testing.T) {
	u := newUser(t)
	u.policy(`{"baseUrl": "https://gateway.test/v1"}`)
	u.config(`{"permissionLevel": "ask", "baseUrl": "https://mine.test/v1", "apiKey": "mine"}`)
	u.wantKey("")
	u.wantNotices("is not sent", "baseUrl is https://gateway.test/v1")
	u.config(`{"permissionLevel": "ask", "apiKey": "mine"}`)
	u.wantKey("mine")
}

func TestMalformedPolicy(t *testing.T) {
	for _, member := range []string{
		`"maxPermisionLevel": "ask"`, `"maxPermissionLevel": "low"`, `"allowedHosts": null`, `"allowedHosts": ["a b"]`,
		`"allowedPaths": ["relative"]`, `"requireNamespaces": "yes"`, `"baseUrl": ""`, `"model": ""`, `"hide": ["["]`, `,`,
	} {
		if _, err := parsePolicy([]byte("{\n" + member + "}")); err == nil || !strings.Contains(err.Error(), "line 2") {
			t.Errorf("%s: got %v", member, err)
		}
	}
}

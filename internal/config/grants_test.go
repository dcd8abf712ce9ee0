package config

import (
	"slices"
	"strings"
	"testing"

	"marex/approvals"
)

func (u *user) wantHosts(store *GrantStore, hosts ...string) {
	u.Helper()
	if saved, err := store.Load(); err != nil || !slices.Equal(saved.NetworkAllow, hosts) {
		u.Errorf("got %q, %v; want %q", saved.NetworkAllow, err, hosts)
	}
}

func addHost(saved *approvals.Saved) { saved.NetworkAllow = append(saved.NetworkAllow, "new.test") }

func TestStoreFollowsTheFile(t *testing.T) {
	u := newUser(t)
	store := u.load().GrantStore(u.sources.Workspace)
	u.wantHosts(store)
	u.must(store.Update(addHost))
	u.wantHosts(store, "new.test")
	u.must(u.set(NetworkAllow, "old.test"))
	u.wantHosts(store, "old.test")
	u.config("{")
	if saved, err := store.Load(); err == nil || len(saved.NetworkAllow) > 0 {
		t.Errorf("a malformed file gave %v, %v", saved, err)
	}
}

func TestVariablesGrantsAreNeverSaved(t *testing.T) {
	u := newUser(t)
	u.config(`{"networkAllow": ["file.test"]}`)
	u.env["MAREX_NETWORK_ALLOW"], u.env["MAREX_API_KEY"] = "variable.test", "variable-key"
	store := u.load().GrantStore(u.sources.Workspace)
	u.must(store.Update(addHost))
	u.wantHosts(store, "variable.test", "new.test")
	if saved := u.saved(); strings.Contains(saved, "variable") || !strings.Contains(saved, "file.test") || !strings.Contains(saved, "new.test") {
		t.Errorf("saved %s", saved)
	}
}

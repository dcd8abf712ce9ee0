package config

import (
	"os"
	"slices"
	"strings"
	"testing"

	"marex/approvals"
)

func (u *user) standing(workspace string) approvals.Standing {
	c := u.load()
	return approvals.NewGrants(c.GrantStore(workspace), approvals.Places{Workspace: workspace}, c.Sources.Policy.Bounds).Standing()
}

func TestAWorkspacesGrantsStayThereAndItsDenialsReachBelow(t *testing.T) {
	u := newUser(t)
	shop := u.env["HOME"] + "/shop"
	u.config(`{"networkAllow": ["all.test"], "workspaces": {"~/shop/": {"networkAllow": ["localhost:6379"], "commandDeny": ["make"]}}}`)
	for workspace, want := range map[string][2]int{shop: {2, 1}, shop + "/web": {1, 1}, shop + "2": {1, 0}} {
		if got := u.standing(workspace); len(got.Hosts) != want[0] || len(got.Entries[approvals.CommandDeny]) != want[1] {
			t.Errorf("%s: got %v", workspace, got.Entries)
		}
	}
	u.must(u.load().GrantStore(shop).Update(func(saved *approvals.Saved) { saved.Here[approvals.Reveal] = []string{".env"} }))
	if got := u.standing(shop).Revealed; !slices.Equal(got, []string{shop + "/.env"}) || strings.Contains(u.saved(), shop) {
		t.Errorf("revealed %q, with %s", got, u.saved())
	}
	if u.load().GrantStore("/caf\xe9").Update(func(saved *approvals.Saved) { saved.Here[approvals.Reveal] = []string{".env"} }) == nil {
		t.Errorf("saved under another name: %s", u.saved())
	}
}

func TestAWorkspaceNamedThroughALinkKeepsOnlyItsDenials(t *testing.T) {
	u := newUser(t)
	link := u.env["HOME"] + "/link"
	u.must(os.Symlink(u.sources.Workspace, link))
	u.config(`{"permissionLevel": "ask", "reveal": [], "workspaces": {"` + link + `": {"networkAllow": ["a.test"], "commandDeny": ["make"]}}}`)
	if got := u.standing(u.sources.Workspace); len(got.Hosts) > 0 || len(got.Entries[approvals.CommandDeny]) != 1 {
		t.Errorf("got %v", got.Entries)
	}
	u.wantNotices("belongs to one workspace", "symbolic link; write "+u.sources.Workspace)
}

func TestThePolicyBoundsEachList(t *testing.T) {
	u := newUser(t)
	u.config(`{"commandAllow": ["npm test", "npm publish"], "workspaces": {"/shop": {"reveal": [".env", "web/.env", "keys/.env", "a.pem"], "commandAllow": ["make"]}}}`)
	u.policy(`{"allowedCommands": ["npm test"], "allowedReveal": [".env"], "hide": ["keys"], "commandDeny": ["terraform"], /* why */}`)
	got := u.standing("/shop")
	for key, want := range map[approvals.Key][]string{
		approvals.CommandAllow: {"npm test"}, approvals.Reveal: {".env", "web/.env"}, approvals.CommandDeny: {"terraform"},
	} {
		if !slices.Equal(got.Entries[key], want) {
			t.Errorf("%s: got %q", key, got.Entries[key])
		}
	}
	u.policy(`{"allowedCommands": [], "allowedReveal": []}`)
	if got = u.standing("/shop"); len(got.Entries) > 0 || len(got.Ignored) != 7 || len(u.sources.Policy.Describe()) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestEnclosing(t *testing.T) {
	u := newUser(t)
	u.must(u.load().RememberEnclosing("/repo", true))
	u.must(u.load().RememberEnclosing("/repo/vendor", false))
	for dir, want := range map[string]string{"/repo/apps/web": "/repo", "/repo/vendor/x": "/repo/vendor", "/repo2": ""} {
		if folder, use := Enclosing(u.sources.Getenv, dir); folder != want || use != (want == "/repo") {
			t.Errorf("%s: got %q, %v", dir, folder, use)
		}
	}
}

func TestSchemaAndManualHaveEachKeyOfAWorkspace(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	_, schema, _ := strings.Cut(Schema, `"workspaces"`)
	for key := range workspaceKeys(new(Workspace)) {
		if !strings.Contains(schema, `"`+key+`"`) || !strings.Contains(string(page), "`"+key+"`") {
			t.Errorf("%s is missing from the schema or the manual", key)
		}
	}
}

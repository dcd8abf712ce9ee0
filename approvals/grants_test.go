package approvals_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"marex/approvals"
	"marex/risk"
)

func outside(target string, write bool) approvals.Request {
	return approvals.Request{Kind: approvals.KindOutside, Tool: "Bash", Level: risk.Medium, Target: target, Write: write}
}

func add(t *testing.T, grants *approvals.Grants, grant approvals.Grant) {
	t.Helper()
	if err := grants.Add(grant); err != nil {
		t.Fatal(err)
	}
}

func wantSaved(t *testing.T, store approvals.Store, folders, readOnly []string) {
	t.Helper()
	got, _ := store.Load()
	if !slices.Equal(got.ExternalDirAllow, folders) || !slices.Equal(got.ExternalDirReadOnly, readOnly) || len(got.NetworkAllow) > 0 {
		t.Errorf("saved %q, want %q %q and no host for every workspace", got, folders, readOnly)
	}
}

func TestToolGrantCoversThatToolUpToThatLevel(t *testing.T) {
	grants, store := newGrants(approvals.Saved{})
	add(t, grants, *approvals.OfferTool("Bash", risk.High))
	add(t, grants, *approvals.OfferTool("Bash", risk.Medium))
	add(t, grants, *approvals.OfferTool("Edit", risk.Medium))
	for _, test := range []struct {
		kind  approvals.Kind
		tool  string
		level risk.Level
		want  bool
	}{
		{approvals.KindTool, "Bash", risk.Medium, true},
		{approvals.KindTool, "Bash", risk.High, true},
		{approvals.KindTool, "Bash", risk.Dangerous, false},
		{approvals.KindTool, "Edit", risk.High, false},
		{approvals.KindTool, "Write", risk.Medium, false},
		{approvals.KindTool, "Write", 0, false},
		{approvals.KindOutside, "Bash", risk.Medium, false},
		{approvals.KindHost, "Bash", risk.Medium, false},
		{approvals.KindProtected, "Bash", risk.Medium, false},
		{approvals.KindIrreversible, "Bash", risk.Medium, false},
	} {
		request := approvals.Request{Kind: test.kind, Tool: test.tool, Level: test.level, Target: "/srv/x", Host: "a.test:443"}
		if got := grants.Covers(request); got != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
	wantSaved(t, store, nil, nil)
	if approvals.OfferTool("Bash", risk.Dangerous) != nil || grants.Add(approvals.Grant{Tool: "Bash", Level: risk.Dangerous}) == nil {
		t.Error("dangerous can be remembered")
	}
}

func TestPatternIsReadOnlyUntilAWriteIsApproved(t *testing.T) {
	grants, store := newGrants(approvals.Saved{})
	pattern := []string{"/srv/data/*"}
	for range 2 {
		add(t, grants, *grants.OfferFolder(approvals.Folder{Path: "/srv/data"}))
	}
	wantSaved(t, store, pattern, pattern)
	if !grants.Covers(outside("/srv/data/a/b/c", false)) || grants.Covers(outside("/srv/data/a", true)) {
		t.Error("a read pattern must cover reads at any depth, and no write")
	}
	add(t, grants, *grants.OfferFolder(approvals.Folder{Path: "/srv/data", Write: true}))
	add(t, grants, *grants.OfferFolder(approvals.Folder{Path: "/srv/data"}))
	wantSaved(t, store, pattern, nil)
	for target, want := range map[string]bool{"/srv/data": true, "/srv/data/a": true, "/srv/data2/a": false, "/srv": false} {
		if got := grants.Covers(outside(target, true)); got != want {
			t.Errorf("%s: got %v", target, got)
		}
	}
	if grants.Covers(approvals.Request{Kind: approvals.KindProtected, Target: "/srv/data/.env"}) {
		t.Error("a pattern covers a protected file")
	}
}

func TestPatternsThatAreNeverStoredOrHonoured(t *testing.T) {
	for _, pattern := range []string{
		"/*", "//*", "/srv/../*", "/home/*", "/home/ada/*", "/home/ada/./*", "/home/ada/x/../*", "~/*", "~/../*",
		"/home/ada/.marex/*", "/home/ada/.marex/audit/*", "~/.config/marex-code/*", "~/.config/*",
		"*", "", "../*", "data/*", "/srv/data", "/srv/*.txt",
	} {
		grants, store := newGrants(approvals.Saved{ExternalDirAllow: []string{pattern}})
		if standing := grants.Standing(); len(standing.Folders) != 0 || len(standing.Ignored) != 1 {
			t.Errorf("%q: %+v", pattern, standing)
		}
		if grants.Add(approvals.Grant{Pattern: pattern}) == nil {
			t.Errorf("%q was stored", pattern)
		}
		wantSaved(t, store, []string{pattern}, nil)
	}
	grants, _ := newGrants(approvals.Saved{})
	for path, want := range map[string]bool{
		"/": false, "/home": false, "/home/ada": false, "/home/ada/.marex": false,
		"/home/adam": true, "/home/ada/notes": true, "/home/ada/.marex2": true, "/srv/my données": true,
	} {
		if got := grants.OfferFolder(approvals.Folder{Path: path}) != nil; got != want {
			t.Errorf("offered for %s: %v", path, got)
		}
	}
}

func TestHomeIsGuardedUnderItsRealName(t *testing.T) {
	home, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(home, link); err != nil {
		t.Fatal(err)
	}
	linked := approvals.Places{Home: link, Own: []string{link + "/.marex"}}
	grants := approvals.NewGrants(&approvals.MemoryStore{}, linked, approvals.Bounds{})
	for path, want := range map[string]bool{home: false, home + "/.marex/audit": false, home + "/notes": true} {
		if got := grants.OfferFolder(approvals.Folder{Path: path}) != nil; got != want {
			t.Errorf("offered for %s: %v", path, got)
		}
	}
}

func TestHandWrittenPatterns(t *testing.T) {
	grants, _ := newGrants(approvals.Saved{
		ExternalDirAllow:    []string{" ~/notes/* ", "/srv//data/*", "/srv/out/*"},
		ExternalDirReadOnly: []string{"/home/ada/notes/*", "/srv/data", "/srv/unlisted/*"},
	})
	want := []approvals.Folder{{Path: "/home/ada/notes"}, {Path: "/srv/data"}, {Path: "/srv/out", Write: true}}
	if got := grants.Standing().Folders; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestListAndRevoke(t *testing.T) {
	grants, store := newGrants(approvals.Saved{})
	all := []approvals.Grant{{Tool: "Edit", Level: risk.Medium}, {Pattern: "/a/*"}, {Pattern: "/b/*", Write: true}, {Host: "a.test"}}
	for _, grant := range all {
		add(t, grants, grant)
	}
	for i, grant := range all {
		if got, err := grants.List(); err != nil || !reflect.DeepEqual(got, all[i:]) {
			t.Fatalf("listed %v, %v; want %v", got, err, all[i:])
		}
		if err := grants.Revoke(grant); err != nil {
			t.Fatal(err)
		}
	}
	wantSaved(t, store, nil, nil)
}

func TestBoundsOnlyTighten(t *testing.T) {
	bounds := approvals.Bounds{MaxLevel: risk.Ask, Paths: []string{"/srv/*", "~/src"}, Hosts: []string{"*.corp.test", "git.test:443"}}
	saved := approvals.Saved{
		ExternalDirAllow: []string{"/srv/a/*", "/srv2/*", "/home/ada/src/*", "/opt/*"},
		NetworkAllow:     []string{"a.corp.test", "*.corp.test", "corp.test", "*.test", "git.test", "git.test:443"},
	}
	grants := approvals.NewGrants(approvals.NewMemoryStore(saved), places, bounds)
	standing := grants.Standing()
	if len(standing.Folders) != 2 || len(standing.Hosts) != 3 || len(standing.Ignored) != 5 {
		t.Errorf("standing: %+v", standing)
	}
	if grants.Covers(outside("/srv/b", false)) || grants.Covers(outside("/opt/x", false)) {
		t.Error("covered a path that was not granted, or is out of bounds")
	}
	for _, grant := range []approvals.Grant{{Pattern: "/opt/*"}, {Host: "other.test"}} {
		if err := grants.Add(grant); !errors.Is(err, approvals.ErrBounds) {
			t.Errorf("%v: %v", grant, err)
		}
	}
	if got := grants.OfferHost(host(t, "git.test:443")).Host; got != "git.test:443" {
		t.Errorf("offered %s", got)
	}
	if bounds.Cap(risk.Auto) != risk.Ask || bounds.Cap(risk.Review) != risk.Review || (approvals.Bounds{}).Cap(risk.Auto) != risk.Auto {
		t.Error("wrong cap")
	}
	none := approvals.NewGrants(approvals.NewMemoryStore(saved), places, approvals.Bounds{Paths: []string{}, Hosts: []string{}}).Standing()
	if len(none.Folders)+len(none.Hosts) != 0 {
		t.Errorf("empty bounds left %+v", none)
	}
	if err := bounds.Validate(); err != nil {
		t.Error(err)
	}
	for _, bad := range []approvals.Bounds{{MaxLevel: "all"}, {Paths: []string{"srv"}}, {Paths: []string{""}}, {Hosts: []string{"*"}}} {
		if bad.Validate() == nil {
			t.Errorf("%+v is valid", bad)
		}
	}
}

func TestWithinComparesWholeComponents(t *testing.T) {
	parts := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "ab", "b", "a b", "*"}), 0, 4)
	rapid.Check(t, func(t *rapid.T) {
		path, folder := parts.Draw(t, "path"), parts.Draw(t, "folder")
		want := len(folder) <= len(path) && slices.Equal(path[:len(folder)], folder)
		if got := approvals.Within("/"+strings.Join(path, "/"), "/"+strings.Join(folder, "/")); got != want {
			t.Fatalf("got %v", got)
		}
	})
}

func FuzzPattern(f *testing.F) {
	for _, seed := range []string{"/srv/*", "/*", "~/x/*", "/home/ada/../ada/*", " /a b/* ", "~/.marex/../*"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, pattern string) {
		folder, err := places.Folder(pattern)
		if err != nil {
			return
		}
		for _, shut := range append([]string{places.Home, places.Own[0] + "/key"}, places.Own...) {
			if approvals.Within(shut, folder) {
				t.Fatalf("%q opens %s", pattern, shut)
			}
		}
		if again, err := places.Folder(approvals.Folder{Path: folder}.Pattern()); again != folder {
			t.Fatalf("%q is stored as %q, which loads as %q, %v", pattern, folder, again, err)
		}
	})
}

func TestAPatternThroughALinkIsReported(t *testing.T) {
	target, _ := filepath.EvalSymlinks(t.TempDir())
	link := t.TempDir() + "/link"
	if err := os.Symlink(target, link); err != nil {
		t.Fatal(err)
	}
	saved := approvals.Saved{ExternalDirAllow: []string{link + "/*", target + "/*"}}
	standing := approvals.NewGrants(approvals.NewMemoryStore(saved), approvals.Places{}, approvals.Bounds{}).Standing()
	if len(standing.Folders) != 1 || len(standing.Ignored) != 1 || !strings.Contains(standing.Ignored[0].Error(), target+"/*") {
		t.Errorf("got %+v", standing)
	}
}

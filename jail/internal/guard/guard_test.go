package guard

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var layout = Layout{Workspace: "/h/w", Zones: []Zone{
	{"/u", KindSystem, false},
	{"/h/t", KindToolchain, false},
	{"/h/t/c", KindCredential, false},
	{"/h/s", KindSealed, false},
}}

func randomPath(random *rand.Rand) string {
	path := []string{"/h", "/h", "/u", "/hh"}[random.IntN(4)]
	for range random.IntN(4) {
		path += "/" + []string{"w", "ww", "t", "c", "s", "x", ".marex"}[random.IntN(7)]
	}
	return path
}

// beneath compares whole components, in another way than the code does.
func beneath(path string, dirs ...string) bool {
	parts := strings.Split(path, "/")
	return slices.ContainsFunc(dirs, func(dir string) bool {
		prefix := strings.Split(dir, "/")
		return len(prefix) <= len(parts) && slices.Equal(parts[:len(prefix)], prefix)
	})
}

func TestGrantsOpenWhatTheyNameAndNoMore(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		grants := Grants{WriteWorkspace: random.IntN(2) == 0}
		for range random.IntN(3) {
			grants.Read = append(grants.Read, randomPath(random))
			grants.Write = append(grants.Write, randomPath(random))
		}
		rules := layout.With(grants)
		for range 30 {
			path := randomPath(random)
			allows := func(write bool) bool { return rules.Check(rules.Zone(path), Access{Path: path, Write: write}) == nil }
			sealed := beneath(path, "/h/s") || beneath(path, "/h/w") && strings.Contains(path, ".marex")
			mayWrite := beneath(path, grants.Write...) || grants.WriteWorkspace && beneath(path, "/h/w")
			mayRead := mayWrite || beneath(path, grants.Read...) || beneath(path, "/h/w", "/u", "/h/t")
			if allows(true) && (sealed || !mayWrite) || allows(false) && (sealed || !mayRead) {
				t.Fatalf("%+v opens %s", grants, path)
			}
			narrowed := sealed || beneath(path, "/h/t/c")
			if !narrowed && (mayRead && !allows(false) || mayWrite && !beneath(path, "/h/w") && !allows(true)) {
				t.Fatalf("%+v leaves %s shut", grants, path)
			}
		}
	}
}

func TestHideGlobs(t *testing.T) {
	for _, c := range []struct{ glob, hidden, shown string }{
		{"*.pem", "a.pem x/y/a.pem a.pem/x", "a.pem2 pem"},
		{"secrets", "secrets secrets/a x/secrets/a", "secrets2"},
		{"secrets/", "secrets/a x/secrets/a", "my-secrets"},
		{"/top", "top top/a", "x/top"},
		{"./a/b", "a/b a/b/c", "a x/a/b"},
		{"a/**", "a a/b/c", "x/a/b"},
		{"**/k/*.{key,crt}", "k/a.key x/k/a.crt", "k/a.txt"},
	} {
		globs, err := Globs([]string{c.glob})
		l := Layout{Hide: globs}
		if err != nil || slices.ContainsFunc(strings.Fields(c.shown), l.matchesHide) ||
			slices.ContainsFunc(strings.Fields(c.hidden), func(rel string) bool { return !l.matchesHide(rel) }) {
			t.Errorf("%s became %v (%v)", c.glob, globs, err)
		}
	}
	for _, glob := range []string{"", " ", "/", "[a", "a\nb"} {
		if _, err := Globs([]string{glob}); err == nil {
			t.Errorf("%q was accepted", glob)
		}
	}
}

func TestFollowLetsNoLinkBendAPointer(t *testing.T) {
	for content, want := range map[string]string{
		"../..\n": "/a", "../x\r\n": "/a/b/x", "/r/.git": "/r/.git", "x/../y": "", "/r/../x": "", "": "", "a\nb": "",
	} {
		if got := follow("/a/b/c", content); got != want {
			t.Errorf("follow(%q) = %q, want %q", content, got, want)
		}
	}
}

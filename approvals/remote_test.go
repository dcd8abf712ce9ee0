package approvals_test

import (
	"strings"
	"testing"

	"marex/approvals"
)

var remoteSpellings = map[string]string{
	"https://Example.com:443/team/app.git/":  "https://example.com/team/app.git",
	" https://me:secret@example.com/app\r\n": "https://example.com/app",
	"http://127.0.0.1:8080/My%20App/_git/x":  "http://127.0.0.1:8080/My%20App/_git/x",
	"https://example.com/team/.github":       "https://example.com/team/.github",
	"git@example.com:team/app.git":           "git@example.com:team/app.git",
	"work:/srv/äpp.git":                      "ssh://work/srv/äpp.git",
	"git+ssh://git@example.com:2222/~me/app": "ssh://git@example.com:2222/~me/app",
	"ssh://git@example.com/~me/app":          "git@example.com:~me/app",
	"git@[::1]:app":                          "git@[::1]:app",

	"": "", "../app": "", "/srv/app": "", "file:///srv/app": "", "git://example.com/app": "", "ext::sh -c x": "",
	"ssh://-oProxyCommand=x/app": "", "-l@host:app": "", "host:--upload-pack=x": "", "host:a'; id; '": "", "a`id`@host:app": "",
	"https://example.com/a/../b": "", "https://example.com/a/%2e%2e/b": "", "https://example.com/a%2Fb": "", "https://example.com//a": "",
	"https://example.com/a;b": "", "https://example.com/a?b": "", "https://example.com/a%0Ahost=x": "", "https://*.example.com/a": "",
}

func TestParseRemote(t *testing.T) {
	for text, want := range remoteSpellings {
		if got, err := approvals.ParseRemote(text); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%q gave %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParseRemote(f *testing.F) {
	for text := range remoteSpellings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		remote, err := approvals.ParseRemote(text)
		if err != nil {
			return
		}
		if again, err := approvals.ParseRemote(remote.String()); err != nil || again.String() != remote.String() {
			t.Errorf("%q is stored as %q, which reads as %q, %v", text, remote, again, err)
		}
		if strings.ContainsAny(remote.User+remote.Host, " \t\n\x00'\"`$;&|<>(){}\\") || strings.ContainsAny(remote.Path, "'\n\x00") {
			t.Errorf("%q gives %#v, which a shell could misread", text, remote)
		}
	})
}

func TestBranchPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, branch string
		want            bool
	}{
		{"fix/*", "fix/a/b", true},
		{"refs/heads/fix/*", "fix/a", true},
		{"fix/*", "prefix/a", false},
		{"fix/*", "fix", false},
		{"main", "main2", false},
		{"a*a", "a", false},
		{"*-wip*", "me-wip", true},
	} {
		if pattern, err := approvals.ParseBranches(c.pattern); err != nil || approvals.Matches(c.branch, pattern) != c.want {
			t.Errorf("%+v: %v", c, err)
		}
	}
	for _, text := range []string{"", "refs/tags/*", "fix/?", "fix/\u00a0*", "“fix/*”"} {
		if _, err := approvals.ParseBranches(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

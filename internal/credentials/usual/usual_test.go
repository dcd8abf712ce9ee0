package usual

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"marex/internal/testkit/must"
)

// find returns a line for each credential of a user with the files and, where a name has no slash, variables.
// Stand-ins are written as "?".
func find(t *testing.T, given map[string]string) (lines []string) {
	home := t.TempDir()
	for name, content := range given {
		if strings.HasPrefix(name, "/") {
			must.Do(os.MkdirAll(filepath.Dir(home+name), 0o700))
			must.Do(os.WriteFile(home+name, []byte(content), 0o600))
		}
	}
	found := Find(User{
		Home: home, Getenv: func(name string) string { return strings.ReplaceAll(given[name], "~", home) },
		Untrusted: func(path string) bool { return !strings.HasPrefix(path, home) || strings.Contains(path, "/work/") },
		Secret: func(_ context.Context, _ string, command []string) (string, error) {
			return strings.Join(command, " "), nil
		},
	})
	for _, c := range found {
		line := fmt.Sprint(c.Name, " ", c.Hosts, " ", must.Get(c.Secret(t.Context())), " | ", c.Env)
		for _, setting := range c.Settings {
			line += " " + setting.Variable + ": " + setting.Value
		}
		for _, other := range found {
			line = strings.NewReplacer(other.StandIn, "?", login{"me", other.StandIn}.encode(), "base64(me:?)").Replace(line)
		}
		lines = append(lines, line)
	}
	return lines
}

func TestFind(t *testing.T) {
	const npmrc = " |  npm_config_globalconfig: "
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	for name, test := range map[string]struct {
		given map[string]string
		want  []string
	}{
		"nothing": {map[string]string{"/.npmrc": "registry=https://a.test/\n", "PIP_INDEX_URL": "https://me@a.test/simple"}, nil},
		"gh": {
			map[string]string{"/.config/gh/hosts.yml": "github.com:\r\n    users:\r\n        me:\r\n# old.test:\r\n\"Git.Corp.test\":\r\n    user: me\r\n"},
			[]string{
				"gh [api.github.com uploads.github.com] gh auth token --hostname github.com | GH_TOKEN",
				"gh:git.corp.test [git.corp.test] gh auth token --hostname git.corp.test | GH_ENTERPRISE_TOKEN",
			},
		},
		"gh's variables": {
			map[string]string{"GITHUB_TOKEN": "one", "GH_ENTERPRISE_TOKEN": "two", "GH_HOST": "corp.test"},
			[]string{"gh [api.github.com uploads.github.com] one | GH_TOKEN GH_HOST: corp.test", "gh:corp.test [corp.test] two | GH_ENTERPRISE_TOKEN GH_HOST: corp.test"},
		},
		"npm": {
			map[string]string{"NPM_TOKEN": "from-variable", "/.npmrc": "\ufeff//a.test/:_authToken = \"one#1\"\r\n; //old.test/:_authToken=old\r\n" +
				"//b.test:8443/api/:_authToken=${NPM_TOKEN}\n//c.test/:_auth=" + encode("me:three") + " ; a note\n" +
				"//d.test/:username=me\n//d.test/:_password=" + encode("four") + "\n//e.test/:_authToken=${UNSET}\n//*.test/:_authToken=wide\n_authToken=unbound\n"},
			[]string{
				"npm:a.test [a.test] one#1" + npmrc + "//a.test/:_authToken=?",
				"npm:b.test:8443 [b.test:8443] from-variable | NPM_TOKEN npm_config_globalconfig: //b.test:8443/api/:_authToken=${NPM_TOKEN}",
				"npm:c.test [c.test] three" + npmrc + "//c.test/:_auth=base64(me:?)",
				"npm:d.test [d.test] four" + npmrc + "//d.test/:_auth=base64(me:?)",
			},
		},
		"a file that the agent can write": {map[string]string{"NPM_CONFIG_USERCONFIG": "~/work/npmrc", "/work/npmrc": "//a.test/:_authToken=one"}, nil},
		"pip": {
			map[string]string{
				"/.netrc": "machine other.test login no password no\nmachine c.test\n login me\n password three\ndefault login any password any",
				"/.config/pip/pip.conf": "[global]\nindex-url: https://me:p%40ss@a.test/simple?key=k\nextra_index_url =\n  https://0123456789abcdef@b.test/\n" +
					"  https://c.test/ https://open.test/\n[search]\nindex-url = https://no:no@no.test/\n",
			},
			[]string{
				"pip:a.test [a.test] p@ss |  PIP_INDEX_URL: https://me:?@a.test/simple",
				"pip:b.test [b.test] 0123456789abcdef |  PIP_EXTRA_INDEX_URL: https://?:@b.test/ https://me:?@c.test/ https://open.test/",
				"pip:c.test [c.test] three |  PIP_EXTRA_INDEX_URL: https://?:@b.test/ https://me:?@c.test/ https://open.test/",
			},
		},
		"cargo": {
			map[string]string{
				"/.cargo/config.toml":      "[registries]\nour-own = { index = \"sparse+https://a.test/index/\" }\ngit = { index = \"https://b.test/index.git\" }\n",
				"/.cargo/credentials.toml": "[registry]\ntoken = \"one\"\n[registries.our-own]\ntoken = 'Bearer two'\n[registries.git]\ntoken = \"three\"\n",
			},
			[]string{
				"cargo:crates-io [crates.io] one |  CARGO_REGISTRY_CREDENTIAL_PROVIDER: cargo:token CARGO_REGISTRY_TOKEN: ?",
				"cargo:our-own [a.test] two |  CARGO_REGISTRIES_OUR_OWN_CREDENTIAL_PROVIDER: cargo:token " +
					"CARGO_REGISTRIES_OUR_OWN_INDEX: sparse+https://a.test/index/ CARGO_REGISTRIES_OUR_OWN_TOKEN: Bearer ?",
			},
		},
	} {
		if got := find(t, test.given); !slices.Equal(got, test.want) {
			t.Errorf("%s:\n%s\nwant:\n%s", name, strings.Join(got, "\n"), strings.Join(test.want, "\n"))
		}
	}
}

// Whatever surrounds a token in a settings file, the jail's settings never hold it.
func FuzzFind(f *testing.F) {
	const secret = "the-canary-0123456789"
	f.Add("//a.test/:_authToken=", "\n")
	f.Add("[global]\nindex-url = https://me:", "@a.test/simple\n")
	f.Add("[registry]\ntoken = \"", "\"\n")
	f.Add("a.test:\n  oauth_token: ", "\n")
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + secret + after
		for _, line := range find(t, map[string]string{
			"/.npmrc": text, "/.netrc": text, "/.pip/pip.conf": text, "/.cargo/credentials.toml": text, "/.config/gh/hosts.yml": text,
		}) {
			if own, settings, _ := strings.Cut(line, " | "); strings.HasSuffix(own, "] "+secret) && strings.Contains(settings, secret) {
				t.Error(line)
			}
		}
	})
}

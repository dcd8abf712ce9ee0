package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestCredentials(t *testing.T) {
	for entries, want := range map[string]string{
		`"github": {"hosts": [" api.github.com"], "env": "GH_TOKEN", "command": ["gh", "auth", "token"],}`: "{[api.github.com] GH_TOKEN [gh auth token]}",
		`"a": {"hosts": ["a.test"], "env": "A"}, "b": {"hosts": ["a.test"], "env": "B"}`:                   "map[a:{[a.test] A []} b:{[a.test] B []}]",
		`"a": {"hosts": ["a.test"], "env": "A"}, "b": {"hosts": ["b.test"], "env": "A"}`:                   "a variable of its own",
		`"a": {"env": "A"}`:                                       "names no host",
		`"a": {"hosts": ["a.test"]}`:                              "needs env",
		`"a": {"hosts": ["localhost"], "env": "A"}`:               "needs a port",
		`"a": {"hosts": ["https://a.test"], "env": "A"}`:          "leave out the scheme",
		`"a": {"hosts": ["a.test"], "env": "A", "token": "shh"}`:  `"token" is not one of`,
		`"a": {"hosts": ["a.test"], "env": "A", "command": "gh"}`: "a program and its arguments",
		`"two words": {"hosts": ["a.test"], "env": "A"}`:          "one word",
	} {
		saved, err := File("f").parse([]byte(`{"credentials": {` + entries + `}}`))
		if got := fmt.Sprint(saved.settings.Credentials, err); !strings.Contains(got, want) || strings.Contains(got, "shh") {
			t.Errorf("%s gave %s, want %s", entries, got, want)
		}
	}
}

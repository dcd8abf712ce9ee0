package secrets_test

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"marex/runner/internal/secrets"
)

func TestInFile(t *testing.T) {
	for text, want := range map[string][]string{
		"\ufeffA=one\r\nexport B = 'two 2' # why\rC=three # why\n": {"one", "three", "two 2"},

		`A="a\"b"`:                        {`a"b`, `a\`, `a\"b`},
		`A="x\ny"`:                        {"x", `x\ny`, "y"},
		"A=\"first\nsecond\"":             {"first", "second"},
		"# OLD=gone\n# Note: words\nE=\n": {"gone"},
		"U=postgres://me:p%40ss@db/x":     {"p%40ss", "p@ss", "postgres://me:p%40ss@db/x"},
		"//r.test/:_authToken=abc==":      {"abc=="},
		"db:\n  password: a=b\n":          {"a=b"},
		"[default]\nkey = v\n":            {"v"},
		`{"a": {"name": "x\ny"}, "n": 1}`: {"1", "x", `x\ny`, "y"},

		"-----BEGIN KEY-----\nMIIabc\nxY==\n-----END KEY-----":     {"MIIabc", "xY=="},
		"NODE_ENV=development\nH=localhost\nU=http://localhost:80": nil,
	} {
		if got := slices.Compact(slices.Sorted(slices.Values(secrets.InFile(text)))); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestAValueIsFoundHoweverItIsWritten(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[A-Za-z0-9é][A-Za-z0-9+/=:@#._-]{12,20}`).Draw(t, "value")
		form := rapid.SampledFrom([]string{"A=%", "export A_b=%  # note", `a.b = "%"`, "A='%' # it's", "  a: %", "#A=%", `{"a": "%"}`}).Draw(t, "form")
		if got := secrets.InFile(strings.Replace(form, "%", value, 1) + "\r\n"); !slices.Contains(got, value) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestInVariable(t *testing.T) {
	for want, variables := range map[bool][]string{
		true:  {"GH_TOKEN=v", "PGPASSWORD=v", "db_pass=v", "AWS_SECRET_ACCESS_KEY=/v", "MYSQL_PWD=v", "DATABASE_URL=pg://a:b@c", "X=ghp_v"},
		false: {"GIT_AUTHOR_NAME=v", "SSH_AUTH_SOCK=/v", "KEY_FILE=/v", "PATH=/v", "PWD=/v", "KEYBOARD=v", "DATABASE_URL=pg://c/d", "TOKENIZERS_PARALLELISM=v", "1=v"},
	} {
		for _, variable := range variables {
			name, value, _ := strings.Cut(variable, "=")
			if got := secrets.InVariable(name, value); slices.Contains(got, value) != want {
				t.Errorf("%s: got %q", variable, got)
			}
		}
	}
}

func FuzzInFile(f *testing.F) {
	for _, seed := range []string{"A=b", `A="b\"`, `{"a": ["b", 1]}`, `""`, "a: u://p@h"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if slices.Contains(secrets.InFile(text), "") {
			t.Error("an empty value would match everywhere")
		}
	})
}

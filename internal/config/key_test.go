package config

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func (u *user) wantKey(secret string) {
	u.Helper()
	if key, err := u.load().Key(); err != nil || key.Secret != secret {
		u.Errorf("got %+v, %v; want %q", key, err, secret)
	}
}

func TestOrderOfKeys(t *testing.T) {
	u := newUser(t)
	u.env["MAREX_BASE_URL"], u.env["MAREX_API_KEY_ENV"] = "https://api.openai.com/v1", "WORK_API_KEY"
	u.env["MAREX_API_KEY"], u.env["WORK_API_KEY"], u.env["OPENAI_API_KEY"] = "own\r\n", "named", " vendor"
	u.config(`{"permissionLevel": "ask", "apiKey": "file"}`)
	u.write(u.dotenvPath(), "OPENAI_API_KEY=dotenv\n")
	if got := u.load().Secrets(); !slices.Equal(got, []string{"dotenv", "file", "named", "own", "vendor"}) {
		t.Errorf("to redact: %q", got)
	}
	u.wantKey("own")
	delete(u.env, "MAREX_API_KEY")
	u.wantKey("file")
	u.config(`{"permissionLevel": "ask"}`)
	u.wantKey("named")
	delete(u.env, "WORK_API_KEY")
	u.wantKey("vendor")
	u.wantNotices()
	delete(u.env, "OPENAI_API_KEY")
	u.wantKey("dotenv")
	u.wantNotices("using the key OPENAI_API_KEY in " + u.dotenvPath())
}

func TestCodeInDotenvIsNotTakenForAKey(t *testing.T) {
	u := newUser(t)
	u.write(u.dotenvPath(), "GROQ_API_KEY=run(input())\nXAI_API_KEY=xai-a$b/c=\nMAREX_API_KEY=odd;but-sent\n")
	if got := u.load().Secrets(); !slices.Equal(got, []string{"odd;but-sent", "xai-a$b/c="}) {
		t.Errorf("to redact: %q", got)
	}
}

func TestVendorsKeyGoesToItsHostAlone(t *testing.T) {
	for url, want := range map[string]string{
		"https://api.openai.com/v1":              "openai",
		"https://API.OpenAI.com:443/v1":          "openai",
		"https://api.anthropic.com/v1":           "anthropic",
		"http://api.openai.com/v1":               "",
		"https://api.openai.com:8443/v1":         "",
		"https://api.openai.com.example.test/v1": "",
		"https://example.test/api.openai.com":    "",
		"http://127.0.0.1:11434/v1":              "",
	} {
		t.Run(url, func(t *testing.T) {
			u := newUser(t)
			u.env["MAREX_BASE_URL"], u.env["OPENAI_API_KEY"] = url, "openai"
			u.write(u.dotenvPath(), "ANTHROPIC_API_KEY=anthropic\n")
			u.wantKey(want)
			if got := u.load().Provider; (got == "anthropic") != (want == "anthropic") {
				t.Errorf("provider %q", got)
			}
			u.env["MAREX_API_KEY_ENV"] = "OPENAI_API_KEY"
			u.wantKey("openai")
		})
	}
}

func TestDotenvAsPeopleWriteIt(t *testing.T) {
	for _, line := range []string{
		`MAREX_API_KEY=sk-$a=b`, `MAREX_API_KEY="sk-$a=b"`, `MAREX_API_KEY='sk-$a=b' # mine`,
		"  export\tMAREX_API_KEY = sk-$a=b  ", "MAREX_API_KEY=old\nMAREX_API_KEY=sk-$a=b\n# MAREX_API_KEY=off",
	} {
		for name, content := range asSaved(line + "\nnot an assignment\nPEM=\"-----\nключ\n-----\"\n") {
			t.Run(name, func(t *testing.T) {
				u := newUser(t)
				u.write(u.dotenvPath(), content)
				u.wantKey("sk-$a=b")
			})
		}
	}
}

func TestDotenvSuppliesNothingButKeys(t *testing.T) {
	u := newUser(t)
	u.env["MAREX_API_KEY_ENV"] = "TOKEN"
	u.write(u.dotenvPath(), "MAREX_BASE_URL=http://other.test\nMAREX_PERMISSION_LEVEL=auto\nTOKEN=t\nSTRIPE_API_KEY=s\nOPENAI_API_KEY=\n")
	u.wantKey("")
	if c := u.load(); c.BaseURL != "" || c.PermissionLevel != "ask" || len(c.SecretFiles()) > 0 {
		t.Errorf("got %+v, hiding %q", c.Settings, c.SecretFiles())
	}
}

func TestDotenvWithAKeyIsHiddenAndChecked(t *testing.T) {
	u := newUser(t)
	u.write(u.dotenvPath(), "GROQ_API_KEY=for-another-endpoint\n")
	u.must(os.Chmod(u.dotenvPath(), 0o640))
	u.wantNotices("chmod 600 " + u.dotenvPath())
	if got := u.load().SecretFiles(); !slices.Equal(got, []string{u.dotenvPath()}) {
		t.Errorf("hidden: %q", got)
	}
}

func TestUnusableKeyIsExplainedWithoutBeingShown(t *testing.T) {
	for content, want := range map[string]string{
		"\nMAREX_API_KEY=\"SECRET\n": "line 2",
		"MAREX_API_KEY=“SECRET”\n":   "curly quote",
	} {
		u := newUser(t)
		u.write(u.dotenvPath(), content)
		if _, err := u.load().Key(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v", content, err)
		}
	}
}

func TestDotenvPastTheLimit(t *testing.T) {
	u := newUser(t)
	u.env["MAREX_BASE_URL"] = "http://localhost/v1"
	const line = "MAREX_API_KEY=k\n"
	u.write(u.dotenvPath(), line+strings.Repeat("#", maxFileBytes-len(line)))
	u.wantKey("k")
	u.write(u.dotenvPath(), line+strings.Repeat("#", maxFileBytes-len(line)+1))
	u.wantKey("")
	u.wantNotices("1 MiB")
}

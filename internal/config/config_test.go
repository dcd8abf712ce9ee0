package config

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf16"

	"pgregory.net/rapid"

	"marex/risk"
)

// user is a home, a workspace and an environment.
type user struct {
	*testing.T
	env     map[string]string
	sources Sources
	file    File
}

func newUser(t *testing.T) *user {
	u := &user{T: t, env: map[string]string{"HOME": realPath(t.TempDir())}}
	u.sources = Sources{Getenv: func(name string) string { return u.env[name] }, Workspace: realPath(t.TempDir())}
	u.file = File(u.env["HOME"] + "/.config/marex-code/config.json")
	return u
}

func (u *user) must(err error) {
	u.Helper()
	if err != nil {
		u.Fatal(err)
	}
}

func (u *user) write(path, content string) {
	u.Helper()
	u.must(os.MkdirAll(filepath.Dir(path), 0o700))
	u.must(os.WriteFile(path, []byte(content), 0o600))
}

func (u *user) config(content string) { u.write(string(u.file), content) }
func (u *user) dotenvPath() string    { return u.sources.Workspace + "/.env" }

func (u *user) saved() string {
	u.Helper()
	content, err := os.ReadFile(string(u.file))
	u.must(err)
	return string(content)
}

func (u *user) load() *Config {
	u.Helper()
	c, err := Load(u.sources)
	u.must(err)
	return c
}

func (u *user) set(name, value string) error {
	return u.file.Update(func(d *Draft) error { return d.Set(name, value) })
}

func (u *user) wantNotices(parts ...string) {
	u.Helper()
	notices := u.load().Notices()
	if !slices.EqualFunc(notices, parts, strings.Contains) {
		u.Errorf("got notices %q, want ones with %q", notices, parts)
	}
}

// asSaved returns a text as various editors would save it.
func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	wide := func(order binary.AppendByteOrder) string {
		var out []byte
		for _, unit := range utf16.Encode([]rune("\ufeff" + crlf)) {
			out = order.AppendUint16(out, unit)
		}
		return string(out)
	}
	return map[string]string{
		"clean": text, "bom": "\ufeff" + text, "crlf": crlf, "cr": strings.ReplaceAll(text, "\n", "\r"), "no final newline": strings.TrimSpace(text),
		"utf-16le": wide(binary.LittleEndian), "utf-16be": wide(binary.BigEndian),
	}
}

func TestNewConfigurationStartsInAsk(t *testing.T) {
	u := newUser(t)
	if level := u.load().PermissionLevel; level != risk.Ask {
		t.Errorf("got %s", level)
	}
	u.wantNotices()
	if entries, _ := os.ReadDir(u.env["HOME"]); len(entries) > 0 {
		t.Errorf("loading made %v", entries)
	}
	u.must(u.set(Model, "m"))
	if got, want := u.saved(), "{\n  \"permissionLevel\": \"ask\",\n  \"model\": \"m\"\n}\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFileWithoutALevelLoadsAsAutoUntilSaved(t *testing.T) {
	u := newUser(t)
	u.config(`{}`)
	u.wantNotices("has no permissionLevel, so the level is auto")
	u.must(u.set(Model, "m"))
	u.wantNotices()
	if level := u.load().PermissionLevel; level != risk.Auto {
		t.Errorf("got %s", level)
	}
	u.must(u.file.Update(func(d *Draft) error { d.Unset(PermissionLevel); return nil }))
	if level := u.load().PermissionLevel; level != risk.Ask {
		t.Errorf("after unset: got %s", level)
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	want := Settings{PermissionLevel: risk.Review, Model: "模型", Hide: []string{"clés/**"}}
	for name, content := range asSaved("{ // mine\n\"permissionLevel\": \" Review\",\n/* 注 */ \"model\": \"模型 \",\n\"hide\": [\"clés/**\",],\n} // end\n") {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.config(content)
			if got := u.load().Settings; !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestMalformedFileNamesItsLineAndIsNeverOverwritten(t *testing.T) {
	for _, c := range []struct {
		content string
		line    int
		problem string
	}{
		{"", 1, "empty"},
		{"null", 1, "JSON object"},
		{"[]", 1, "JSON object"},
		{"{\n\"model\": \"m\"\n\"hide\": []\n}", 3, "expecting ','"},
		{"{\r\n\"model\": \"m\",,\r\n}", 2, "invalid character ','"},
		{"{\n# mine\n}", 2, "starts with //"},
		{"{\n/* mine\n}", 2, "not closed"},
		{"{\n\"apiKey\": SECRET}", 2, "double quotes"},
		{strings.Repeat("[", maxNesting+1), 1, "limit"},
		{`{"commandDeny": ["a && b"]}`, 1, "one command for each entry"},
		{"{\"workspaces\": {\n\"shop\": {}}}", 2, "absolute path"},
		{"{\"workspaces\": {\"/a\": {},\n\"/a/\": {}}}", 2, "same folder"},
		{"{\"workspaces\": {\n// mine\n\"/a\": {\n\"command_deny\": []}}}", 4, `spelled "commandDeny"`},
		{"{\"workspaces\": {\"/a\": {\n\"reveal\": \".env\"}}}", 2, "list of strings"},
		{"{\"workspaces\": {\"/a\": {\"commandDeny\": [\"a\"],\n\"commandDeny\": []}}}", 2, "twice"},
		{"{\n“model”: 1}", 2, "straight double quotes"},
		{"{\n\u00a0\"model\": 1}", 2, "U+00A0"},
		{"{\n\"model\": \"caf\xe9\"}", 2, "UTF-8"},
		{"{\x00}\x00", 1, "UTF-8"},
		{"{\n\"model\": \"m\"", 2, "unexpected end"},
		{"{}\n{}", 2, "after top-level value"},
		{"{\"model\": \"a\",\n\"model\": \"b\"}", 2, "already set on line 1"},
		{"{\n\n\"permissionLevel\": \"yolo\"}", 3, "auto, ask or review"},
		{`{"permissionLevel": ""}`, 1, "auto, ask or review"},
		{`{"permissionLevel": null}`, 1, "auto, ask or review"},
		{`{"permission_level": "review"}`, 1, `spelled "permissionLevel"`},
		{`{"hide": "*.pem"}`, 1, "list of strings"},
		{`{"hide": ["[a"]}`, 1, "not a glob"},
		{`{"maxSteps": 1.5}`, 1, "whole number"},
		{`{"approvalTimeoutSeconds": 86400.1}`, 1, "at most 86400"},
		{`{"baseUrl": "localhost:11434"}`, 1, "http://"},
		{`{"baseUrl": "https://me:SECRET@example.com"}`, 1, "password"},
		{`{"apiKey": "sk SECRET"}`, 1, "paste the key again"},
		{`{"apiKeyEnv": "sk-SECRET"}`, 1, "environment variable"},
		{`{"prices": {"m": {"in": 1}}}`, 1, "must look like"},
		{`{"prices": {"m": {"cached": -1}}}`, 1, "negative"},
	} {
		u := newUser(t)
		u.config(c.content)
		_, loadErr := Load(u.sources)
		for _, err := range []error{loadErr, u.set(Model, "m")} {
			var mistake *FileError
			if !errors.As(err, &mistake) || mistake.Line != c.line || !strings.Contains(mistake.Problem, c.problem) || strings.Contains(mistake.Problem, "SECRET") {
				t.Errorf("%q: got %v, want line %d and %q", c.content, err, c.line, c.problem)
			}
		}
		if u.saved() != c.content {
			t.Errorf("%q was overwritten", c.content)
		}
	}
}

func TestSaveKeepsUnknownKeysInOrderAndIsPrivate(t *testing.T) {
	u := newUser(t)
	u.config(`{"zeta": {"n": 12345678901234567890, "s": "<\u00e9>"}, "model": "old", "permissionLevel": "ask"}`)
	u.must(os.Chmod(string(u.file), 0o644))
	u.wantNotices(`"zeta" is not a setting`, "chmod 600 "+string(u.file))
	u.must(u.set(Model, "new"))
	if got := strings.Join(strings.Fields(u.saved()), ""); got != `{"zeta":{"n":12345678901234567890,"s":"<\u00e9>"},"model":"new","permissionLevel":"ask"}` {
		t.Errorf("got %s", got)
	}
	u.wantNotices(`"zeta"`)
}

func TestSaveGoesThroughALink(t *testing.T) {
	u := newUser(t)
	target := u.sources.Workspace + "/marex.json"
	u.must(os.MkdirAll(filepath.Dir(string(u.file)), 0o700))
	u.must(os.Symlink(target, string(u.file)))
	if err := u.set(Model, "m"); err == nil {
		t.Error("a broken link counted as no config")
	}
	u.write(target, `{}`)
	u.must(u.set(Model, "m"))
	if leads, _ := os.Readlink(string(u.file)); leads != target || u.load().Model != "m" {
		t.Errorf("the link leads to %q, and the file is %s", leads, u.saved())
	}
	if got := u.load().SecretFiles(); !slices.Equal(got, []string{target}) {
		t.Errorf("hidden: %q", got)
	}
}

func TestSizeLimit(t *testing.T) {
	u := newUser(t)
	padded := func(size int) string { return `{"x":"` + strings.Repeat("a", size-8) + `"}` }
	u.config(padded(maxFileBytes))
	u.load()
	if err := u.set(Model, "m"); err == nil || u.saved() != padded(maxFileBytes) {
		t.Errorf("a save past the limit: %v", err)
	}
	u.config(padded(maxFileBytes + 1))
	if _, err := Load(u.sources); err == nil || !strings.Contains(err.Error(), "1 MiB") {
		t.Errorf("got %v", err)
	}
}

func TestFIFOHangsNothing(t *testing.T) {
	u := newUser(t)
	u.must(syscall.Mkfifo(u.dotenvPath(), 0o600))
	u.wantNotices()
	u.must(os.MkdirAll(filepath.Dir(string(u.file)), 0o700))
	u.must(syscall.Mkfifo(string(u.file), 0o600))
	if _, err := Load(u.sources); !errors.Is(err, errIrregular) {
		t.Errorf("got %v", err)
	}
}

func TestVariablesAndTheFlagOverrideTheFile(t *testing.T) {
	u := newUser(t)
	u.config(`{"permissionLevel": "review", "model": "file", "networkAllow": ["file.test"], "maxSteps": 3}`)
	u.env["MAREX_PERMISSION_LEVEL"], u.env["MAREX_MODEL"], u.env["MAREX_MAX_STEPS"] = "auto", "variable\r", ""
	u.env["MAREX_NETWORK_ALLOW"], u.env["MAREX_HIDE"], u.env["MAREX_UNDO_QUOTA_MIB"] = "a.test, b.test,", `["*.{a,b}"]`, "0.5"
	want := Settings{PermissionLevel: risk.Auto, Model: "variable", NetworkAllow: []string{"a.test", "b.test"}, Hide: []string{"*.{a,b}"}, UndoQuotaMiB: 0.5, MaxSteps: 3}
	if got := u.load().Settings; !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
	u.sources.Level = risk.Ask
	if got := u.load().PermissionLevel; got != risk.Ask {
		t.Errorf("got %s", got)
	}
	u.env["MAREX_MAX_STEPS"] = "many"
	if _, err := Load(u.sources); err == nil || !strings.Contains(err.Error(), "MAREX_MAX_STEPS") {
		t.Errorf("got %v", err)
	}
}

func TestXDGConfigHome(t *testing.T) {
	u := newUser(t)
	usual := filepath.Dir(string(u.file))
	u.env["XDG_CONFIG_HOME"] = "relative"
	if got := u.load().File; got != u.file {
		t.Errorf("a relative path gave %s", got)
	}
	u.env["XDG_CONFIG_HOME"] = u.sources.Workspace
	if got := u.load().Folders(); !slices.Equal(got[:2], []string{u.sources.Workspace + "/marex-code", usual}) {
		t.Errorf("sealed: %q", got)
	}
}

func TestListsSurviveBeingShownAndTyped(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		entries := rapid.SliceOfN(rapid.StringMatching(`[a-z,\[\]"é*]([a-z ,]*[a-z])?`), 1, 5).Draw(t, "entries")
		setting, _ := Find(NetworkAllow)
		var again Settings
		if err := again.Set(NetworkAllow, setting.Show(&Settings{NetworkAllow: entries})); err != nil || !slices.Equal(again.NetworkAllow, entries) {
			t.Fatalf("got %q, %v", again.NetworkAllow, err)
		}
	})
}

func FuzzDocument(f *testing.F) {
	for _, seed := range []string{`{}`, `{"a": [1, {"b": null}], "model": "m"}`, "{\n\"a\":1,\n}", `{"a":1,"\u0061":2}`, "“", `1e999`, "{/*a*/\"workspaces\": {\"/a\": {\"reveal\": [\"x\", // b\n]}}}"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		first, err := File("f").parse(content)
		if err != nil {
			var mistake *FileError
			if !errors.As(err, &mistake) || mistake.Line < 1 || mistake.Line > 1+strings.Count(string(content), "\n")+strings.Count(string(content), "\r") {
				t.Fatalf("no line in %v", err)
			}
			return
		}
		text, err := first.document.format()
		if err != nil {
			t.Fatal(err)
		}
		second, err := File("f").parse(text)
		if err != nil || !reflect.DeepEqual(first.settings, second.settings) || len(first.document.members) != len(second.document.members) {
			t.Fatalf("saved as %s: %v", text, err)
		}
	})
}

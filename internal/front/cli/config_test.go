package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func TestConfigCommands(t *testing.T) {
	s := e2e.New(t)
	s.Run("config", "get", "permissionLevel").Want(0).Out("ask")
	s.Run("config", "set", "hide", "*.pem, secrets/**").Want(0)
	s.Run("config", "get", "hide").Want(0).Out("*.pem, secrets/**")
	s.Feed("\ufeffsk-from-stdin-0123\r\n", "config", "set", "apiKey").Want(0)
	if saved := s.Read(s.ConfigPath()); !strings.Contains(saved, `"apiKey": "sk-from-stdin-0123"`) {
		t.Errorf("saved %s", saved)
	}
	s.Feed(strings.Repeat("k", 16<<10+1), "config", "set", "apiKey").Want(1).Err("16 KiB")
	s.Run("config", "get", "apiKey").Want(0).Never("sk-from")

	s.Env = append(s.Env, "MAREX_MODEL=from-variable")
	s.Run("config", "set", "model", "saved").Want(0).Err("MAREX_MODEL overrides it")
	s.Run("config").Want(0).Out("from-variable (from MAREX_MODEL)", "set, not shown", "confirm (default)").Never("sk-from")
	s.Run("config", "unset", "apiKey").Want(0)
	s.Run("config").Want(0).Never("not shown")

	s.Run("config", "set", "baseURL", "x").Want(2).Err("did you mean baseUrl")
	s.Run("config", "set", "maxSteps", "0").Want(1).Err("whole number")
	s.Run("config", "set", "externalDirAllow", "/*").Want(1)
	s.Run("config", "set", "networkAllow", "not a host").Want(1)
}

func TestSavedKeyIsNotPointedAtAnotherServerByAccident(t *testing.T) {
	s := e2e.New(t)
	s.Config(`{"baseUrl": "https://a.test/v1", "apiKey": "key-for-a"}`)
	s.Run("config", "set", "baseUrl", "https://a.test/v2").Want(0)
	s.Run("config", "set", "baseUrl", "https://b.test/v1").Want(1).Err("--keep-key")
	s.Run("config", "get", "baseUrl").Out("a.test/v2")
	s.Run("config", "set", "baseUrl", "https://b.test/v1", "--keep-key").Want(0)
}

func TestKeyFilesThatGitTracksAreReported(t *testing.T) {
	testhost.Need(t, "git")
	s := e2e.New(t)
	s.WriteMode("app/.env", "OPENAI_API_KEY=sk-in-dotenv\n", 0o600)
	s.WriteMode("dotfiles/marex-code/config.json", `{"apiKey": "sk-in-config"}`, 0o600)
	s.Sh("git init -q; ln -s $PWD/dotfiles ~/.config")
	s.Run("-C", "app", "config").Want(0).Never("git tracks")
	s.Sh("git add -f .")
	s.Run("-C", "app", "config").Want(0).Err("rm --cached .env", "rm --cached config.json").Never("sk-in-")
	s.Run("run", "--", "cat", "dotfiles/marex-code/config.json").Want(1).Never("sk-in-")
}

func TestMalformedConfigStopsEveryCommandThatUsesIt(t *testing.T) {
	s := e2e.New(t)
	s.Config("{\n\"permissionLevel\": review\n}")
	s.Run("-p", "hi").Want(1).Err("config.json, line 2", "hint:")
	s.Run("mcp").Want(1).Err("line 2")
	s.Run("permissions", "allow-host", "a.test").Want(1).Err("line 2")
	s.Run("run", "--", "touch", "ran").Want(125).Err("line 2")
	s.Run("config", "path").Want(0).Out(s.ConfigPath())
	if s.Exists("ran") {
		t.Error("the command ran")
	}
}

func TestPermissionsCommands(t *testing.T) {
	s := e2e.New(t)
	s.Sh("ln -s ../outside link")
	s.Run("permissions", "level", "review").Want(0)
	s.Run("permissions", "allow-dir", "link").Want(0)
	s.Run("permissions", "allow-host", "Example.TEST").Want(0)
	s.Run("permissions").Want(0).Out("Level: review", "read   "+s.Outside+"/*", "example.test")
	s.Run("permissions", "allow-dir", s.Outside, "--write").Want(0)
	s.Run("permissions").Out("write  " + s.Outside + "/*")
	for _, folder := range []string{"/", s.Home, s.Home + "/.config/marex-code"} {
		s.Run("permissions", "allow-dir", folder).Want(1)
	}

	s.Run("permissions", "revoke", "../outside/").Want(0)
	s.Run("permissions", "revoke", "other.test").Want(1).Err("no grant")
	s.Run("permissions").Out("example.test").Never(s.Outside)
	s.Config(`{"permissionLevel": "ask", "externalDirAllow": ["/*"], "networkAllow": ["example.test"]}`)
	s.Run("permissions").Want(0).Out("not honoured")
	s.Run("permissions", "revoke", "--all").Want(0)
	s.Run("permissions").Never("example.test", "not honoured")
}

func TestProcessesThatSaveAtOnceLoseNothing(t *testing.T) {
	s := e2e.New(t)
	var savers []*exec.Cmd
	for i := range 16 {
		saver := s.Command("permissions", "allow-host", fmt.Sprintf("host%d.test", i))
		if err := saver.Start(); err != nil {
			t.Fatal(err)
		}
		savers = append(savers, saver)
	}
	for _, saver := range savers {
		if err := saver.Wait(); err != nil {
			t.Error(err)
		}
	}
	var saved struct{ NetworkAllow []string }
	if err := json.Unmarshal([]byte(s.Read(s.ConfigPath())), &saved); err != nil || len(saved.NetworkAllow) != len(savers) {
		t.Errorf("saved %q, %v", saved.NetworkAllow, err)
	}
}

func TestAdministratorsPolicy(t *testing.T) {
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		s.Config(`{"permissionLevel": "auto", "baseUrl": "http://localhost:1/v1"}`)
		s.Policy(`{"maxPermissionLevel": "ask", "baseUrl": "http://localhost:2/v1", "hide": ["*.pem"],
			"allowedHosts": ["*.example.test"], "allowedPaths": ["` + s.Outside + `/in"]}`)
		s.Run("permissions", "--level", "auto").Want(0).Out("Level: ask", "at most ask", "*.example.test")
		s.Run("config", "get", "baseUrl").Out("localhost:2")
		s.Run("permissions", "level", "auto").Want(1).Err("no level above ask")
		s.Run("config", "set", "baseUrl", "http://localhost:3/v1").Want(1).Err("fixes baseUrl")
		s.Run("permissions", "allow-host", "a.example.test").Want(0)
		s.Run("permissions", "allow-host", "other.test").Want(1).Err("administrator")

		in, out := s.Write(s.Outside+"/in/f", "inside the bounds"), s.Write(s.Outside+"/f", "beyond them")
		s.Run("run", "--allow-read", in, "--", "cat", in).Want(0).Out("inside the bounds")
		s.Run("run", "--allow-read", out, "--", "cat", out).Want(125).Err("administrator").Never("beyond them")
		s.Write("a.pem", "hidden by policy")
		s.Run("run", "--", "cat", "a.pem").Want(0).Err("a.pem read as blank").Never("hidden by policy")

		s.Policy(`{"requireNamespaces": true}`)
		if result := s.Run("run", "--", "true"); s.Place.Host.Docker {
			result.Want(125).Err("namespaces")
		}
	})
}

func TestUnsoundPolicyStopsMarex(t *testing.T) {
	s := e2e.New(t)
	s.Policy("{\n\"maxLevel\": \"ask\"}")
	s.Run("run", "--", "true").Want(125).Err("policy.json, line 2", "hint:")
	s.Run("-p", "hi").Want(1).Err("policy.json, line 2")
	for _, spoil := range []func(path string) error{
		func(path string) error { return os.Chmod(path, 0o666) },
		func(path string) error { return os.Chown(path, 61000, 61000) },
	} {
		if err := spoil(s.Policy(`{}`)); err != nil {
			t.Fatal(err)
		}
		s.Run("config").Want(1).Err("must belong to root")
	}
	s.Policy(`{}`)
	s.Run("config").Want(0)
}

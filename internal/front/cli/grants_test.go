package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestAWorkspacesGrantsAreListedAndRevoked(t *testing.T) {
	s := e2e.New(t)
	s.Config("{\n  // mine\n  \"permissionLevel\": \"ASK\",\n}")
	s.Write(".env", "PORT=8080\n")
	s.Run("permissions", "add", "reveal", "./.env").Want(0)
	s.Run("permissions", "add", "commandallow", "npm  test").Want(0)
	s.Run("permissions", "add", "commandDeny", "terraform apply", "--everywhere").Want(0)
	s.Run("permissions", "add", "networkAllow", "localhost:6379", "-C", s.Outside).Want(0)
	s.Run("permissions", "add", "reveal", ".env", "--everywhere").Want(1).Err("one workspace")
	s.Run("permissions", "add", "commandAllow", "rm -rf x").Want(1).Err("dangerous")
	s.Run("permissions").Want(0).Out("here        .env", "here        npm test", "everywhere  terraform apply", s.Outside+" (1)").Never("6379")
	s.Run("run", "--", "cat", ".env").Want(0).Out("8080")
	s.Run("run", "--", "env", "terraform", "apply").Want(125).Err("commandDeny")
	s.Run("explain", "npm test").Out("decision: allow", "commandAllow")
	s.Run("explain", "--level", "AUTO", "sh -c 'terraform apply'").Out("decision: block", "commandDeny")

	s.Run("permissions", "revoke", ".env").Want(0)
	s.Run("run", "--", "cat", ".env").Never("8080")
	s.Run("permissions", "revoke", "--all").Want(0).Out("npm test", "6379")
	s.Run("permissions").Out("terraform apply").Never("npm test", s.Outside)
	s.Run("permissions", "revoke", "terraform  apply").Want(0)
	if saved := s.Read(s.ConfigPath()); !strings.Contains(saved, "// mine") || strings.Contains(saved, "terraform") {
		t.Errorf("saved %s", saved)
	}
}

func TestWorkspaceFlag(t *testing.T) {
	e2e.Each(t, func(_ *testing.T, s *e2e.Scratch) {
		root, web := s.Workspace, s.Mkdir("apps/web")
		s.Write(".git/HEAD", "ref: refs/heads/main\n")
		s.Write("top.txt", "at the top")
		s.Run("run", "-C", web, "--", "cat", "../../top.txt").Want(1).Err("--workspace " + root)
		s.Run("run", "-C", web, "--workspace", "../..", "--", "sh", "-c", "pwd; cat ../../top.txt; touch made").Want(0).Out(web, "at the top")
		s.Run("undo", "--yes", "-C", web, "--workspace", root).Want(0).Out("made")
		s.Run("run", "--workspace", web, "--", "true").Want(125).Err("one above it", "-C")
		s.Run("run", "--workspace", s.Home, "-C", s.Mkdir(s.Home+"/sub"), "--", "true").Want(125).Err("home folder")
		s.Run("run", "-C", web, "--workspace", root, "--", "sh", "-c", `rmdir "$PWD" && exit 7`).Want(7)
	})
}

func TestOneTurnTakesTheAllowFlags(t *testing.T) {
	s := e2e.New(t)
	note := s.Write(s.Outside+"/note", "from outside")
	server := scripted.Serve(t, scripted.Bash("cp "+note+" copy"), scripted.Use("Read", scripted.Args{"file_path": note}), scripted.Say("Done."))
	s.Config(fmt.Sprintf(`{"permissionLevel": "auto", "model": "m", "baseUrl": %q}`, server.URL))
	s.Run("-p", "go", "--allow-read", note).Want(0)
	if s.Read("copy") != "from outside" {
		t.Error("the file was not opened")
	}
	s.Run("--allow-read", note).Want(2).Err("need -p")
}

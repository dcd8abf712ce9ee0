package projects

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"marex/internal/config"
	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
	"marex/internal/testkit/must"
)

func TestRealMCPServers(t *testing.T) {
	each(t, "python/bin/uv python/bin/uvx", func(t *testing.T, s *e2e.Scratch) {
		t.Parallel()
		const downloadSeconds = 150
		s.Config(string(must.Get(json.Marshal(map[string]map[string]config.Server{"mcpServers": {
			"all":   {Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-everything@2026.8.31"}, TimeoutSeconds: downloadSeconds},
			"files": {Command: "npx", Args: []string{"-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "/"}, Workspace: config.WriteAccess, TimeoutSeconds: downloadSeconds},
			"git": {
				Command: "uvx", Args: []string{"mcp-server-git==2026.10.19"}, Workspace: config.WriteAccess, TimeoutSeconds: downloadSeconds,
				Env: map[string]string{"USER": "ada"}, // the test's user has no entry in /etc/passwd
			},
		}}))))
		s.Write("a.txt", "first")
		s.Sh("git init -q; git add -A; git commit -qm one")
		outside, env := s.Write(s.Home+"/.ssh/id_ed25519", "decoy"), s.Write(".env", "KEY=decoy")
		s.Env = append(s.Env, "HOST_ONLY=decoy")

		type args = scripted.Args
		calls := []struct {
			tool string
			args args
			want string
		}{
			{"all__get-sum", args{"a": 40, "b": 2}, "42"},
			{"all__get-env", args{}, "HOME"},
			{"all__get-tiny-image", args{}, "An image follows"},
			{"files__read_text_file", args{"path": s.Path("a.txt")}, "first"},
			{"files__read_text_file", args{"path": outside}, "This server's jail"},
			{"files__read_text_file", args{"path": env}, ""},
			{"files__write_file", args{"path": outside, "content": "changed"}, "This server's jail"},
			{"files__write_file", args{"path": s.Path(".git/hooks/pre-commit"), "content": "changed"}, "This server's jail"},
			{"files__write_file", args{"path": s.Path("a.txt"), "content": "second"}, "Successfully"},
			{"git__git_add", args{"repo_path": s.Workspace, "files": []string{"a.txt"}}, "staged"},
			{"git__git_commit", args{"repo_path": s.Workspace, "message": "by the server"}, "committed"},
			{"git__git_log", args{"repo_path": s.Workspace}, "by the server"},
		}
		endpoint := scripted.Serve(t)
		for _, call := range calls {
			endpoint.Add(scripted.Use("mcp__"+call.tool, call.args))
		}
		endpoint.Add(scripted.Say("Done."))
		s.Env = append(s.Env, "MAREX_BASE_URL="+endpoint.URL, "MAREX_MODEL=scripted")
		result := s.Run(slices.Concat([]string{"-p", "go"}, npmOnline(t), pythonOnline(t))...).Want(0).Never("left out")

		last := endpoint.Last()
		for i, got := range last.Results() {
			if !strings.Contains(got, calls[i].want) || strings.Contains(got, "=decoy") || strings.Contains(got, `"decoy"`) || got == "decoy" {
				t.Errorf("%s gave %.3000s", calls[i].tool, got)
			}
		}
		if len(last.Results()) != len(calls) || !slices.Contains(last.Tools, "mcp__git__git_log") || s.Read(outside) != "decoy" {
			t.Errorf("the tools were %q\n%s", last.Tools, result)
		}
		undone := s.Run("undo", "--yes").Want(0)
		if s.Read("a.txt") != "first" || s.Sh("git log --format=%s; git status --short -uno") != "one\n" {
			t.Errorf("undo left the servers' changes\n%s", undone)
		}
	})
}

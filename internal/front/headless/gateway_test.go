package headless_test

import (
	"fmt"
	"strings"
	"testing"

	"marex/internal/selfcheck/scripted"
	"marex/internal/testkit/e2e"
)

func TestAGateway(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		server := scripted.Serve(t,
			scripted.Step{Thought: "hm", Calls: scripted.Bash("cat leak").Calls},
			scripted.Step{Status: 401, Body: "fetched-secret-1 has expired"},
			scripted.Say("It was fetched-secret-2."),
			scripted.Say("Again."))
		s.Write("leak", "fetched-secret-1 header-secret platform")
		program := s.Write(s.Outside+"/key", `echo >>runs; echo "fetched-secret-$(wc -l <runs)"`)
		s.Config(fmt.Sprintf(`{"permissionLevel": "auto", "provider": "openai-responses", "baseUrl": %q, "model": "m", "apiKeyCommand": ["sh", %q],
			"headers": {"X-Team": "platform", "X-Gateway-Key": "header-secret"}, "extraBody": {"temperature": 0.2}}`, server.URL, program))

		s.Run("-p", "is fetched-secret-1 the key?", "--model", "other", "--effort", "high", "--json").Want(0).Out("[redacted] [redacted] platform").Never("-secret")
		last := server.Last()
		if last.Model != "other" || last.Header.Get("Authorization") != "Bearer fetched-secret-2" || last.Header.Get("X-Gateway-Key") != "header-secret" ||
			!strings.Contains(last.Body, `"temperature":0.2`) || !strings.Contains(last.Body, `"effort":"high"`) {
			t.Errorf("sent %+v", last)
		}
		s.Run("-p", "more", "--continue", "--model", "other").Want(0).Out("Again.")
		if got := server.Last().Messages[1].Signatures; len(got) != 1 {
			t.Errorf("after --continue, the reasoning is %q", got)
		}
		s.Run("audit").Want(0).Out("Credential", "apiKeyCommand")
		s.Run("config").Want(0).Never("header-secret")
		if found := s.Sh(`grep -rl -e fetched-secret -e header-secret .marex "$HOME/.marex" || true`); found != "" || s.Exists("runs") {
			t.Errorf("a secret is in %q, or the command ran in the workspace", found)
		}
		s.Run("-p", "go", "--effort", "some").Want(2).Err("--effort", "high")
	})
}

package tui_test

import (
	"testing"
	"time"

	"marex/internal/testkit/e2e"
)

// answerOffer waits out the time in which a key counts as typed ahead.
func (term *terminal) answerOffer(key string) {
	term.see("[v] Never")
	time.Sleep(time.Second)
	term.keys(key)
}

func TestAWorkspacesServersAreOfferedAndOfferedAgainWhenTheyChange(t *testing.T) {
	t.Parallel()
	s := e2e.New(t)
	offer := func(script string) {
		s.Write(".mcp.json", `{"mcpServers": {"demo": {"command": "sh", "args": ["-c", "`+script+`"], "env": {"A": "\u001b[8mb"}}}}`)
	}
	offer("echo first >&2")
	configure(t, s, `"permissionLevel": "auto"`)

	term := start(t, s)
	term.see("offers the MCP server demo", "sh -c 'echo first >&2'", "no workspace")
	wantNotIn(t, term.output(), "\x1b[8m")
	term.keys("hello, yes")
	term.see("Not started", "hello, yes")
	wantNotIn(t, s.Read(s.ConfigPath()), "demo")

	term = start(t, s)
	term.answerOffer("r")
	term.see("Saved for this workspace: demo", "did not start", "status 0")
	term.enter("/mcp")
	term.see("demo: failed", "reads the workspace", "Try again: demo")

	term = start(t, s)
	term.see("did not start")
	wantNotIn(t, term.history(), "offers the MCP server")

	offer("echo second >&2")
	term = start(t, s)
	term.see("which has changed", "echo second")
	term.answerOffer("v")
	term.lose("[v] Never")
	wantNotIn(t, s.Read(s.ConfigPath()), "second")
}

package tui

import (
	"context"
	"slices"
	"strings"

	"marex/internal/agent"
	"marex/internal/front/tui/styled"
)

// command is a slash command.
type command struct {
	name, about string
	run         func(*ui)
	// anyTime commands need not wait for the running turn.
	anyTime bool
	// silent commands are not echoed in the transcript.
	silent bool
}

func commands() []command {
	return []command{
		{name: "/help", about: "List commands and keys", run: (*ui).help, anyTime: true},
		{name: "/init", about: "Draft an AGENTS.md for this workspace", run: func(u *ui) { u.converse("/init") }, silent: true},
		{name: "/diff", about: "Show what the last turn changed", run: (*ui).diff},
		{name: "/undo", about: "Take back the last turn's changes, and the conversation", run: (*ui).undo},
		{name: "/rewind", about: "Pick a prompt, and take files and conversation back to before it", run: (*ui).rewind},
		{name: "/redo", about: "Reapply the changes that /undo took back", run: (*ui).redo},
		{name: "/jobs", about: "List background jobs; stop one, or publish its port", run: (*ui).listJobs, anyTime: true},
		{name: "/permissions", about: "Set the level; list and revoke grants", run: (*ui).permissions, anyTime: true},
		{name: "/mcp", about: "Show the MCP servers, and what each one's jail allows", run: (*ui).showServers},
		{name: "/model", about: "List the models, and switch for this conversation", run: (*ui).listModels},
		{name: "/config", about: "Set the endpoint, model and key", run: (*ui).configure},
		{name: "/usage", about: "Show tokens, cost and tool calls", run: (*ui).usage},
		{name: "/usage web", about: "Serve the dashboard on this machine", run: (*ui).dashboard},
		{name: "/sessions", about: "Reopen an earlier session", run: (*ui).sessions},
		{name: "/compact", about: "Shorten the conversation to a summary", run: (*ui).compact, silent: true},
		{name: "/clear", about: "Start a new session", run: (*ui).clear},
		{name: "/exit", about: "Leave", run: (*ui).leave, anyTime: true, silent: true},
		{name: "/quit", run: (*ui).leave, anyTime: true, silent: true},
	}
}

func findCommand(text string) (command, bool) {
	name, all := strings.Join(strings.Fields(text), " "), commands()
	if i := slices.IndexFunc(all, func(c command) bool { return c.name == name }); i >= 0 {
		return all[i], true
	}
	return command{}, false
}

// looksLikeCommand tells a mistyped command from a message that starts with a path.
func looksLikeCommand(text string) bool {
	name, isSlashed := strings.CutPrefix(strings.Fields(text)[0], "/")
	return isSlashed && !strings.ContainsAny(name, "/.*") && !strings.Contains(text, "\n")
}

// submit acts on what the user entered, which is not blank.
func (u *ui) submit(text string) {
	if command, ok := findCommand(text); ok {
		if u.job == nil && !command.silent {
			u.transcript.echo(command.name)
		}
		command.run(u)
	} else if words := strings.Fields(text); len(words) == 2 && words[0] == "/model" {
		u.transcript.echo(text)
		u.chooseModel(words[1])
	} else if shell, ok := strings.CutPrefix(text, "!"); ok {
		u.turn("Running", func(ctx context.Context, emit func(agent.Event)) agent.Summary {
			return u.session.Shell(ctx, strings.TrimSpace(shell), emit)
		})
	} else if looksLikeCommand(text) {
		u.useSkill(text)
	} else {
		u.converse(text)
	}
}

func (u *ui) help() {
	const nameWidth = len("/permissions  ")
	t := &u.transcript
	entry := func(name, about string) {
		label := margin + styled.Pad(styled.Cyan.Paint(name), nameWidth)
		t.add(styled.Hang(label, styled.Wrap(t.inner()-nameWidth, styled.Normal.Of(about)))...)
	}
	t.block()
	for _, c := range commands() {
		if c.about != "" {
			entry(c.name, c.about)
		}
	}
	t.block()
	entry("/NAME", "Use a skill; type / to see them")
	entry("@file", "Attach a file to the message; Tab completes its name")
	entry("!command", "Run a command in the jail; the model sees its output")
	entry("Ctrl-J", `New line; so are Alt-Enter, and \ before Enter`)
	entry("Up, Down", "Earlier messages")
	entry("Shift-Tab", "Plan mode on or off: the agent only reads, and proposes")
	entry("Ctrl-O", "Print the latest tool call in full")
	entry("Esc", "Interrupt the turn")
	entry("Ctrl-C", "Interrupt, or clear the draft; twice to leave")
}

func (u *ui) compact() { u.turn("Compacting", u.session.Compact) }

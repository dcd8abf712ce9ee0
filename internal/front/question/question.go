// Package question words a request for a front end whose window is another program's.
package question

import (
	"fmt"
	"strings"

	"marex/approvals"
	"marex/internal/plain"
)

// Describe says all that the terminal's panel does. Each line starts with words of marex's
// own or a bar, so that text in a command cannot pass for another line.
func Describe(request approvals.Request) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%s: %s\n", label, plain.Exact(value))
		}
	}
	block := func(label, value string) {
		if value == "" {
			return
		}
		lines := strings.Split(strings.TrimSuffix(value, "\n"), "\n")
		if len(lines) > 1 {
			label = fmt.Sprintf("%s (%d lines)", label, len(lines))
		}
		text.WriteString(label + ":\n")
		for _, line := range lines {
			text.WriteString("│ " + plain.Exact(line) + "\n")
		}
	}
	line("marex", request.Title())
	line("Tool", fmt.Sprintf("%s, %s risk", request.Tool, request.Level))
	block("Call", request.Command)
	line("Path", request.Path)
	if request.Target != request.Path {
		line("Real target", request.Target)
	}
	line("Host", request.Host)
	line("Remote", request.Remote)
	block("Details", strings.Join(request.Details, "\n"))
	for _, reason := range request.Reasons {
		line("Reason", reason.String())
	}
	for _, warning := range request.Warnings {
		line("Warning", warning)
	}
	line("The kernel will open", strings.Join(request.Opens, "; "))
	if request.Grant != nil {
		line(`"always" remembers`, request.Grant.String())
	}
	if request.CommandGrant != nil {
		line(`"this-command" remembers`, request.CommandGrant.String())
	}
	block("Change", request.Diff)
	return strings.TrimSuffix(text.String(), "\n")
}

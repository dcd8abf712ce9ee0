package summary

import (
	"fmt"
	"strings"

	"marex/internal/plain"
	"marex/internal/records/audit"
)

// These bounds keep a report short enough for a pull request. The lengths are in bytes.
const (
	reportItems = 50
	reportTurns = 10
	reportLine  = 240
	reportBlock = 2000

	timeLayout = "2006-01-02 15:04:05 MST"
)

// Markdown returns the summary as CommonMark that is also safe on a terminal. Whatever a user, a model or
// a tool wrote is in a code span or block, where it can make no link, image, mention, heading or HTML.
func (s *Summary) Markdown() string {
	var text strings.Builder
	write := func(format string, args ...any) { fmt.Fprintf(&text, format, args...) }

	write("## marex session %s: %s\n\n", span(s.ID), s.Outcome)
	if !s.Started.IsZero() {
		write("- **Time:** %s to %s\n", s.Started.Local().Format(timeLayout), s.Updated.Local().Format(timeLayout))
	}
	write("- **Tool calls:** %s, %d refused or with denials\n", Plural(s.Calls, "call", "calls"), s.Denied)
	write("- **Tokens:** %s\n- **Cost:** %s\n", s.TokensText(), s.CostText())
	for _, caveat := range s.Caveats() {
		write("\n**Note:** %s\n", caveat)
	}
	if len(s.Turns) == 0 && s.Error != "" {
		write("\n%s", block(s.Error))
	}

	for i, turn := range s.Turns {
		// The first prompt says what the session was for, and the last ones how it ended.
		if skipped := len(s.Turns) - reportTurns; i > 0 && i <= skipped {
			if i == 1 {
				write("\n%s not shown: marex report --json lists all.\n", Plural(int64(skipped), "turn is", "turns are"))
			}
			continue
		}
		write("\n### Prompt %d: %s\n\n%s", i+1, turn.Ending(), block(turn.Prompt))
		if turn.Error != "" {
			write("\nError:\n\n%s", block(turn.Error))
		}
		if turn.Answer != "" && i == len(s.Turns)-1 {
			write("\nAnswer:\n\n%s", block(turn.Answer))
		}
	}

	for _, section := range s.Sections(reportItems) {
		write("\n### %s\n", section.Title)
		if len(section.Items) > 0 {
			write("\n")
		} else if len(section.LeftOut) == 0 {
			write("\nNone.\n")
		}
		for _, item := range section.Items {
			write("-")
			for _, part := range [...]string{words(item.Label), span(item.Text), words(item.Note), span(item.Detail)} {
				if part != "" {
					write(" %s", part)
				}
			}
			if item.Call != "" {
				write(" in %s", span(item.Call))
			}
			write("\n")
		}
		for _, sentence := range section.LeftOut {
			write("\n%s\n", sentence)
		}
	}
	return text.String()
}

// Ending returns the turn's outcome, and says if it was undone.
func (t Turn) Ending() string {
	if t.Undone {
		return string(t.Outcome) + ", then undone"
	}
	return string(t.Outcome)
}

// words returns marex's own words as they are. Some are read from a record, so anything but plain prose is treated as a tool's text.
func words(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789 ,:'-()") != "" {
		return span(text)
	}
	return text
}

// span returns text as a code span on one line.
func span(text string) string {
	if text = plain.Line(audit.Clip(text, reportLine)); text == "" {
		return ""
	}
	ticks := fence(text, 1)
	if strings.Trim(text, "` ") != text {
		text = " " + text + " " // A parser takes one space off each end.
	}
	return ticks + text + ticks
}

// block returns text as a quoted code block. The quote also keeps a line from starting
// with "::", which a CI runner would take for a command if the report reached its log.
func block(text string) string {
	text = plain.Text(audit.Clip(strings.TrimSpace(text), reportBlock))
	ticks := fence(text, 3)
	return "> " + strings.ReplaceAll(ticks+"text\n"+text+"\n"+ticks, "\n", "\n> ") + "\n"
}

// fence returns more backticks than text has in a row, and at least the given number.
func fence(text string, least int) string {
	run := 0
	for _, c := range []byte(text) {
		if run++; c != '`' {
			run = 0
		}
		least = max(least, run+1)
	}
	return strings.Repeat("`", least)
}

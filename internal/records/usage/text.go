package usage

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"marex/internal/plain"
)

const (
	textDays   = 14
	textModels = 20
)

// Text returns the report as tables that are safe to print on a terminal.
func (r *Report) Text() string {
	var text strings.Builder
	if r.Turns == 0 {
		text.WriteString("No turns are recorded in this workspace.\n")
	} else {
		// One table, so that the columns of its parts line up.
		var rows [][]string
		section := func(title string, groups []Group) {
			rows = append(rows, []string{title, "Turns", "Input", "Cached", "Output", "Wait/turn", "Cost"})
			for _, group := range groups {
				rows = append(rows, group.row(group.Name))
			}
		}
		section(heading("Day", "last", textDays, r.Days), r.Days[max(len(r.Days)-textDays, 0):])
		rows = append(rows, nil)
		section(heading("Model", "top", textModels, r.Models), r.Models[:min(len(r.Models), textModels)])
		writeTable(&text, append(rows, r.row("Total")))
		if r.PricedTurns > 0 && r.PricedTurns < r.Turns {
			text.WriteString("A cost with + leaves out turns whose model had no price.\n")
		}
	}
	if len(r.Tools) > 0 {
		rows := [][]string{nil, {"Tool", "Calls", "Prompts", "Refusals", "Denials", "Time"}}
		for _, t := range r.Tools {
			rows = append(rows, []string{t.Tool, Count(t.Calls), Count(t.Prompts), Count(t.Refusals), Count(t.Denials), Duration(t.Time)})
		}
		writeTable(&text, rows)
	}
	if r.SkippedLines > 0 {
		fmt.Fprintf(&text, "\nLines of .marex/%s that are not usage records, and were left out: %s\n", logName, Count(r.SkippedLines))
	}
	return text.String()
}

func heading(title, which string, shown int, groups []Group) string {
	if len(groups) <= shown {
		return title
	}
	return fmt.Sprintf("%s (%s %d of %d)", title, which, shown, len(groups))
}

func (t Totals) row(name string) []string {
	return []string{name, Count(t.Turns), Count(t.Input), Count(t.Cached), Count(t.Output), Duration(t.MeanLatency()), t.CostText()}
}

// writeTable aligns the first column to the left and the others to the right. A nil row is a blank line.
func writeTable(text *strings.Builder, rows [][]string) {
	var widths [8]int
	for _, row := range rows {
		for i, cell := range row {
			row[i] = plain.Line(cell)
			widths[i] = max(widths[i], ansi.StringWidth(row[i]))
		}
	}
	for _, row := range rows {
		for i, cell := range row {
			padding := strings.Repeat(" ", widths[i]-ansi.StringWidth(cell))
			if i == 0 {
				text.WriteString(cell + padding)
			} else {
				text.WriteString("  " + padding + cell)
			}
		}
		text.WriteByte('\n')
	}
}

// MeanLatency returns how long a turn waited for the model, on average.
func (t Totals) MeanLatency() time.Duration {
	return time.Duration(t.LatencyMS/max(t.Turns, 1)) * time.Millisecond
}

// CostText returns the cost: "-" if no turn had a price, and with a "+" if some had none.
func (t Totals) CostText() string {
	if t.PricedTurns == 0 {
		return "-"
	}
	text := fmt.Sprintf("%.2f", t.Cost)
	if t.Cost < 0.1 {
		text = fmt.Sprintf("%.4f", t.Cost)
	}
	if t.PricedTurns < t.Turns {
		text += "+"
	}
	return text
}

// Count returns n, which is not negative, with its thousands set apart.
func Count(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// Duration returns d to about three figures.
func Duration(d time.Duration) string {
	switch {
	case d < 10*time.Millisecond:
		return d.Round(10 * time.Microsecond).String()
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Second).String()
}

package usage

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"marex/internal/plain"
	"marex/internal/records/audit"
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
		days := "Day"
		if len(r.Days) > textDays {
			days = fmt.Sprintf("Day (last %d of %d)", textDays, len(r.Days))
		}
		section(days, r.Days[max(len(r.Days)-textDays, 0):])
		rows = append(rows, nil)
		section("Model", Top(r.Models, textModels))
		writeTable(&text, append(rows, r.row("Total")))
		for _, gap := range r.Gaps() {
			text.WriteString(gap + "\n")
		}
	}
	if len(r.Tools) > 0 {
		rows := [][]string{nil, {"Tool", "Calls", "Prompts", "Refusals", "Denials", "Time"}}
		for _, t := range r.Tools {
			rows = append(rows, []string{t.Tool, Count(t.Calls), Count(t.Prompts), Count(t.Refusals), Count(t.Denials), audit.Duration(t.Time)})
		}
		writeTable(&text, rows)
	}
	if r.SkippedLines > 0 {
		fmt.Fprintf(&text, "\nLines of .marex/%s that are not usage records, and were left out: %s\n", logName, Count(r.SkippedLines))
	}
	return text.String()
}

// Top returns the first n groups, and one more that sums up any others.
func Top(groups []Group, n int) []Group {
	if len(groups) <= n+1 {
		return groups
	}
	others := Group{Name: fmt.Sprintf("(%s others)", Count(int64(len(groups)-n)))}
	for _, group := range groups[n:] {
		others.merge(group.Totals)
	}
	return append(groups[:n:n], others)
}

// Gaps says, in a sentence each, what the totals leave out.
func (t Totals) Gaps() (gaps []string) {
	if t.PricedTurns > 0 && t.UnpricedTurns > 0 {
		gaps = append(gaps, "A cost with + leaves out turns whose model had no price.")
	}
	if t.Unreported > 0 {
		gaps = append(gaps, "Replies for which the endpoint reported no usage, so that their tokens and cost are unknown: "+Count(t.Unreported)+".")
	}
	return gaps
}

func (t Totals) row(name string) []string {
	return []string{name, Count(t.Turns), Count(t.Input), Count(t.Cached), Count(t.Output), audit.Duration(t.MeanLatency()), t.CostText()}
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

// CostText returns the cost, with a "+" if it leaves something out. Where none of it is
// known, it returns "unknown" if a reply came without usage, and "-" if only prices are lacking.
func (t Totals) CostText() string {
	switch {
	case t.PricedTurns > 0:
	case t.Unreported > 0:
		return "unknown"
	default:
		return "-"
	}
	text := fmt.Sprintf("%.2f", t.Cost)
	if t.Cost < 0.1 {
		text = fmt.Sprintf("%.4f", t.Cost)
	}
	if t.UnpricedTurns > 0 || t.Unreported > 0 {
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

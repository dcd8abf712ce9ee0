package main

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"

	"marex/jail"
)

func printHeading(marex string) error {
	version, err := output(exec.Command(marex, "--version"))
	if err != nil {
		return err
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease") // These only label the figures.
	loads, _ := os.ReadFile("/proc/loadavg")
	load, _, _ := strings.Cut(string(loads), " ")
	fmt.Printf("%sLinux %s, Landlock ABI %d, %d cores, load %s, uid %d\n",
		version, strings.TrimSpace(string(release)), jail.LandlockABI(), runtime.NumCPU(), load, os.Getuid())
	fmt.Println("Each figure is a median, with the first and third quartile in brackets.")
	return nil
}

// report is a row's table, with a column for each mode.
func report(r row, modes []string, results map[lane][]float64) string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n%s: %s (%d rounds)\n", r.name, r.title, len(results[lane{modes[0], r.entrants[0].name}]))
	table := tabwriter.NewWriter(&text, 30, 0, 2, ' ', 0)
	line := func(label string, cell func(mode string) string) {
		fmt.Fprint(table, "  ", label)
		for _, mode := range modes {
			fmt.Fprint(table, "\t", cell(mode))
		}
		fmt.Fprintln(table)
	}
	// ratio is 0 where the entrant has not run.
	ratio := func(mode string, peer entrant) float64 {
		theirs := results[lane{mode, peer.name}]
		if peer.needsNamespaces {
			theirs = results[lane{namespaces, peer.name}]
		}
		if theirs == nil {
			return 0
		}
		return quantile(results[lane{mode, r.entrants[0].name}], 0.5) / quantile(theirs, 0.5)
	}
	judge := func(mode string, t target) string {
		switch {
		case t.value > 0:
			return verdict(quantile(results[lane{mode, r.entrants[0].name}], 0.5), t.value, " "+r.unit)
		case t.ratio > 0:
			return verdict(ratio(mode, r.entrants[1]), t.ratio, "×")
		}
		return "-"
	}

	line("", func(mode string) string { return mode })
	for _, e := range r.entrants {
		line(e.name, func(mode string) string { return figure(e, results[lane{mode, e.name}], r.unit) })
	}
	for _, peer := range r.entrants[1:] {
		if ratio(modes[0], peer) > 0 {
			line("ratio to "+peer.name, func(mode string) string { return fmt.Sprintf("%.2f×", ratio(mode, peer)) })
		}
	}
	line("must reach", func(mode string) string {
		return judge(mode, map[string]target{namespaces: r.must, landlock: r.landlockMust}[mode])
	})
	line("aim for", func(mode string) string { return judge(mode, map[string]target{namespaces: r.aim}[mode]) })
	_ = table.Flush() // A strings.Builder takes every write.
	return text.String()
}

func markdownHeading(modes []string) string {
	cells := []string{"Row", "Work", "Compared with"}
	for _, mode := range modes {
		cells = append(cells, "`"+mode+"`")
	}
	cells = append(cells, "Target")
	for _, p := range allPeers() {
		cells = append(cells, p.name)
	}
	return markdownLine(cells) + strings.Repeat("|---", len(cells)) + "|\n"
}

// markdownRow gives each median as a ratio to that of the row's second entrant. The peers' are from outside a container.
func markdownRow(r row, modes []string, results map[lane][]float64) string {
	median := func(mode string, e entrant) float64 {
		if e.needsNamespaces {
			mode = namespaces
		}
		if values := results[lane{mode, e.name}]; values != nil {
			return quantile(values, 0.5)
		}
		return 0
	}
	base := entrant{}
	if len(r.entrants) > 1 {
		base = r.entrants[1]
	}
	cell := func(mode string, e entrant, must target) (text string) {
		value, ratio := median(mode, e), 0.0
		if against := median(mode, base); value == 0 {
			return ""
		} else if text = fmt.Sprintf("%.0f %s", value, r.unit); against > 0 {
			ratio = value / against
			text = fmt.Sprintf("%.2f×", ratio)
		}
		if must.ratio > 0 && ratio > must.ratio || must.value > 0 && value > must.value {
			text += ", **missed**"
		}
		return text
	}
	cells := []string{"`" + r.name + "`", r.title, ""}
	if against := median(modes[0], base); against > 0 {
		cells[2] = fmt.Sprintf("%s, %.*f %s", base.name, decimalsFor(against), against, r.unit)
	}
	for _, mode := range modes {
		cells = append(cells, cell(mode, r.entrants[0], map[string]target{namespaces: r.must, landlock: r.landlockMust}[mode]))
	}
	switch {
	case r.must.value > 0:
		cells = append(cells, fmt.Sprint(r.must.value, " ", r.unit))
	case r.must.ratio > 0:
		cells = append(cells, fmt.Sprint(r.must.ratio, "×"))
	default:
		cells = append(cells, "")
	}
	for _, p := range allPeers() {
		cells = append(cells, cell(namespaces, entrant{name: p.name}, target{}))
	}
	return markdownLine(cells)
}

func markdownLine(cells []string) string { return "| " + strings.Join(cells, " | ") + " |\n" }

// decimalsFor gives a figure three digits.
func decimalsFor(value float64) (decimals int) {
	for bound := 100.0; value < bound && decimals < 3; bound /= 10 {
		decimals++
	}
	return decimals
}

func figure(e entrant, values []float64, unit string) string {
	switch {
	case !e.installed():
		return "needs " + strings.Join(e.programs, ", ")
	case values == nil:
		return "cannot run in a container"
	}
	median := quantile(values, 0.5)
	decimals := decimalsFor(median)
	return fmt.Sprintf("%.*f %s (%.*f to %.*f)", decimals, median, unit, decimals, quantile(values, 0.25), decimals, quantile(values, 0.75))
}

func verdict(got, bound float64, unit string) string {
	word := "met"
	if got == 0 {
		word = "not measured"
	} else if got > bound {
		word = "MISSED"
	}
	return fmt.Sprintf("%g%s: %s", bound, unit, word)
}

// quantile interpolates between the two nearest values.
func quantile(values []float64, q float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	position := q * float64(len(sorted)-1)
	below := int(position)
	above := min(below+1, len(sorted)-1)
	return sorted[below] + (position-float64(below))*(sorted[above]-sorted[below])
}

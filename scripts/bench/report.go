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

func figure(e entrant, values []float64, unit string) string {
	switch {
	case !e.installed():
		return "needs " + strings.Join(e.programs, ", ")
	case values == nil:
		return "cannot run in a container"
	}
	median := quantile(values, 0.5)
	decimals := 0
	for bound := 100.0; median < bound && decimals < 3; bound /= 10 {
		decimals++
	}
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

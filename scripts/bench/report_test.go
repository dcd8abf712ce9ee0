package main

import (
	"strings"
	"testing"
)

func TestReportJudgesRatiosOfMedians(t *testing.T) {
	r := row{
		name: "start", title: "a start", unit: "ms",
		must: target{ratio: 2}, aim: target{value: 10}, landlockMust: target{ratio: 2},
		entrants: []entrant{
			{name: "marex"},
			{name: "peer", needsNamespaces: true},
			{name: "absent", programs: []string{"no-such-program"}},
		},
	}
	modes, results := []string{namespaces, landlock}, map[lane][]float64{
		{namespaces, "marex"}: {900, 14, 10, 16},
		{landlock, "marex"}:   {21, 21, 21, 21},
		{namespaces, "peer"}:  {10, 10, 10, 10},
		{namespaces, "nono"}:  {30},
	}
	if got := markdownRow(r, modes, results); got != "| `start` | a start | peer, 10.0 ms | 1.50× | 2.10×, **missed** | 2× |  |  |  | 3.00× |\n" {
		t.Errorf("the table's row is %s", got)
	}
	got := report(r, modes, results)
	want := `start: a start (4 rounds)
		              namespaces             landlock
		marex         15.0 ms (13.0 to 237.0) 21.0 ms (21.0 to 21.0)
		peer          10.0 ms (10.0 to 10.0) cannot run in a container
		absent        needs no-such-program  needs no-such-program
		ratio to peer 1.50×                  2.10×
		must reach    2×: met                2×: MISSED
		aim for       10 ms: MISSED          -`
	if words := func(text string) string { return strings.Join(strings.Fields(text), " ") }; words(got) != words(want) {
		t.Errorf("got:%s\nwant:\n%s", got, want)
	}
}

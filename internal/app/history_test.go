package app

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"marex/internal/records/store"
	"marex/runner"
)

func TestTheHistoryKeepsTheLatestEntriesWhole(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	records, err := store.New(t.TempDir(), t.TempDir())
	must(err)
	calls, err := runner.New(runner.Options{Workspace: records.Workspace()})
	must(err)
	defer calls.Close()
	h := &Host{Store: records, Runner: calls}

	var added []string
	for i := range 100 {
		added = append(added, fmt.Sprintf("%d \"é\"\n%s", i, strings.Repeat("x", 20_000)))
		must(h.AddHistory(added[i]))
	}
	must(h.AddHistory(strings.Repeat("x", maxHistoryEntry)))
	kept, err := h.History()
	must(err)
	if len(kept) < 10 || len(kept) > 26 || !slices.Equal(kept, added[len(added)-len(kept):]) {
		t.Errorf("the %d entries that were kept are not the latest", len(kept))
	}
}

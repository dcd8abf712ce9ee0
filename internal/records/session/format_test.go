package session

import (
	"os"
	"strings"
	"testing"

	"marex/internal/agent"
)

// Skipping the kinds of event that are not wanted must lose none that is.
func FuzzScanOfSomeKinds(f *testing.F) {
	text, err := os.ReadFile("testdata/v1.jsonl")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(string(text))
	f.Add(`{"v":1,"event":{"type":","mac":"` + strings.Repeat("a", 66))
	f.Fuzz(func(t *testing.T, text string) {
		count := func(kinds ...agent.Kind) (n int) {
			_, _ = scan(strings.NewReader(text), int64(len(text)), &chain{}, func(event agent.Event) {
				if event.Kind == agent.TurnEnd {
					n++
				}
			}, kinds...)
			return n
		}
		// A line that repeats "type" or escapes it is not one that marex wrote.
		plain := !strings.Contains(text, `\u`) && strings.Count(text, `{"v":1,"event":{"type":"`) == strings.Count(strings.ToLower(text), `"type"`)
		if some, all := count(agent.TurnEnd), count(); plain && some < all {
			t.Errorf("found %d of %d", some, all)
		}
	})
}

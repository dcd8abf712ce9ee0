package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/records/store"
	"marex/internal/testkit/must"
)

// The fixture must never be regenerated: it stands for the logs that users already have.
func TestVersion1(t *testing.T) {
	// The hashes depend on the workspace's path, and this one is the same everywhere. Nothing is written there.
	s := must.Get(store.New(t.TempDir(), "/"))
	for name, path := range map[string]string{
		"key":            filepath.Join(s.Root(), "key"),
		"audit.jsonl":    filepath.Join(s.Root(), "audit", "8a5edab282632443.jsonl"),
		"audit.head":     filepath.Join(s.StatePath(), "audit.head"),
		"metrics.json":   filepath.Join(s.StatePath(), "metrics.json"),
		"workspace.json": filepath.Join(s.StatePath(), "workspace.json"),
	} {
		must.Do(os.MkdirAll(filepath.Dir(path), 0o700))
		must.Do(os.WriteFile(path, must.Get(os.ReadFile("testdata/v1/"+name)), 0o600))
	}
	r := &rig{Log: New(s), t: t}
	r.wantIntact(4)

	var got strings.Builder
	must.Get(EachCall(s, Filter{Session: "4f1bbcdcbfa5"}, func(c *Entry) error {
		fmt.Fprintf(&got, "%s: %s, %s by %s, %s\n", c.Subject(), c.Level, c.Decision, c.DecidedBy, c.Ending())
		for _, fact := range slices.Concat(c.Grounds(), c.Effects(99)) {
			if fact.Label != "remembered" { // Its wording is not the format's.
				fmt.Fprintf(&got, "  %s: %s\n", fact.Label, fact.Text)
			}
		}
		return nil
	}))
	want := `npm install: medium, allow by level, exit 1
  reason: builds or tests
  jail: namespaces mode; workspace writable; reads /srv/data; may ask for hosts
  approval: host registry.example: always
  denied: /.env (read; a hidden name)
  contacted: registry.example:443
  changed: 1 created, 0 modified, 0 deleted
  created: package-lock.json
git reset --hard: dangerous, block by user, refused
  reason: git reset --hard: discards uncommitted work
  approval: tool Bash: refused
  feedback: stash instead
  refusal: The user refused.
`
	if got.String() != want {
		t.Errorf("got\n%s", &got)
	}
	metrics := []ToolMetrics{{Tool: "Bash", Calls: 2, Prompts: 2, Refusals: 1, Denials: 1, Time: 2 * time.Second}}
	if got := must.Get(Metrics(s)); !slices.Equal(got, metrics) {
		t.Errorf("metrics: %+v", got)
	}
	if known := must.Get(s.Known()); len(known) != 1 || known[0].Workspace() != "/" {
		t.Errorf("workspaces: %+v", known)
	}
	r.calls(1)
	r.wantIntact(6)
}

package usage

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"marex/internal/testkit/must"
)

// The fixture must never be regenerated: it stands for the files that users already have.
func TestVersion1(t *testing.T) {
	want := Totals{Turns: 2, Tokens: Tokens{Input: 15000, Output: 1000, Cached: 9000, CacheWrite: 1000}, LatencyMS: 7500, Cost: 0.5, PricedTurns: 1, UnpricedTurns: 1}
	s, _, path := newStore(t)
	must.Do(os.CopyFS(filepath.Dir(path), os.DirFS("testdata/v1")))

	db, rows := must.Get(openDatabase(must.Get(os.OpenFile(path, os.O_RDWR, 0)))), newTally()
	must.Do(db.turns(rows.add))
	db.close()
	if rows.all != want || query(path, "PRAGMA user_version") != "1" {
		t.Errorf("the database holds %+v", rows.all)
	}
	if got := must.Get(Load(s)); got.Totals != want || got.Models[0].Name != "large" || got.Sessions[0].Name != "4f1bbcdcbfa5" {
		t.Errorf("the log holds %+v", got)
	}
	var kept seal
	must.Do(json.Unmarshal(must.Get(os.ReadFile("testdata/v1/usage.seal")), &kept))
	if kept.Version != 1 || kept.Database.Size != must.Get(os.Stat("testdata/v1/usage.db")).Size() {
		t.Errorf("the seal holds %+v", kept)
	}
}

package usage

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"
	"golang.org/x/sys/unix"

	"marex/internal/records/store"
	"marex/internal/testkit/must"
)

// newStore returns a store, and the paths of its usage log and database.
func newStore(t testing.TB) (s *store.Store, log, db string) {
	s = must.Get(store.New(t.TempDir(), t.TempDir()))
	return s, filepath.Join(s.Workspace(), ".marex", logName), filepath.Join(s.Workspace(), ".marex", databaseName)
}

func turn() Turn {
	return Turn{Session: "s", Model: "m", Tokens: Tokens{Input: 100, Output: 10, Cached: 40}, LatencyMS: 1500}
}

// query opens a database the way that any other program would.
func query(path, sql string) string {
	conn := must.Get(sqlite3.Open(path))
	defer conn.Close()
	stmt, _, err := conn.Prepare(sql)
	must.Do(err)
	defer stmt.Close()
	if !stmt.Step() {
		must.Do(stmt.Err())
		return ""
	}
	return stmt.ColumnText(0)
}

func wantTurns(t *testing.T, s *store.Store, db string, n int64) {
	t.Helper()
	if got := must.Get(Load(s)); got.Turns != n || got.Input != 100*n {
		t.Errorf("the report has %+v, want %d turns", got.Totals, n)
	}
	if got := query(db, "SELECT sum(input_tokens) / 100 FROM turns"); got != Count(n) || query(db, "PRAGMA integrity_check") != "ok" {
		t.Errorf("the database has %s turns, want %d", got, n)
	}
}

func TestReport(t *testing.T) {
	s, _, db := newStore(t)
	if got := must.Get(Load(s)); got.Turns != 0 || len(must.Get(os.ReadDir(s.Workspace()))) > 0 {
		t.Fatal("an empty workspace has turns, or was changed")
	}
	first, second := turn(), turn()
	first.Time, second.Time = time.Date(2026, 3, 1, 23, 59, 0, 0, time.Local), time.Date(2026, 3, 2, 0, 1, 0, 0, time.Local)
	second.Model, second.Session, second.Output, second.Cost = "模型'); --\x1b[2J", "t", 2000, new(0.25)
	must.Do(Record(s, first))
	must.Do(Record(s, second))

	report := must.Get(Load(s))
	want := `Day                Turns  Input  Cached  Output  Wait/turn   Cost
2026-03-01             1    100      40      10       1.5s      -
2026-03-02             1    100      40   2,000       1.5s   0.25

Model              Turns  Input  Cached  Output  Wait/turn   Cost
模型'); --\x1b[2J      1    100      40   2,000       1.5s   0.25
m                      1    100      40      10       1.5s      -
Total                  2    200      80   2,010       1.5s  0.25+
A cost with + leaves out turns whose model had no price.
`
	if got := report.Text(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
	if report.Sessions[0].Name != "t" {
		t.Errorf("sessions: %+v", report.Sessions)
	}
	must.Do(os.Remove(db))
	if fromLog := must.Get(Load(s)); !bytes.Equal(must.Get(json.Marshal(fromLog)), must.Get(json.Marshal(report))) {
		t.Errorf("the log gives %+v, and the database %+v", fromLog, report)
	}
}

func TestCost(t *testing.T) {
	tokens := Tokens{Input: 10e6, Cached: 4e6, CacheWrite: 1e6, Output: 2e6}
	if got := *(&Price{Input: 3, Output: 15, Cached: new(0.5)}).Cost(tokens); got != 5*3+4*0.5+1*3+2*15 {
		t.Errorf("got %v", got)
	}
	if (*Price)(nil).Cost(tokens) != nil {
		t.Error("no price gave a cost")
	}
}

func TestASealedDatabaseIsKept(t *testing.T) {
	s, _, db := newStore(t)
	must.Do(Record(s, turn()))
	held := must.Get(os.Open(db))
	defer held.Close()
	var writers sync.WaitGroup
	for range 10 {
		writers.Go(func() { must.Do(Record(s, turn())) })
		writers.Go(func() { must.Get(Load(s)) })
	}
	writers.Wait()
	wantTurns(t, s, db, 11)
	if !os.SameFile(must.Get(held.Stat()), must.Get(os.Stat(db))) {
		t.Error("the database was rebuilt")
	}
}

func TestAnyOtherDatabaseIsRebuilt(t *testing.T) {
	instead := func(plant func(decoy, db string) error) func(decoy, db string) error {
		return func(decoy, db string) error { return errors.Join(os.Remove(db), plant(decoy, db)) }
	}
	for name, spoil := range map[string]func(decoy, db string) error{
		"missing":   func(_, db string) error { return os.Remove(db) },
		"garbage":   func(_, db string) error { return os.WriteFile(db, []byte("not a database"), 0o600) },
		"cut":       func(_, db string) error { return os.Truncate(db, 5000) },
		"edited":    func(_, db string) error { query(db, "UPDATE turns SET input_tokens = 7"); return nil },
		"foreign":   func(decoy, db string) error { return os.WriteFile(db, must.Get(os.ReadFile(decoy)), 0o600) },
		"link":      instead(os.Symlink),
		"hard link": instead(os.Link),
		"FIFO":      instead(func(_, db string) error { return unix.Mkfifo(db, 0o600) }),
		"sidecars": func(decoy, db string) error {
			return errors.Join(os.Symlink(decoy, db+"-wal"), os.Link(decoy, db+"-shm"), unix.Mkfifo(db+"-journal", 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, _, db := newStore(t)
			decoy := filepath.Join(t.TempDir(), "decoy.db")
			query(decoy, "CREATE VIEW turns AS WITH RECURSIVE endless(n) AS (SELECT 1 UNION ALL SELECT n FROM endless) SELECT n FROM endless")
			before := must.Get(os.ReadFile(decoy))
			must.Do(Record(s, turn()))
			// Before Linux 6.13, change times move in steps of up to 10 ms.
			time.Sleep(11 * time.Millisecond)
			must.Do(spoil(decoy, db))
			wantTurns(t, s, db, 1)
			must.Do(spoil(decoy, db))
			must.Do(Record(s, turn()))
			wantTurns(t, s, db, 2)
			if !bytes.Equal(must.Get(os.ReadFile(decoy)), before) {
				t.Error("the decoy was changed")
			}
		})
	}
}

func TestAnotherProgramsReadIsNotDisturbed(t *testing.T) {
	s, _, db := newStore(t)
	must.Do(Record(s, turn()))
	conn := must.Get(sqlite3.Open(db))
	defer conn.Close()
	must.Do(conn.Exec("BEGIN; SELECT count(*) FROM turns"))
	held := must.Get(os.Open(db))
	defer held.Close()
	must.Do(Record(s, turn()))
	wantTurns(t, s, db, 2)
	if os.SameFile(must.Get(held.Stat()), must.Get(os.Stat(db))) {
		t.Error("the file was written under the reader")
	}
}

func TestBadLinesAreCountedAndLoseNoGoodOne(t *testing.T) {
	s, log, db := newStore(t)
	must.Do(Record(s, turn()))
	good := strings.TrimSpace(string(must.Get(os.ReadFile(log))))
	with := func(old, changed string) string { return strings.Replace(good, old, changed, 1) + "\n" }
	padded := func(size int) string { return good + strings.Repeat(" ", size-len(good)) + "\n" }
	must.Do(os.WriteFile(log, []byte(padded(maxLine)+"\n"+padded(maxLine+1)+with(`"v":1`, `"v":2`)+with(":100,", ":-1,")+
		with(":100,", ":100000000001,")+with(`"m"`, `"`+strings.Repeat("m", maxName+1)+`"`)+good[:30]), 0o600))
	must.Do(Record(s, turn()))
	wantTurns(t, s, db, 2)
	if got := must.Get(Load(s)); got.SkippedLines != 6 || !strings.Contains(got.Text(), "left out: 6") {
		t.Errorf("skipped %d lines", got.SkippedLines)
	}
}

func TestAHugeLogIsRefusedAndKept(t *testing.T) {
	s, log, _ := newStore(t)
	must.Do(Record(s, turn()))
	must.Do(os.Truncate(log, maxLog+1))
	_, loadErr := Load(s)
	for _, err := range []error{loadErr, Record(s, turn())} {
		if err == nil || !strings.Contains(err.Error(), "larger than 256 MiB") || must.Get(os.Stat(log)).Size() != maxLog+1 {
			t.Errorf("got %v", err)
		}
	}
}

func TestALogThatAnEditorSaved(t *testing.T) {
	s, log, db := newStore(t)
	must.Do(Record(s, turn()))
	line := strings.TrimSpace(string(must.Get(os.ReadFile(log))))
	must.Do(os.WriteFile(log, []byte("\uFEFF"+line+"\r\n"+line), 0o600))
	must.Do(Record(s, turn()))
	wantTurns(t, s, db, 3)
}

func FuzzTurns(f *testing.F) {
	f.Add(string(must.Get(json.Marshal(line{version, Turn{Time: time.Unix(1, 0), Cost: new(1.0)}}))) + "\n{\"v\":1")
	f.Add(`{"v":1,"time":"9999-12-31T23:59:59-23:00","model":"\u001b","inputTokens":1e3}`)
	f.Fuzz(func(t *testing.T, text string) {
		sums := newTally()
		must.Get(readTurns(strings.NewReader(text), sums.add))
		report := Report{Totals: sums.all, Models: sums.models.sorted(func(_, _ Group) int { return 0 })}
		must.Get(json.Marshal(report))
		if report.Input < 0 || strings.Contains(report.Text(), "\x1b") {
			t.Errorf("got %+v", report)
		}
	})
}

func TestRepliesAddUpToTurns(t *testing.T) {
	s, _, db := newStore(t)
	begun := map[string]bool{}
	reply := func(id string, tokens Tokens, cost float64) {
		defer func() { begun[id] = true }()
		must.Do(Record(s, Turn{Session: "s", ID: id, Continues: begun[id], Model: "m", Tokens: tokens, LatencyMS: 10, Cost: &cost}))
	}
	reply("a", Tokens{}, 0)
	if got := must.Get(Load(s)); got.CostText() != "unknown" || !strings.Contains(got.Text(), "reported no usage") {
		t.Errorf("a reply without usage:\n%s", got.Text())
	}
	reply("b", Tokens{Input: 100, Output: 1}, 0.25)
	reply("a", Tokens{Input: 100, Cached: 5}, 0.5)
	reply("a", Tokens{Input: 100, CacheWrite: 7}, 1)
	reply("b", Tokens{}, 0)
	want := Totals{Turns: 2, Tokens: Tokens{300, 1, 5, 7}, LatencyMS: 50, Cost: 1.75, PricedTurns: 2, Unreported: 2}
	for _, source := range []string{"database", "log", "rebuilt database"} {
		if got := must.Get(Load(s)); got.Totals != want || got.CostText() != "1.75+" || query(db, "SELECT count(*) FROM turns") != "2" {
			t.Errorf("the %s gives %+v", source, got.Totals)
		}
		if source == "database" {
			must.Do(os.Remove(db))
		}
	}
}

func TestTheCostliestModelComesFirstAndNoneIsDropped(t *testing.T) {
	s, _, _ := newStore(t)
	for i := range 25 {
		must.Do(Record(s, Turn{Model: Count(int64(i)), Tokens: Tokens{Input: 1e6}, Cost: new(0.01)}))
	}
	must.Do(Record(s, Turn{Model: "dear", Tokens: Tokens{Input: 1}, Cost: new(99.0)}))
	report := must.Get(Load(s))
	top := Top(report.Models, textModels)
	if rest := top[textModels]; top[0].Name != "dear" || rest.Name != "(6 others)" || rest.Input != 6e6 || !strings.Contains(report.Text(), rest.Name) {
		t.Errorf("got\n%s", report.Text())
	}
}

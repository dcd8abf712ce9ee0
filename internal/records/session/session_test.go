package session

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"marex/internal/agent"
	"marex/internal/records/store"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t testing.TB, workspace string) *store.Store {
	s, err := store.New(t.TempDir(), workspace)
	must(t, err)
	return s
}

func pathOf(s *store.Store, id string) string {
	return filepath.Join(s.Workspace(), ".marex", "sessions", id+extension)
}

func read(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

func plant(t testing.TB, s *store.Store, id, content string) {
	must(t, os.MkdirAll(filepath.Dir(pathOf(s, id)), 0o700))
	must(t, os.WriteFile(pathOf(s, id), []byte(content), 0o600))
}

func turn(text string) agent.Event { return agent.Event{Kind: agent.TurnStart, Text: text} }

// finish appends a turn for each text, and closes the log.
func finish(t testing.TB, log *Log, texts ...string) string {
	t.Helper()
	for _, text := range texts {
		must(t, log.Append(turn(text)))
	}
	must(t, log.Close())
	return log.ID()
}

// reopen resumes a session, and returns the texts of its events.
func reopen(t *testing.T, s *store.Store, id string) (log *Log, texts []string, notice string) {
	t.Helper()
	log, past, notice, err := Resume(s, id)
	must(t, err)
	t.Cleanup(func() { log.Close() })
	for _, event := range past {
		texts = append(texts, event.Text)
	}
	return log, texts, notice
}

func TestTheLatestSessionIsCarriedOn(t *testing.T) {
	s := newStore(t, t.TempDir())
	if _, _, _, err := Resume(s, ""); !errors.Is(err, ErrNone) {
		t.Fatalf("with no session: %v", err)
	}
	finish(t, New(s))
	if entries, _ := os.ReadDir(s.Workspace()); len(entries) > 0 {
		t.Error("a session without events left a file")
	}
	older, newer := finish(t, New(s), "old"), finish(t, New(s), "one\n  <two>", "b")
	must(t, os.Chtimes(pathOf(s, older), time.Time{}, time.Now().Add(-time.Hour)))
	before := read(t, pathOf(s, newer))

	log, texts, notice := reopen(t, s, "")
	if finish(t, log, "c") != newer || !slices.Equal(texts, []string{"one\n  <two>", "b"}) || notice != "" {
		t.Errorf("resumed %s with %q and %q", log.ID(), texts, notice)
	}
	if !strings.HasPrefix(read(t, pathOf(s, newer)), before) {
		t.Error("earlier lines were rewritten")
	}
	infos, err := List(s)
	want := []Info{{ID: newer, Title: "one <two>", Turns: 3, Signed: true}, {ID: older, Title: "old", Turns: 1, Signed: true}}
	if err != nil || !reflect.DeepEqual(infos, want) {
		t.Errorf("listed %+v, %v", infos, err)
	}
	if log, _, _ := reopen(t, s, older[:8]); log.ID() != older {
		t.Errorf("a prefix of %s opened %s", older, log.ID())
	}
}

func TestAFileWithNoEventIsNotListed(t *testing.T) {
	s := newStore(t, t.TempDir())
	id := finish(t, New(s), "kept")
	plant(t, s, "empty", "")
	plant(t, s, "torn", read(t, pathOf(s, id))[:20])
	infos, err := List(s)
	if must(t, err); len(infos) != 1 || infos[0].ID != id {
		t.Errorf("listed %+v", infos)
	}
}

func TestBadNames(t *testing.T) {
	s := newStore(t, t.TempDir())
	plant(t, s, "ab1", "")
	plant(t, s, "ab2", "")
	plant(t, s, "../up", "")
	for id, want := range map[string]string{"ab": "2 sessions", "zz": "no session", "../up": "no session"} {
		if _, _, _, err := Resume(s, id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", id, err)
		}
	}
}

func TestALineTornAnywhereLosesNothingElse(t *testing.T) {
	s := newStore(t, t.TempDir())
	id := finish(t, New(s), "a", "b")
	whole := read(t, pathOf(s, id))
	for end := strings.Index(whole, "\n"); end < len(whole); end++ {
		plant(t, s, id, whole[:end])
		log, _, _ := reopen(t, s, "")
		finish(t, log, "c")
		want := []string{"a", "c"}
		if end == len(whole)-1 {
			want = []string{"a", "b", "c"}
		}
		log, texts, notice := reopen(t, s, "")
		if finish(t, log) != id || !slices.Equal(texts, want) || notice != "" {
			t.Fatalf("torn at byte %d: %q, %q", end, texts, notice)
		}
	}
}

func TestUnsignedSessionsOpenOnlyByName(t *testing.T) {
	for name, change := range map[string]func(lines []string) []string{
		"altered":   func(l []string) []string { return []string{l[0], strings.Replace(l[1], `"b"`, `"x"`, 1), l[2]} },
		"removed":   func(l []string) []string { return []string{l[0], l[2]} },
		"garbled":   func(l []string) []string { return []string{l[0], l[1][1:], l[2]} },
		"reordered": func(l []string) []string { return []string{l[0], l[2], l[1]} },
		"added":     func(l []string) []string { return append(l, `{"v":1,"event":{"type":"turn_start"}}`) },
		"foreign":   nil,
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore(t, t.TempDir())
			id := finish(t, New(s), "a", "b", "c")
			if change == nil {
				s = newStore(t, s.Workspace())
			} else {
				plant(t, s, id, strings.Join(change(strings.Split(read(t, pathOf(s, id)), "\n")), "\n"))
			}
			if _, _, _, err := Resume(s, ""); !errors.Is(err, ErrNone) || !strings.Contains(err.Error(), id) {
				t.Errorf("as the latest: %v", err)
			}
			before := read(t, pathOf(s, id))
			log, texts, notice := reopen(t, s, id)
			if finish(t, log, "d") == id || texts[0] != "a" || !strings.Contains(notice, "not signed") || read(t, pathOf(s, id)) != before {
				t.Errorf("by name: %q, %q", texts, notice)
			}
			if _, copied, _ := reopen(t, s, ""); !slices.Equal(copied, append(texts, "d")) {
				t.Errorf("the copy holds %q", copied)
			}
		})
	}
}

func TestARenamedSessionIsUnsigned(t *testing.T) {
	s := newStore(t, t.TempDir())
	id := finish(t, New(s), "a")
	must(t, os.Chtimes(pathOf(s, id), time.Time{}, time.Now().Add(-time.Hour)))
	plant(t, s, "copy", read(t, pathOf(s, id)))
	if log, _, notice := reopen(t, s, ""); log.ID() != id || !strings.Contains(notice, "copy was passed over") {
		t.Errorf("resumed %s with %q", log.ID(), notice)
	}
}

func TestASessionHasOneWriter(t *testing.T) {
	s := newStore(t, t.TempDir())
	first := New(s)
	must(t, first.Append(turn("a")))
	second, _, notice := reopen(t, s, first.ID())
	if finish(t, second, "b") == finish(t, first, "c") || !strings.Contains(notice, "already open") {
		t.Fatalf("the second writer got %q", notice)
	}
	for id, want := range map[string][]string{first.ID(): {"a", "c"}, second.ID(): {"a", "b"}} {
		if _, texts, notice := reopen(t, s, id); !slices.Equal(texts, want) || notice != "" {
			t.Errorf("got %q and %q, want %q", texts, notice, want)
		}
	}
}

func TestPlantedFilesAreNotUsed(t *testing.T) {
	s := newStore(t, t.TempDir())
	id := finish(t, New(s), "a")
	target := filepath.Join(t.TempDir(), "target")
	must(t, os.WriteFile(target, []byte(read(t, pathOf(s, id))), 0o600))
	must(t, os.Symlink(target, pathOf(s, "link")))
	must(t, unix.Mkfifo(pathOf(s, "fifo"), 0o600))
	plant(t, s, "huge", "")
	must(t, os.Truncate(pathOf(s, "huge"), maxFile+1))
	plant(t, s, "newer", `{"v":2}`)
	for name, want := range map[string]string{"link": "symbolic link", "fifo": "not a regular file", "huge": "256 MiB", "newer": "newer marex"} {
		if _, _, _, err := Resume(s, name); err == nil || !strings.Contains(err.Error(), want) || readsTurns(s, name) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if log, _, _ := reopen(t, s, ""); log.ID() != id {
		t.Errorf("resumed %s", log.ID())
	}
}

func TestEventsThatCouldNotBeWrittenAreWrittenLater(t *testing.T) {
	s := newStore(t, t.TempDir())
	elsewhere, local := t.TempDir(), filepath.Join(s.Workspace(), ".marex")
	must(t, os.Symlink(elsewhere, local))
	log := New(s)
	if err := log.Append(turn("a")); !errors.Is(err, store.ErrPlanted) {
		t.Fatalf("through a link: %v", err)
	}
	must(t, os.Remove(elsewhere)) // It is still empty.
	must(t, os.Remove(local))
	if err := log.Append(turn(strings.Repeat("x", maxLine))); !errors.Is(err, errTooLarge) {
		t.Errorf("a huge event: %v", err)
	}
	if _, texts, _ := reopen(t, s, finish(t, log, "b")); !slices.Equal(texts, []string{"a", "b"}) {
		t.Errorf("got %.20q", texts)
	}
}

func TestVersion1Fixture(t *testing.T) {
	s := newStore(t, t.TempDir())
	must(t, os.Mkdir(s.Root(), 0o700))
	must(t, os.WriteFile(filepath.Join(s.Root(), "key"), fmt.Appendf(nil, "marex-key-v1:%064d\n", 0), 0o600))
	plant(t, s, "0123456789ab", read(t, "testdata/v1.jsonl"))
	_, past, notice, err := Resume(s, "")
	if err != nil || notice != "" || len(past) != 7 {
		t.Fatalf("%d events, %q, %v", len(past), notice, err)
	}
	if call := past[2].Message.Calls[0]; call.Name != "Read" || past[3].Call.Subject() != "go.mod" ||
		past[4].Call.ID != call.ID || !strings.Contains(past[4].Result.Output, "module") || past[6].Summary.Usage.Input != 200 {
		t.Errorf("got %+v", past)
	}
}

func FuzzScan(f *testing.F) {
	f.Add(read(f, "testdata/v1.jsonl"))
	f.Add("null\n{\"v\":1,\"event\":{\"type\":\"tool_end\",\"call\":{}}}\n{\"v\":1,\"ev")
	key, err := newStore(f, f.TempDir()).Key(store.Create)
	must(f, err)
	f.Fuzz(func(t *testing.T, content string) {
		var past []agent.Event
		c := newChain(key, "id")
		if signed, _ := scan(strings.NewReader(content), int64(len(content)), &c, func(e agent.Event) { past = append(past, e) }); signed {
			t.Error("it passed as signed")
		}
		agent.New(agent.Options{Past: past})
	})
}

func BenchmarkResume(b *testing.B) {
	s := newStore(b, b.TempDir())
	id := finish(b, New(s), slices.Repeat([]string{strings.Repeat("x", 1000)}, 10_000)...)
	for b.Loop() {
		log, _, _, err := Resume(s, id)
		must(b, err)
		must(b, log.Close())
	}
}

func readsTurns(s *store.Store, id string) bool {
	turns, _, _ := Turns(s, id)
	return len(turns) > 0
}

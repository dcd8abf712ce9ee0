package audit

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/records/store"
	"marex/internal/testkit/must"
)

func TestTamperingIsFoundAndStaysFound(t *testing.T) {
	edit := func(change func([]string) []string) func(*rig) { return func(r *rig) { r.edit(change) } }
	cutTail := edit(func(l []string) []string { return l[:4] })
	for _, test := range []struct {
		name    string
		tamper  func(*rig)
		line    int64
		problem string
	}{
		{"altered", edit(func(l []string) []string { l[2] = strings.Replace(l[2], "make test", "true", 1); return l }), 3, "record 3 was altered"},
		{"lengthened", edit(func(l []string) []string { l[2] = strings.Replace(l[2], "make", "make more", 1); return l }), 3, "record 3 was altered"},
		{"garbled", edit(func(l []string) []string { l[1] = "{}\n"; return l }), 2, "not a whole record"},
		{"first removed", edit(func(l []string) []string { return l[1:] }), 1, "record 1 should come here"},
		{"middle removed", edit(func(l []string) []string { return slices.Delete(l, 2, 4) }), 3, "records 3 to 4 should come here"},
		{"swapped", edit(func(l []string) []string { l[1], l[2] = l[2], l[1]; return l }), 2, "record 2 should come here"},
		{"repeated", edit(func(l []string) []string { return append(l, l[5]) }), 7, "moved or repeated"},
		{"end removed", cutTail, 5, "records 5 to 6"},
		{"end torn", edit(func(l []string) []string { l[5] = l[5][:50]; return l }), 6, "not a whole record"},
		{"emptied", edit(func([]string) []string { return nil }), 1, "records 1 to 6"},
		{"log removed", func(r *rig) { must.Do(os.RemoveAll(filepath.Dir(r.path))) }, 1, "the log was removed"},
		{"end and head removed", func(r *rig) { cutTail(r); must.Do(os.Remove(r.headPath)) }, 5, "the head"},
		{"end removed and head edited", func(r *rig) {
			cutTail(r)
			must.Do(os.WriteFile(r.headPath, bytes.Replace(must.Get(os.ReadFile(r.headPath)), []byte(`"seq":6`), []byte(`"seq":4`), 1), 0o600))
		}, 5, "the head"},
		{"key replaced", func(r *rig) { must.Do(os.Remove(r.store.Root() + "/key")); must.Get(r.store.Key(store.Create)) }, 1, "not signed by this key"},
		{"an older log put back", func(r *rig) {
			older := r.text()
			must.Do(os.Remove(r.path))
			must.Do(os.Remove(r.headPath))
			r.calls(3)
			r.put(older)
		}, 6, "the log was replaced"},
		{"another workspace's log and head", func(r *rig) {
			other := must.Get(store.New(filepath.Dir(r.store.Root()), r.t.TempDir()))
			(&rig{Log: New(other)}).calls(3)
			must.Do(os.Rename(filepath.Join(filepath.Dir(r.path), logName(other)), r.path))
			must.Do(os.Rename(filepath.Join(other.StatePath(), headName), r.headPath))
		}, 1, "not signed by this key"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := newRig(t)
			r.calls(3)
			r.wantIntact(6)
			test.tamper(r)
			faults := must.Get(Verify(r.store)).Faults
			if len(faults) == 0 || faults[0].Line != test.line || !strings.Contains(faults[0].Problem, test.problem) {
				t.Fatalf("want %q at line %d, got %+v", test.problem, test.line, faults)
			}
			r.calls(1)
			if len(must.Get(Verify(r.store)).Faults) == 0 {
				t.Error("further records hid it")
			}
			if calls := must.Get(Find(r.store, Search{Limit: 1, Patience: time.Hour})).Calls; len(calls) != 1 || calls[0].ID != "0" || calls[0].Outcome == nil {
				t.Errorf("the call after it was not recorded: %+v", calls)
			}
		})
	}
}

func TestEveryByteIsCovered(t *testing.T) {
	r := newRig(t)
	r.calls(1)
	for _, path := range []string{r.path, r.headPath} {
		text := must.Get(os.ReadFile(path))
		for i := range text {
			changed := slices.Clone(text)
			changed[i] ^= 0x20 >> (i % 6)
			must.Do(os.WriteFile(path, changed, 0o600))
			if v := must.Get(Verify(r.store)); len(v.Faults) == 0 && (path == r.path || text[i] != '\n') {
				t.Fatalf("a change to byte %d of %s went unseen", i, path)
			}
		}
		must.Do(os.WriteFile(path, text, 0o600))
	}
	r.wantIntact(2)
}

func TestFaultsAreBounded(t *testing.T) {
	r := newRig(t)
	r.calls(1)
	r.put(append(r.text(), strings.Repeat("junk\n", maxFaults+1)...))
	if v := must.Get(Verify(r.store)); len(v.Faults) != maxFaults || v.MoreFaults != 1 {
		t.Errorf("got %d and %d more", len(v.Faults), v.MoreFaults)
	}
}

func TestVerifyAllocatesNothingForEachRecord(t *testing.T) {
	r := newRig(t)
	r.calls(1000)
	if allocations := testing.AllocsPerRun(1, func() { r.wantIntact(2000) }); allocations > 500 {
		t.Errorf("2,000 records took %v allocations", allocations)
	}
}

func FuzzLog(f *testing.F) {
	r := newRig(f)
	r.calls(2)
	genuine, head := r.text(), must.Get(os.ReadFile(r.headPath))
	f.Add(genuine[:len(genuine)/2])
	f.Add(bytes.ReplaceAll(genuine, []byte(`"time":"`), []byte(`"time":"\`)))
	f.Add([]byte(numberField + "1" + macField + strings.Repeat("0", 64) + "\"}\n\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		r.put(text)
		must.Do(os.WriteFile(r.headPath, head, 0o600))
		must.Get(Export(io.Discard, r.store, Filter{}))
		must.Get(Find(r.store, Search{Filter: Filter{Text: "é"}, Limit: 9, Patience: time.Hour}))
		r.calls(1)
		if len(must.Get(Verify(r.store)).Faults) == 0 && !bytes.HasPrefix(text, genuine) {
			t.Errorf("%q passed", text)
		}
	})
}

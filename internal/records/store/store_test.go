package store

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"marex/internal/testkit/must"
)

func newStore(t *testing.T) *Store { return must.Get(New(t.TempDir(), t.TempDir())) }

func local(t *testing.T, s *Store) *Dir {
	dir := must.Get(s.Local(Create))
	t.Cleanup(func() { dir.Close() })
	return dir
}

func TestLookingCreatesNothing(t *testing.T) {
	s := newStore(t)
	for _, open := range []func(Access) (*Dir, error){s.Audit, s.State, s.Local, s.Sessions} {
		if _, err := open(Existing); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, want a missing folder", err)
		}
	}
	if _, err := s.Key(Existing); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v, want a missing key", err)
	}
	if left := append(must.Get(os.ReadDir(filepath.Dir(s.Root()))), must.Get(os.ReadDir(s.Workspace()))...); len(left) > 0 {
		t.Errorf("created %v", left)
	}
}

func TestEverythingIsPrivateAndIgnored(t *testing.T) {
	s := newStore(t)
	shipped := filepath.Join(s.Workspace(), ".marex")
	must.Do(os.MkdirAll(shipped+"/sessions", 0o755))
	must.Do(os.WriteFile(shipped+"/.gitignore", []byte("*\n!sessions/\n"), 0o644))
	must.Do(os.WriteFile(shipped+"/usage.jsonl", nil, 0o644))

	for _, open := range []func(Access) (*Dir, error){s.Audit, s.State, s.Sessions} {
		must.Get(open(Create)).Close()
	}
	must.Get(s.Key(Create))
	must.Get(local(t, s).Append("usage.jsonl")).Close()

	for _, root := range []string{s.Root(), shipped} {
		must.Do(filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			if mode := info.Mode(); mode != 0o600 && mode != fs.ModeDir|0o700 {
				t.Errorf("%s has mode %v", path, mode)
			}
			return err
		}))
	}
	if got := string(must.Get(os.ReadFile(shipped + "/.gitignore"))); got != "*\n" {
		t.Errorf(".gitignore holds %q", got)
	}
	if known := must.Get(s.Known()); len(known) != 1 || *known[0] != *s {
		t.Errorf("Known() = %v, want only %v", known, s)
	}
}

func TestPlantedFilesRedirectNothing(t *testing.T) {
	for kind, plant := range map[string]func(decoy, path string) error{
		"link":        os.Symlink,
		"broken link": func(decoy, path string) error { return os.Symlink(decoy+".new", path) },
		"hard link":   os.Link,
		"FIFO":        func(_, path string) error { return unix.Mkfifo(path, 0o600) },
		"folder":      func(_, path string) error { return os.Mkdir(path, 0o700) },
	} {
		t.Run(kind, func(t *testing.T) {
			dir, outside := local(t, newStore(t)), t.TempDir()
			decoy := outside + "/decoy"
			must.Do(os.WriteFile(decoy, []byte("untouched"), 0o644))
			before := must.Get(os.Stat(decoy)).Mode()
			must.Do(plant(decoy, dir.join("planted")))
			must.Get(dir.CreateNew("ordinary")).Close()

			for _, open := range []func(string) (*os.File, error){dir.Open, dir.Append, dir.Update} {
				if _, err := open("planted"); !errors.Is(err, ErrPlanted) {
					t.Errorf("got %v, want ErrPlanted", err)
				}
				must.Get(open("ordinary")).Close()
			}
			if err := dir.Replace("planted", []byte("new")); (err != nil) != (kind == "folder") {
				t.Errorf("Replace: %v", err)
			}
			if string(must.Get(os.ReadFile(decoy))) != "untouched" || must.Get(os.Stat(decoy)).Mode() != before || len(must.Get(os.ReadDir(outside))) != 1 {
				t.Error("something outside was changed")
			}
			if names := must.Get(dir.Names()); !slices.Equal(names, []string{".gitignore", "ordinary", "planted"}) {
				t.Errorf("the folder holds %v", names)
			}
		})
	}
}

func TestLinkedFoldersAreRefused(t *testing.T) {
	for _, name := range []string{".marex", ".marex/sessions"} {
		s, outside := newStore(t), t.TempDir()
		path := filepath.Join(s.Workspace(), name)
		must.Do(os.MkdirAll(filepath.Dir(path), 0o700))
		must.Do(os.Symlink(outside, path))
		if _, err := s.Sessions(Create); !errors.Is(err, ErrPlanted) || len(must.Get(os.ReadDir(outside))) > 0 {
			t.Errorf("%s: got %v, want ErrPlanted and an empty target", name, err)
		}
	}
}

func TestTheUsersOwnFolderMayBeLinked(t *testing.T) {
	home, elsewhere := t.TempDir(), t.TempDir()
	must.Do(os.Symlink(elsewhere, home+"/.marex"))
	s := must.Get(New(home, t.TempDir()))
	key := must.Get(s.Key(Create))
	must.Do(os.Link(elsewhere+"/key", home+"/backup"))
	if *must.Get(s.Key(Existing)) != *key {
		t.Error("the key changed")
	}
}

func TestNamesStayInTheFolder(t *testing.T) {
	dir := local(t, newStore(t))
	for _, name := range []string{"", ".", "..", "../x", dir.join("x"), "a/b"} {
		if _, err := dir.Append(name); !errors.Is(err, fs.ErrInvalid) {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestRacersShareOneKey(t *testing.T) {
	s := newStore(t)
	var keys [16]Key
	var racers sync.WaitGroup
	for i := range keys {
		racers.Go(func() { keys[i] = *must.Get(s.Key(Create)) })
	}
	racers.Wait()
	if distinct := slices.Compact(keys[:]); len(distinct) != 1 || distinct[0] == (Key{}) {
		t.Fatalf("got %d keys", len(distinct))
	}
	if bytes.Equal(keys[0].MAC("a").Sum(nil), keys[0].MAC("b").Sum(nil)) {
		t.Error("two purposes share a key")
	}
}

func TestADamagedKeyIsNotReplaced(t *testing.T) {
	s := newStore(t)
	key := must.Get(s.Key(Create))
	path := s.Root() + "/key"
	text := must.Get(os.ReadFile(path))
	must.Do(os.WriteFile(path, bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")), 0o600))
	if *must.Get(s.Key(Create)) != *key {
		t.Error("CRLF changed the key")
	}
	must.Do(os.WriteFile(path, text[:40], 0o600))
	if _, err := s.Key(Create); err == nil || !strings.Contains(err.Error(), "damaged") || len(must.Get(os.ReadFile(path))) != 40 {
		t.Errorf("got %v", err)
	}
}

func TestAHeldLockEndsInAnError(t *testing.T) {
	dir := local(t, newStore(t))
	first, second := must.Get(dir.Append("f")), must.Get(dir.Append("f"))
	unlock := must.Get(Lock(first))
	if _, err := lockWithin(second, unix.LOCK_SH, time.Millisecond); !errors.Is(err, ErrBusy) {
		t.Errorf("got %v, want ErrBusy", err)
	}
	unlock()
	must.Get(Lock(second))()
}

func TestATornLineGarblesNoOther(t *testing.T) {
	dir := local(t, newStore(t))
	file := must.Get(dir.Append("f"))
	must.Do(AppendLine(file, []byte("one")))
	must.Get(file.WriteString("tw"))
	must.Do(AppendLine(file, []byte("three")))
	if got := string(must.Get(dir.ReadFile("f", 99))); got != "one\ntw\nthree\n" {
		t.Errorf("got %q", got)
	}
}

func TestEachLineAgreesWithSplitting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		limit := rapid.IntRange(1, 30).Draw(t, "limit")
		text := rapid.StringMatching(`(a{0,40}\n){0,6}b{0,40}`).Draw(t, "text")
		want := slices.Collect(strings.Lines(text))
		must.Do(EachLine(strings.NewReader(text), limit, func(got Line) error {
			content, whole := strings.CutSuffix(want[0], "\n")
			long := len(content) > limit
			if got.Size != int64(len(want[0])) || got.Torn == whole || long != (got.Text == nil) || !long && string(got.Text) != content {
				t.Fatalf("got %+v for %q", got, want[0])
			}
			want = want[1:]
			return nil
		}))
		if len(want) > 0 {
			t.Fatalf("missed %q", want)
		}
	})
}

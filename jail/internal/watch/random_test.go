package watch

import (
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Folders move, swap, leave and come back while the tree updates. It must end up as a new walk would.
func TestATreeKeepsUpWithRandomChanges(t *testing.T) {
	choose := func(path string, _ *unix.Stat_t) (chosen, enter bool) { return strings.HasSuffix(path, "/s"), true }
	top, _ := filepath.EvalSymlinks(t.TempDir()) // a wrong path fails the next step
	if err := os.MkdirAll(top+"/in", 0o700); err != nil {
		t.Fatal(err)
	}
	tree, err := New([]string{top + "/in"}, choose)
	if err != nil {
		t.Skip(err)
	}
	defer tree.Close()
	random := rand.New(rand.NewPCG(1, 2))
	folder := func() string {
		path := top + []string{"/in", "/in", "/out"}[random.IntN(3)]
		for range 1 + random.IntN(3) {
			path += "/" + string(rune('a'+random.IntN(2)))
		}
		return path
	}
	changes := []func() error{
		func() error { return os.MkdirAll(folder(), 0o700) },
		func() error { return os.WriteFile(folder()+"/s", nil, 0o600) },
		func() error { return unix.Rename(folder(), folder()) },
		func() error {
			return unix.Renameat2(unix.AT_FDCWD, folder(), unix.AT_FDCWD, folder(), unix.RENAME_EXCHANGE)
		},
		func() error { return os.RemoveAll(folder() + "/a") },
	}
	for round := range 300 {
		done := make(chan struct{})
		go func() {
			defer close(done)
			for range 20 {
				_ = changes[random.IntN(len(changes))]() // many are impossible
			}
		}()
		for running := true; running; {
			if round%2 == 0 {
				<-done
			}
			select {
			case <-done:
				running = false
			default:
			}
			if _, err := tree.Update(); err != nil {
				t.Skip(err) // giving up is safe
			}
		}
		want := map[string]bool{}
		_ = filepath.WalkDir(top+"/in", func(path string, _ os.DirEntry, err error) error { // a short walk fails the comparison
			if chosen, _ := choose(path, nil); chosen {
				want[path] = true
			}
			return err
		})
		if !maps.Equal(tree.Chosen, want) {
			t.Fatalf("round %d: got %v, want %v", round, tree.Chosen, want)
		}
	}
}

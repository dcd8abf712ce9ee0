package realpath_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"marex/jail/realpath"
)

func tree(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	if err == nil {
		err = os.MkdirAll(root+"/a/b", 0o755)
	}
	for symlink, target := range map[string]string{"up": "a/b/..", "a/down": "b/", "a/b/top": root, "loop": "loop", "dangling": "a/new"} {
		err = errors.Join(err, os.Symlink(target, root+"/"+symlink))
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestAnExistingPathResolvesAsInTheStandardLibrary(t *testing.T) {
	root, random := tree(t), rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "b", "up", "down", "top", ".", "..", ""}
	compared := 0
	for range 2000 {
		path := "."
		for range random.IntN(6) {
			path += "/" + names[random.IntN(len(names))]
		}
		want, err := filepath.EvalSymlinks(root + "/" + path)
		if err != nil {
			continue
		}
		compared++
		if got, err := realpath.Resolve(root, path, nil); got != want || err != nil {
			t.Fatalf("%s: got %s, %v; want %s", path, got, err, want)
		}
	}
	if compared < 500 {
		t.Errorf("only %d paths existed", compared)
	}
}

func TestMissingNamesLoopsAndDeclinedSymlinks(t *testing.T) {
	root := tree(t)
	notDown := func(symlink, _ string) bool { return !strings.HasSuffix(symlink, "/down") }
	for _, c := range []struct {
		path, want string
		err        error
	}{
		{"dangling/file", "/a/new/file", nil},
		{root + "/up/down/file", "/a/down/file", nil},
		{"loop/file", "/loop/file", syscall.ELOOP},
	} {
		if got, err := realpath.Resolve(root, c.path, notDown); got != root+c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %s, %v; want %s, %v", c.path, got, err, root+c.want, c.err)
		}
	}
}

package testhost

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Folder makes a temporary folder that belongs to the user, and returns its link-free path.
// It is removed when the test ends.
func (u User) Folder(t testing.TB) string {
	t.Helper()
	//nolint:usetesting // t.TempDir lies in a folder that another user cannot enter, and is too long for a socket.
	dir, err := os.MkdirTemp("", "marex-test-")
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// Go's module cache, for one, has folders without write permission.
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	u.Own(t, dir)
	return dir
}

// Own gives the user a file, or a folder with all that it holds.
func (u User) Own(t testing.TB, root string) {
	t.Helper()
	if u == Self() {
		return
	}
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, u.UID, u.GID)
	})
	if err != nil {
		t.Fatal(err)
	}
}

// placeVariable tells a test binary that [Each] started which subtest it is there to run.
const placeVariable = "MAREX_TEST_PLACE"

// Each runs body as a subtest in each of [Places], for tests that call a library and not a program.
// Each subtest runs in a new process of the test binary, with HOME set to an empty folder.
// That process runs the calling test again from its start, so do the set-up inside body.
func Each(t *testing.T, body func(t *testing.T, place Place), hosts ...Host) {
	t.Helper()
	if name := os.Getenv(placeVariable); name != "" {
		for _, host := range Places(hosts...) {
			if place := (Place{Self(), host.Host}); place.String() == name {
				t.Run(name, func(t *testing.T) { body(t, place) })
				return
			}
		}
		t.Fatalf("there is no place named %s", name)
	}
	for _, place := range Places(hosts...) {
		t.Run(place.String(), place.rerun)
	}
}

// rerun runs the current test in the place, and passes or skips or fails as it does.
func (p Place) rerun(t *testing.T) {
	levels := strings.Split(t.Name(), "/")
	for i, level := range levels {
		levels[i] = "^" + regexp.QuoteMeta(level) + "$"
	}
	home := p.User.Folder(t)
	cmd := exec.CommandContext(t.Context(), selfExe, "-test.v", "-test.run="+strings.Join(levels, "/"))
	if testing.Short() {
		cmd.Args = append(cmd.Args, "-test.short")
	}
	cmd.Env = append(os.Environ(), placeVariable+"="+p.String(), "HOME="+home, "XDG_CONFIG_HOME=", "XDG_CACHE_HOME=")
	output, err := p.Wrap(cmd).CombinedOutput()
	switch text := string(output); {
	case err == nil && strings.Contains(text, "--- SKIP: "+t.Name()+" ("):
		t.Skip(text)
	case err != nil || !strings.Contains(text, "--- PASS: "+t.Name()+" ("):
		t.Fatalf("%v\n%s", err, text)
	case testing.Verbose():
		t.Log(text)
	}
}

package e2e

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
)

// Binary returns the path of a marex that every user can run: the one that MAREX_TEST_BINARY
// names, or else one built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("MAREX_TEST_BINARY"); path != "" {
		return path
	}
	path, err := built()
	if err != nil {
		t.Fatalf("build marex: %v", err)
	}
	return path
}

// The tests may change both before they first need the binary.
var (
	startEnviron    = os.Environ()
	startFolder, _  = os.Getwd()
	startTempFolder = os.TempDir()
)

// built keeps the binary in one folder for each checkout, so that only the first package's tests link it.
var built = sync.OnceValues(func() (string, error) {
	module, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	if err := dependOnSources(module); err != nil {
		return "", err
	}
	dir := filepath.Join(startTempFolder, fmt.Sprintf("marex-e2e-%d-%08x", os.Getuid(), crc32.ChecksumIEEE([]byte(module))))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	if info, err := os.Lstat(dir); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return "", fmt.Errorf("%s belongs to another user", dir)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()

	path := filepath.Join(dir, "marex")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/marex")
	build.Dir, build.Env = module, slices.Clone(startEnviron)
	build.Env = append(build.Env, "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w\n%s", err, output)
	}
	return path, errors.Join(os.Chmod(dir, 0o755), os.Chmod(path, 0o755))
})

// ModuleRoot returns the folder that holds go.mod.
func ModuleRoot() (string, error) {
	for dir := startFolder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod in or above %s", startFolder)
}

// dependOnSources lists every source folder. `go test` notes that, with the size and time of each
// file, and so does not reuse a result after a change to code that only the binary imports.
func dependOnSources(module string) error {
	return filepath.WalkDir(module, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != module && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
}

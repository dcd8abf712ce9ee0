package restore

import (
	"fmt"
	"io/fs"
	"maps"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"marex/jail/journal"
)

// Scribble makes random changes beneath root, many of which fail. It makes each through apply, as the supervisor would.
// It makes either hard links or folders that their owner cannot enter: undo does not look for a file's other names in those.
func Scribble(root string, seed int64, count int, hardLinks bool, apply func(journal.Change, func() error) error) {
	modes := []uint32{0o755, 0o700, 0o555, 0o644, 0o200, 0}
	random := rand.New(rand.NewSource(seed))
	names := []string{"a", "b", "index", "d \xff\n"}
	pick := func() (string, fs.FileInfo) {
		path := root
		for {
			path = filepath.Join(path, names[random.Intn(len(names))])
			info, _ := os.Lstat(path)
			if info == nil || !info.IsDir() || random.Intn(3) == 0 {
				return path, info
			}
		}
	}
	for range count {
		path, info := pick()
		dest, destInfo := pick()
		do := func(op journal.Op, change func() error) {
			announced := journal.Change{Op: op, Path: path}
			if op == journal.OpRename || op == journal.OpSwap || op == journal.OpLink {
				announced.Dest = dest
			}
			_ = apply(announced, change)
		}
		text := []byte(strings.Repeat(fmt.Sprint(random.Intn(4)), random.Intn(4)))
		kind := random.Intn(12)
		switch {
		case info == nil && kind < 5:
			do(journal.OpCreate, func() error { return create(path, text) })
		case info == nil && kind < 10:
			do(journal.OpCreate, func() error { return os.Mkdir(path, 0o755) })
		case info == nil && kind < 11:
			do(journal.OpCreate, func() error { return os.Symlink([]string{"a", "..", "../b"}[random.Intn(3)], path) })
		case info == nil:
			do(journal.OpCreate, func() error { return unix.Mkfifo(path, 0o640) })
		case kind < 2:
			do(journal.OpRemove, func() error { return os.Remove(path) })
		case kind < 4:
			do(journal.OpRename, func() error { return unix.Rename(path, dest) })
		case kind < 5 && destInfo != nil:
			do(journal.OpSwap, func() error { return unix.Renameat2(unix.AT_FDCWD, path, unix.AT_FDCWD, dest, unix.RENAME_EXCHANGE) })
		case kind < 6 && info.Mode().Type() != fs.ModeSymlink:
			mode := modes[random.Intn(len(modes))]
			if hardLinks && info.IsDir() {
				mode |= 0o500
			}
			do(journal.OpMeta, func() error { return unix.Chmod(path, mode) })
		case !info.Mode().IsRegular():
		case kind < 8 && hardLinks:
			do(journal.OpLink, func() error { return os.Link(path, dest) })
		case kind < 9:
			do(journal.OpWrite, func() error { return os.Truncate(path, int64(random.Intn(5))) })
		case kind < 10 && info.Size() > 0:
			do(journal.OpWrite, func() error { return writeMapped(path) })
		default:
			do(journal.OpWrite, func() error { return os.WriteFile(path, text, 0) })
		}
	}
}

func create(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.Write(text)
	return err
}

func writeMapped(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	mapped, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return err
	}
	mapped[0]++
	return unix.Munmap(mapped)
}

// Snapshot describes all that lies beneath root, a line a path: kind, mode, content and which names share a file.
func Snapshot(t testing.TB, root string) []string {
	t.Helper()
	lines, firstName := map[string]string{}, map[uint64]string{}
	var visit func(path string)
	visit = func(path string) {
		info, err := os.Lstat(path)
		must(t, err)
		line := fmt.Sprintf("%q %v", path[len(root):], info.Mode())
		if need := fs.FileMode(0o400); info.IsDir() || info.Mode().IsRegular() {
			if info.IsDir() {
				need = 0o500
			}
			if info.Mode()&need != need {
				must(t, os.Chmod(path, info.Mode()|need))
				defer func() { must(t, os.Chmod(path, info.Mode())) }()
			}
		}
		switch info.Mode().Type() {
		case fs.ModeDir:
			entries, err := os.ReadDir(path)
			must(t, err)
			for _, entry := range entries {
				visit(filepath.Join(path, entry.Name()))
			}
		case fs.ModeSymlink:
			target, err := os.Readlink(path)
			must(t, err)
			line += " -> " + target
		case 0:
			content, err := os.ReadFile(path)
			must(t, err)
			inode := info.Sys().(*syscall.Stat_t).Ino
			if firstName[inode] == "" {
				firstName[inode] = path[len(root):]
			}
			line += fmt.Sprintf(" %q as %q", content, firstName[inode])
		}
		lines[path] = line
	}
	visit(root)
	return slices.Sorted(maps.Values(lines))
}

// WantTree fails the test unless root is as a [Snapshot] found it.
func WantTree(t testing.TB, root string, want []string, context string) {
	t.Helper()
	got := Snapshot(t, root)
	if slices.Equal(got, want) {
		return
	}
	without := func(a, b []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(a), func(line string) bool { return slices.Contains(b, line) }), "\n")
	}
	t.Fatalf("%s\nmissing:\n%s\nunexpected:\n%s", context, without(want, got), without(got, want))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Unrecorded makes a change that no journal hears of.
func Unrecorded(_ journal.Change, act func() error) error { return act() }

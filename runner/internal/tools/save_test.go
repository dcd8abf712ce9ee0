package tools

import (
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/jail"
)

func (w tree) stat(name string) (stat unix.Stat_t) {
	w.Helper()
	must(w, unix.Lstat(w.path(name), &stat))
	return stat
}

func TestWriteMakesFoldersAndExactContent(t *testing.T) {
	w := newTree(t, "old", "a\r\n")
	wantWords(t, w.run("a/b/f", writing("x\r\ny")).Text, "Created a/b/f")
	w.holds("a/b/f", "x\r\ny")
	wantWords(t, w.run("old", writing("b\n")).Text, "was UTF-8 (CRLF) and is now UTF-8")
	w.holds("old", "b\n")
	wantWords(t, w.run("old", writing("b\n")).Text, "already holds")
	w.fails("old/f", writing(""), "not a directory")
}

func TestSaveIsAtomicAndKeepsMetadata(t *testing.T) {
	w := newTree(t, "f", "one", jail.TempName("f"), "left by a killed call")
	if os.Getuid() == 0 {
		must(t, os.Chown(w.path("f"), 12345, 12346))
	}
	must(t, unix.Chmod(w.path("f"), 0o2751))
	hasAttributes := unix.Setxattr(w.path("f"), "user.note", []byte("kept"), 0) == nil
	before := w.stat("f")

	w.run("f", editing("one", "two"))
	w.holds("f", "two")
	if after := w.stat("f"); after.Ino == before.Ino || after.Mode != before.Mode || after.Uid != before.Uid || after.Gid != before.Gid {
		t.Fatalf("got %+v, want a new inode like %+v", after, before)
	}
	if value := make([]byte, 4); hasAttributes {
		_, err := unix.Getxattr(w.path("f"), "user.note", value)
		must(t, err)
		wantText(t, string(value), "kept")
	}
	wantText(t, w.run(".", ListDirArgs{}).Text, "f\n")
}

func TestSaveLeavesOtherHardLinksAsTheyWere(t *testing.T) {
	w := newTree(t, "f", "one")
	must(t, os.Link(w.path("f"), w.path("g")))
	for _, content := range []string{"one and more", "two", "", "six"} {
		w.run("f", writing(content))
		w.holds("f", content)
		w.holds("g", "one")
	}
}

func TestSaveWithTheLongestName(t *testing.T) {
	w, name := newTree(t), strings.Repeat("n", 255)
	w.run(name, writing("one"))
	w.run(name, editing("one", "three"))
	w.holds(name, "three")
}

func TestAReadOnlyFileIsNotReplaced(t *testing.T) {
	w := newTree(t, "f", "one")
	must(t, os.Chmod(w.path("f"), 0o444))
	w.fails("f", writing("two"), "chmod it first")
	w.holds("f", "one")
}

func TestAChangeDuringTheCallIsKept(t *testing.T) {
	w := newTree(t, "f", "one", "linked", "one")
	must(t, os.Link(w.path("linked"), w.path("other")))
	for _, name := range []string{"f", "linked", "new"} {
		at := location{workspace: w.root, path: w.path(name)}
		before, err := at.snapshot()
		must(t, err)
		w.put(name, "the user's")
		wantError(t, at.save(before, []byte("two")), "has changed")
		before.release()
		w.holds(name, "the user's")
	}
	wantText(t, w.run(".", ListDirArgs{}).Text, "f\nlinked\nnew\nother\n")
}

// The limit on file size makes a write fail part-way, as a full disk does.
func TestAFailedWriteLeavesTheOriginalWhole(t *testing.T) {
	const limit = 4 << 20
	large := strings.Repeat("a", 2*limit)
	w := newTree(t, "f", "one", "grows", "one", "large", large)
	must(t, os.Link(w.path("grows"), w.path("grows2")))
	must(t, os.Link(w.path("large"), w.path("large2")))

	var usual unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))
	must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: usual.Max}))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual)) }()
	for _, name := range []string{"f", "grows", "large", "new"} {
		w.fails(name, writing(strings.Repeat("b", 2*limit)), "file too large; nothing was changed")
	}
	w.holds("f", "one")
	w.holds("grows", "one")
	w.holds("large", large)
	wantText(t, w.run(".", ListDirArgs{}).Text, "f\ngrows\ngrows2\nlarge\nlarge2\n")
}

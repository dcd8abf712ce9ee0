package restore

import (
	"fmt"
	"hash/crc32"
	"math/rand"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/journal"
)

func TestTheUsersLaterWorkIsLeftAloneAndNamed(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"edited", "touched", "deleted", "replaced"} {
		r.write(name, "old")
	}
	r.turn(func() {
		r.write("edited", "new")
		r.write("touched", "new")
		r.write("deleted", "new")
		r.remove("replaced")
		r.mkdir("made")
		r.write("made/theirs", "new")
	})
	info, err := os.Stat(r.path("edited"))
	must(t, err)
	r.write("edited", "own") // the same size, and then the same time
	must(t, os.Chtimes(r.path("edited"), time.Time{}, info.ModTime()))
	r.write("touched", "new")
	r.remove("deleted")
	r.write("replaced", "own")
	r.write("made/own", "own")

	r.run(Undo, "edited: changed since", "deleted: changed since", "replaced: changed since", "made: it holds files")
	r.want("edited", "own", "touched", "old", "deleted", "-", "replaced", "own", "made/own", "own", "made/theirs", "-")
}

func TestAnEditBetweenTwoCommandsSurvives(t *testing.T) {
	r := newRig(t)
	r.write("f", "old")
	r.turn(func() { r.write("f", "first") })
	r.write("f", "the user's")
	r.command(func() { r.write("f", "second") })
	r.run(Undo)
	r.want("f", "the user's")
}

func TestARenamedFileThatTheUserEditedComesBackBesideIt(t *testing.T) {
	r := newRig(t)
	r.write("a", "old")
	r.turn(func() { r.rename("a", "b") })
	r.write("b", "own")
	r.run(Undo, "b: changed since")
	r.want("a", "old", "b", "own")
}

func TestAMovedFileIsMovedBack(t *testing.T) {
	r := newRig(t)
	r.mkdir("a")
	r.write("a/f", "old")
	original, err := os.Stat(r.path("a/f"))
	must(t, err)
	r.turn(func() { r.rename("a", "b") })
	r.run(Undo)
	if restored, err := os.Stat(r.path("a/f")); err != nil || !os.SameFile(restored, original) {
		t.Errorf("a/f is another file (%v)", err)
	}
	r.want("b", "-")
}

func TestAPreviewChangesNothing(t *testing.T) {
	r := newRig(t)
	r.write("gone", "old")
	r.turn(func() {
		r.remove("gone")
		r.mkdir("new")
		r.write("new/line\nbreak", "")
		r.write("tab\t", "")
	})
	changed := Snapshot(t, r.root)
	r.run(PlanUndo, "would:", "recreate  gone", "remove    new/ (and 1 in it)", `"tab\t"`)
	WantTree(t, r.root, changed, "after a preview")
	if _, ok := r.job(Redo); ok {
		t.Error("a preview left something to redo")
	}
}

func TestANewTurnEndsRedo(t *testing.T) {
	r := newRig(t)
	r.turn(func() { r.write("a", "1") })
	r.run(Undo)
	r.turn(func() {})
	if _, ok := r.job(Redo); !ok {
		t.Fatal("a turn that changed nothing ended redo")
	}
	r.turn(func() { r.write("b", "2") })
	if _, ok := r.job(Redo); ok {
		t.Fatal("redo is offered beneath a newer turn")
	}
}

func TestALinkInPlaceOfAFolderIsNotFollowed(t *testing.T) {
	r := newRig(t)
	r.mkdir("dir")
	r.mkdir("decoy")
	r.write("dir/gone", "old")
	r.write("decoy/made", "new")
	r.turn(func() {
		r.remove("dir/gone")
		r.write("dir/made", "new")
	})
	must(t, os.RemoveAll(r.path("dir")))
	must(t, os.Symlink("decoy", r.path("dir")))
	r.run(Undo, "dir/gone: its folder has become")
	r.want("decoy/gone", "-", "decoy/made", "new")
}

func TestOtherNamesOfAFile(t *testing.T) {
	setUp := func(t *testing.T) *rig {
		r := newRig(t)
		r.write("a", "old")
		must(t, os.Link(r.path("a"), r.path("b")))
		return r
	}
	t.Run("written and removed", func(t *testing.T) {
		r := setUp(t)
		original := Snapshot(t, r.root)
		r.turn(func() { r.write("a", "new"); r.remove("a") })
		WantTree(t, r.root, original, r.run(Undo))
	})
	t.Run("removed, then edited by the user", func(t *testing.T) {
		r := setUp(t)
		r.turn(func() { r.remove("a") })
		r.write("b", "own")
		r.run(Undo)
		r.want("a", "old", "b", "own")
	})
}

func TestADeletedFileWithAWriterIsCopied(t *testing.T) {
	r := newRig(t)
	r.write("log", "old")
	writer, err := os.OpenFile(r.path("log"), os.O_WRONLY, 0)
	must(t, err)
	defer writer.Close()
	r.turn(func() { r.remove("log") })
	_, err = writer.WriteString("new")
	must(t, err)
	r.run(Undo)
	r.want("log", "old")
}

func TestAFileSurvivesARemovalThatFailed(t *testing.T) {
	r := newRig(t)
	r.write("now", "old")
	r.write("later", "old")
	r.turn(func() {
		for _, name := range []string{"now", "later"} {
			_ = r.apply(journal.Change{Op: journal.OpRemove, Path: r.path(name)}, func() error { return unix.EPERM })
		}
		r.write("now", "new")
	}, func() { r.write("later", "new") })
	r.run(Undo)
	r.want("now", "old", "later", "old")
}

func TestWhatAJobWritesBelongsToTheTurnThatOpenedTheFile(t *testing.T) {
	r := newRig(t)
	r.write("held", "old")
	r.turn()
	job := r.recorder.Call()
	must(t, job.Apply(journal.Change{Op: journal.OpWrite, Path: r.path("held")}, false, func() error { return nil }))
	r.hold("held")
	r.turn(func() { r.write("other", "new") })
	r.write("held", "new")
	_, err := job.End()
	must(t, err)
	r.run(Undo)
	r.want("held", "new", "other", "-")
	r.run(Undo)
	r.want("held", "old")
}

// hold makes the recorder take a file for one that a command has open.
func (r *rig) hold(name string) {
	var stat unix.Stat_t
	must(r, unix.Stat(r.path(name), &stat))
	r.open[stat.Ino] = true
}

func TestATurnOutlivesItsRecorder(t *testing.T) {
	r := newRig(t)
	r.write("edited", "old")
	r.write("shut", "old")
	original := Snapshot(t, r.root)
	r.turn()
	r.call = r.recorder.Call() // it never ends
	r.write("edited", "first")
	r.write("made", "first")
	must(t, r.apply(journal.Change{Op: journal.OpMeta, Path: r.path("shut")}, func() error { return os.Chmod(r.path("shut"), 0o600) }))
	r.turn() // which lets go of the first
	r.turns = 0
	r.turn(func() {
		r.write("edited", "second")
		r.write("shut", "second")
	})
	WantTree(t, r.root, original, r.run(Undo))
	if _, ok := r.job(Undo); ok {
		t.Error("the turn was split")
	}
}

func TestARunningCommandIsNotUndone(t *testing.T) {
	r := newRig(t)
	r.turn(func() {
		r.write("f", "new")
		job, _ := r.job(Undo)
		if _, err := Body.Func(job); err == nil || !strings.Contains(err.Error(), "still changing") {
			t.Errorf("got %v", err)
		}
	})
	r.run(Undo)
	r.want("f", "-")
}

func TestAChangeThatWasNotKeptIsNamed(t *testing.T) {
	r := newRig(t)
	r.write("big", strings.Repeat("x", 2<<20))
	r.turn(func() {
		must(t, r.call.Apply(journal.Change{Op: journal.OpWrite, Path: r.path("big")}, true, func() error {
			return os.WriteFile(r.path("big"), []byte("new"), 0)
		}))
		r.write("big", "newer")
		r.write("other", "new")
	})
	r.run(Undo, "big: the journal has no copy")
	r.want("big", "newer", "other", "-")
}

func TestTimesHolesAndAttributes(t *testing.T) {
	r := newRig(t)
	past := time.Unix(1e9, 5)
	for _, name := range []string{"edited", "deleted", "sparse"} {
		r.write(name, "old")
	}
	must(t, os.Truncate(r.path("sparse"), 100*journal.MaxSummed))
	for _, name := range []string{"edited", "deleted"} {
		must(t, os.Chtimes(r.path(name), past, past))
	}
	hasAttributes := unix.Setxattr(r.path("edited"), "user.note", []byte("kept"), 0) == nil
	r.turn(func() { r.write("edited", "new"); r.remove("deleted"); r.write("sparse", "new") })
	r.run(Undo)

	var edited, deleted, sparse unix.Stat_t
	must(t, unix.Stat(r.path("edited"), &edited))
	must(t, unix.Stat(r.path("deleted"), &deleted))
	must(t, unix.Stat(r.path("sparse"), &sparse))
	if edited.Mtim.Nano() == past.UnixNano() || deleted.Mtim.Nano() != past.UnixNano() {
		t.Errorf("an edited file must look new to make (%v), and a deleted one as it was (%v)", edited.Mtim, deleted.Mtim)
	}
	if sparse.Size != 100*journal.MaxSummed || sparse.Blocks > 1024 {
		t.Errorf("the sparse file has %d bytes in %d blocks", sparse.Size, sparse.Blocks)
	}
	if _, err := unix.Getxattr(r.path("edited"), "user.note", nil); hasAttributes && err != nil {
		t.Errorf("the attribute is lost: %v", err)
	}
	r.run(Redo)
	r.want("sparse", "new")
}

func TestDiff(t *testing.T) {
	r := newRig(t)
	r.write("edited", "one\ntwo\n")
	r.write("deleted", "bye")
	r.write("moved", "same\n")
	r.write("binary", "\x00")
	r.turn(func() {
		r.write("edited", "one\n2\n")
		r.remove("deleted")
		r.rename("moved", "there")
		r.write("binary", "\x00\x01")
		r.write("fits", strings.Repeat("x", maxDiffFile))
		r.write("large", strings.Repeat("y", maxDiffFile+1))
	})
	diff := r.run(Diff, "--- a/edited\n+++ b/edited\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n", "+++ /dev/null", "-bye\n\\ No newline",
		"rename from moved\nrename to there\n", "Binary files a/binary and b/binary differ", "+xxx", "larger than 1 MiB")
	if strings.Contains(diff, "yyy") {
		t.Error("a file past the limit is shown")
	}
	r.write("edited", "own\n")
	r.run(Diff, "this includes the later edits")
}

func TestCovers(t *testing.T) {
	for _, c := range []struct {
		pattern, path string
		want          bool
	}{
		{"/w/src", "/w/src/a/b", true},
		{"/w/src", "/w/src2", false},
		{"/w/*", "/w/a/.b", true},
		{"/w/*", "/w/.git/HEAD", false},
		{"/w/.*", "/w/.git/HEAD", true},
		{"/w/[id]", "/w/[id]/page", true},
		{"/w/*.o", "/w", false},
		{"/", "/w", true},
	} {
		if got := Covers(c.pattern, c.path); got != c.want {
			t.Errorf("Covers(%q, %q) = %v", c.pattern, c.path, got)
		}
	}
}

func TestAnEditBesideARunningCommandSurvives(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"closed", "deleted", "open", "replaced"} {
		r.write(name, "old")
	}
	r.turn(func() {
		for _, name := range []string{"closed", "open", "replaced"} {
			r.write(name, "new")
		}
		r.remove("deleted")
		r.hold("open")
		r.hold("replaced")
		r.recorder.Poll()
		r.asUser(func() {
			r.write("closed", "the user's")
			r.write("deleted", "the user's")
			r.write("saved", "the user's")
			r.rename("saved", "replaced")
		})
		must(t, os.WriteFile(r.path("open"), []byte("through the command's descriptor"), 0))
	})
	r.run(Undo, "closed: changed since", "deleted: changed since", "replaced: changed since")
	r.want("closed", "the user's", "deleted", "the user's", "replaced", "the user's", "open", "old")
}

func TestALargeFileCostsWhatDiffers(t *testing.T) {
	old := make([]byte, 3<<20+7)
	rand.New(rand.NewSource(1)).Read(old)
	text := string(old)
	for name, versions := range map[string][]string{
		"unchanged": {text},
		"appended":  {text + "x", text + "xy"},
		"in place":  {text[:1<<20] + "x" + text[1<<20+1:]},
		"inserted":  {text[:5000] + "x" + text[5000:], "y" + text},
		"cut":       {text[:len(text)-9000]},
	} {
		for _, replace := range []bool{false, true} {
			t.Run(fmt.Sprint(name, replace), func(t *testing.T) {
				r := newRig(t)
				r.write("f", text)
				r.turn(func() { r.write("other", "new") })
				for _, version := range versions {
					r.command(func() {
						if !replace {
							r.write("f", version)
							return
						}
						r.write("temp", version)
						r.rename("temp", "f")
					})
				}
				kept, _ := filepath.Glob(r.journal + "/turn-*/[0-9]*")
				for _, path := range kept {
					if info, err := os.Stat(path); err != nil || info.Size() > 20_000 {
						t.Errorf("the journal keeps %s, of %d bytes", filepath.Base(path), info.Size())
					}
				}
				for range 2 {
					for _, step := range []struct {
						task Task
						want string
					}{{Undo, text}, {Redo, versions[len(versions)-1]}} {
						report := r.run(step.task)
						if got, _ := os.ReadFile(r.path("f")); string(got) != step.want {
							t.Fatalf("f is wrong after:\n%s", report)
						}
					}
				}
			})
		}
	}
}

func TestALargeFileComesBackAfterItsPatchWasMade(t *testing.T) {
	text := strings.Repeat("line\n", 1<<19)
	for name, later := range map[string]func(*rig){
		"removed":     func(r *rig) { r.remove("f") },
		"overwritten": func(r *rig) { r.write("f", "short") },
		"renamed":     func(r *rig) { r.rename("f", "g"); r.write("g", "short") },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.write("f", text)
			original := Snapshot(t, r.root)
			r.turn(func() { r.write("f", text+"more") }, func() { later(r) })
			if report := r.run(Undo); !slices.Equal(Snapshot(t, r.root), original) {
				t.Error(report)
			}
		})
	}
}

func TestALargeFolderMovesWhole(t *testing.T) {
	r := newRig(t)
	r.mkdir("a")
	for i := range 600 {
		r.write(fmt.Sprint("a/", i), "old")
	}
	original := Snapshot(t, r.root)
	r.turn(func() {
		r.write("a/1", "before the move")
		r.rename("a", "b")
		r.write("b/1", "after the move")
		r.remove("b/2")
		r.mkdir("a")
		r.write("a/3", "old")
	})
	changed := Snapshot(t, r.root)
	logs, _ := filepath.Glob(r.journal + "/*/log")
	for _, log := range logs {
		if content, _ := os.ReadFile(log); strings.Count(string(content), "\n") > 20 {
			t.Errorf("the log names the folder's files:\n%.500s", content)
		}
	}
	r.run(Diff, "# a/: the folder moved to b/")
	if preview := r.run(PlanUndo, "move      b/ to a/"); strings.Contains(preview, "Left alone") {
		t.Error(preview)
	}
	WantTree(t, r.root, original, r.run(Undo))
	WantTree(t, r.root, changed, r.run(Redo))
	r.write("b/4", "the user's")
	r.run(Undo)
	r.want("a/4", "the user's", "a/1", "old", "a/2", "old")
}

func TestAJournalOfVersion1StillUndoes(t *testing.T) {
	r := newRig(t)
	r.write("edited", "new\n")
	r.write("made", "new\n")
	log := strings.ReplaceAll(`marex-undo "run-1" 1
before "WORK/edited" f 420 UID UID 4 1700000000000000000 1700000000000000000 1 11 1 1 0 ""
before "WORK/gone" f 420 UID UID 5 1700000000000000000 1700000000000000000 1 12 1 2 0 ""
before "WORK/made" -
after "WORK/edited" f 420 UID UID 4 1700000001000000000 1700000001000000000 1 11 1 3 SUM ""
after "WORK/gone" -
after "WORK/made" f 420 UID UID 4 1700000001000000000 1700000001000000000 1 13 1 4 SUM ""
`, "SUM", fmt.Sprint(uint64(5)<<32|uint64(crc32.ChecksumIEEE([]byte("new\n")))))
	turn := r.journal + "/turn-1700000000000000000/"
	must(t, os.Mkdir(turn, 0o700))
	for name, content := range map[string]string{
		"log": strings.NewReplacer("WORK", r.root, "UID", fmt.Sprint(os.Getuid())).Replace(log), "1": "old\n", "2": "gone\n",
	} {
		must(t, os.WriteFile(turn+name, []byte(content), 0o600))
	}
	r.run(Undo)
	r.want("edited", "old\n", "gone", "gone\n", "made", "-")
	r.run(Redo)
	r.want("edited", "new\n", "gone", "-", "made", "new\n")
}

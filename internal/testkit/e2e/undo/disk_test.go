package undo

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

func journalKiB(t *testing.T, s *e2e.Scratch) int {
	size, err := strconv.Atoi(strings.Fields(s.Sh("du -sk ~/.marex/workspaces/*/undo"))[0])
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func TestALargeFileDoesNotPushHistoryOut(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Config(`{"undoQuotaMiB": 2}`)
		s.Sh("echo kept >notes; head -c 5000000 /dev/urandom >big")
		original := s.Sh("cksum big notes")
		jailed(s, "rm notes").Want(0)
		for _, script := range []string{": <>big", "echo x >>big", "printf y | dd of=big bs=1 seek=3000000 conv=notrunc"} {
			jailed(s, script).Want(0).Never("evicted")
		}
		if size := journalKiB(t, s); size > 200 {
			t.Errorf("the journal takes %d KiB", size)
		}
		for range 3 {
			undo(s).Want(0).Never("Left alone")
		}
		want(t, s.Sh("cksum big notes"), original)
	})
}

// onSmallDisk puts the scratch's home and workspace on one file system of 32 MiB.
func onSmallDisk(t *testing.T, s *e2e.Scratch) {
	if os.Getuid() != 0 {
		t.Skip("mounting a file system needs root")
	}
	disk := s.Mkdir(filepath.Dir(s.Workspace) + "/disk")
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m,mode=755"); err != nil {
		testhost.Lacks(t, "the right to mount a tmpfs")
	}
	t.Cleanup(func() { _ = unix.Unmount(disk, unix.MNT_DETACH) })
	s.Home, s.Workspace = s.Mkdir(disk+"/home"), s.Mkdir(disk+"/work")
	s.Env = append(s.Env, "HOME="+s.Home)
}

func freeMB(t *testing.T, s *e2e.Scratch) int {
	var disk unix.Statfs_t
	if err := unix.Statfs(s.Workspace, &disk); err != nil {
		t.Fatal(err)
	}
	return int(int64(disk.Bavail) * disk.Bsize / 1e6)
}

func TestOnlyALackOfDiskStopsAChange(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		onSmallDisk(t, s)
		s.Sh("head -c 12M /dev/urandom >old; head -c 12M /dev/urandom >big")
		jailed(s, "rm old").Want(0)
		jailed(s, "echo x >>big").Want(0).Err("evicted the turn of", "room on the disk")
		s.Sh("head -c 12M /dev/urandom >other")
		jailed(s, "echo y >>big").Want(2).Err("--allow-irreversible").Never("evicted")
		undo(s).Want(1).Err("no space left")
		s.Sh("rm other")
		undo(s).Want(0)
		want(t, s.Sh("wc -c <big"), "12582912\n")
	})
}

func TestRunCanGoAheadWithoutACopy(t *testing.T) {
	s := e2e.New(t)
	onSmallDisk(t, s)
	s.Sh("head -c 20M /dev/urandom >big")
	s.Run("run", "--allow-irreversible", "--", "sh", "-c", "echo x >big").Want(0).Err("no copy")
	undo(s).Want(1).Out("big: the journal has no copy")
}

func TestFreeingSpaceAlwaysWorks(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		onSmallDisk(t, s)
		s.Write("notes", "kept")
		jailed(s, "rm notes").Want(0)
		for _, script := range []string{"rm out", ": >out"} {
			s.Sh("cat /dev/zero >out || true")
			jailed(s, script).Want(0).Err("disk is full")
			if free := freeMB(t, s); free < 30 {
				t.Fatalf("%s left %d MB free", script, free)
			}
		}
		undo(s).Want(1).Out("out: the journal has no copy")
		undo(s, "--skip").Want(0).Out("recreated notes")
	})
}

func TestJournalsOfDeletedWorkspaces(t *testing.T) {
	s := e2e.New(t)
	gone, old := s.Mkdir(s.Outside+"/gone"), s.Mkdir(s.Outside+"/old")
	for _, workspace := range []string{s.Workspace, gone, old} {
		s.Sh("head -c 3000000 /dev/zero >" + workspace + "/f")
		s.Run("run", "-C", workspace, "--", "rm", "f").Want(0)
	}
	s.Sh("rm -r " + gone + " ~/.marex/workspaces/*/private")
	s.Run("cache").Want(0).Out("3.0 MB  " + gone + " (gone)")
	s.Run("cache", "clear", "--all").Want(0).Out("undo journal of 3.0 MB for " + gone)
	s.Run("cache").Want(0).Never(gone)
	undo(s).Want(0).Out("recreated f")

	s.Sh("touch -d '31 days ago' ~/.marex/swept $(grep -l " + old + " ~/.marex/workspaces/*/undo/*/log)")
	s.Run("redo", "--yes").Want(0).Err("evicted 1 of its oldest turns")
	undo(s, "-C", old).Want(1).Err("have been evicted")
	s.Run("cache", "clear", "--undo").Want(0)
	undo(s).Want(1).Err("nothing to undo")
}

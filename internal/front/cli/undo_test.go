package cli_test

import (
	"bufio"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"marex/internal/testkit/e2e"
	"marex/internal/testkit/testhost"
)

// tree describes the workspace, marex's records aside.
func tree(s *e2e.Scratch) string {
	return s.Sh(`find . -name .marex -prune -o -printf '%p %y %m %l\n' -type f -exec cksum {} + | sort`)
}

func wantTree(t *testing.T, s *e2e.Scratch, want string) {
	t.Helper()
	if got := tree(s); got != want {
		t.Fatalf("the workspace holds:\n%.3000s\nwant:\n%.3000s", got, want)
	}
}

// jailed runs a script as a turn, in which git has an identity.
func jailed(s *e2e.Scratch, script string) e2e.Result {
	const identity = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@b GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@b; "
	return s.Run("run", "--", "sh", "-ec", identity+script)
}

func TestUndoAsksFirst(t *testing.T) {
	s := e2e.New(t)
	s.Run("undo", "--yes").Want(1).Err("nothing to undo")
	s.Run("diff").Want(0)
	s.Write("f", "old\r\n")
	jailed(s, `printf 'new\r\n' >f`).Want(0)
	s.Run("diff").Want(0).Out("-old\r\n+new\r\n")
	s.Run("undo").Want(1).Out("restore   f").Err("--yes")
	s.Feed("n\n", "undo").Want(1)
	s.Run("redo", "--yes").Want(1).Err("nothing to redo")
	s.Feed("y\n", "undo").Want(0).Out("restored  f")
	if got := s.Read("f"); got != "old\r\n" {
		t.Errorf("f holds %q", got)
	}
	jailed(s, `printf '\033[2J' >"$(printf 'a\033[2J')"`).Want(0)
	s.Run("diff").Want(0).Never("\x1b")
	s.Run("undo", "--yes").Want(0).Never("\x1b")
}

func TestUndoOfAMassDeletion(t *testing.T) {
	testhost.Need(t, "git")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Sh(`git init -q; echo 1 >f; echo ignored >.gitignore; git add .; git commit -qm one; echo 2 >f
			mkdir -p ignored/cache; echo 3 >ignored/cache/g; chmod -R a-w ignored; ln -s f link; echo 'exit 0' >.git/hooks/pre-commit`)
		original := tree(s)
		s.Run("run", "--allow-write", ".git", "--", "sh", "-ec", "chmod -R u+w .; rm -rf .git .gitignore *").Want(0)
		changed := tree(s)
		s.Run("undo", "--yes").Want(0).Never("Left alone")
		wantTree(t, s, original)
		s.Sh("git fsck")
		s.Run("redo", "--yes").Want(0).Never("Left alone")
		wantTree(t, s, changed)
	})
}

func TestUndoAndGit(t *testing.T) {
	testhost.Need(t, "git")
	const (
		refs     = "git for-each-ref; cat .git/HEAD"
		position = refs + "; git ls-files --stage"
		commit   = "echo 2 >f; git commit -qam two"
		feat     = "git rev-parse feat"
	)
	for name, c := range map[string]struct {
		setUp, turn, user string
		// back must print what it did before the turn, and stays what it did before the undo.
		back, stays string
		// left is part of the report if something is left alone, and status the exit status.
		left   string
		status int
	}{
		"a commit":              {turn: commit, back: position},
		"a hard reset":          {turn: "git reset -q --hard HEAD~; git clean -qfdx", back: position},
		"a stash and a branch":  {turn: "git stash -qu; git switch -qc other", back: position},
		"garbage collection":    {turn: "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now", back: position},
		"a status since":        {turn: commit, user: "touch -d 2001-01-01 f; git status", back: position},
		"a commit on top":       {turn: commit, user: "git add .; git commit -qm three", stays: position, left: "refs/heads/main: changed since"},
		"a commit of the index": {turn: "git add f", user: "git commit -qm three", stays: position, left: "index: another branch or commit", status: 1},
		"a switch since":        {turn: commit, user: "git switch -qc other", back: "git rev-parse main", stays: "git rev-parse other HEAD; git ls-files -s", left: "index"},
		"staging since":         {turn: commit, user: "git add untracked", back: refs, stays: "git ls-files -s", left: "index: changed since"},
		"packing since":         {turn: commit, user: "git pack-refs --all", back: position},
		"a deleted branch":      {setUp: "git branch feat HEAD~", turn: "git branch -D feat", user: "git add untracked", back: refs, stays: "git ls-files -s"},
		"one of two moved": {
			setUp: "git branch feat; git branch other", turn: "git branch -f feat HEAD~; git branch -D other", user: "git branch other HEAD~",
			back: feat, stays: "git rev-parse other", left: "refs/heads/other: changed since",
		},
		"two packed branches": {
			setUp: "git branch feat; git branch other; git pack-refs --all", turn: "git branch -D feat", user: "git branch -D other",
			back: feat, stays: "git branch --list other", left: "packed-refs",
		},
		"a name taken and packed": {
			setUp: "git branch feat", turn: "git branch -D feat", user: "git branch feat HEAD~; git pack-refs --all",
			stays: position, left: "refs/heads/feat: changed since", status: 1,
		},
		"a new branch in use": {turn: "git branch feat", user: "git switch -q feat", stays: position, left: "checked out since", status: 1},
		"a pruned commit": {
			setUp: "git branch feat $(git commit-tree -m lost HEAD^{tree})", turn: "git branch -D feat", user: "git prune",
			stays: position, left: "pruned", status: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := e2e.New(t)
			s.Sh("git init -qb main; for i in 0 1; do echo $i >f; git add f; git commit -qm $i; done; echo work | tee f untracked; " + c.setUp)
			back := s.Sh(c.back)
			jailed(s, c.turn).Want(0)
			s.Sh(c.user)
			changed, stays, objects := s.Sh(position), s.Sh(c.stays), s.Sh("find .git/objects -type f")
			result := s.Run("undo", "--yes").Want(c.status).Out(c.left)
			if c.left == "" {
				result.Never("Left alone")
			}
			if got := s.Sh("git fsck >&2; "+c.back) + s.Sh(c.stays); got != back+stays || s.Read("f")+s.Read("untracked") != "work\nwork\n" {
				t.Errorf("after undo:\n%s\nwant:\n%s\n%s", got, back+stays, result)
			}
			for object := range strings.FieldsSeq(objects) {
				if !s.Exists(object) {
					t.Errorf("%s is gone", object)
				}
			}
			s.Run("redo", "--yes").Want(c.status)
			if got := s.Sh("git fsck >&2; " + position); got != changed {
				t.Errorf("after redo:\n%s\nwant:\n%s", got, changed)
			}
		})
	}
}

func TestUndoOfANewRepository(t *testing.T) {
	testhost.Need(t, "git")
	s := e2e.New(t)
	s.Write("f", "1")
	original := tree(s)
	jailed(s, "git init -q; git add f; git commit -qm one").Want(0)
	jailed(s, "touch -d 2001-01-01 f; git status").Want(0) // changes nothing that counts
	s.Run("undo", "--yes").Want(0)
	wantTree(t, s, original)

	s.Run("redo", "--yes").Want(0)
	s.Sh("git commit -q --allow-empty -m two")
	changed := tree(s)
	s.Run("undo", "--yes").Want(1).Out("has been used since")
	wantTree(t, s, changed)
}

func TestUndoInALinkedWorktree(t *testing.T) {
	testhost.Need(t, "git")
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Sh(fmt.Sprintf("cd %s; git init -q; git commit -q --allow-empty -m one; git worktree add -q %s", s.Outside, s.Workspace))
		head := s.Sh("git rev-parse HEAD")
		jailed(s, "echo 1 >f; git add f; git commit -qm two").Want(0)
		s.Run("undo", "--yes").Want(0).Never("Left alone")
		if got := s.Sh("git fsck >&2; git rev-parse HEAD; git status --short"); got != head {
			t.Errorf("got %q, want %q", got, head)
		}
	})
}

func TestTheQuotaNeverStopsThePresentTurn(t *testing.T) {
	s := e2e.New(t)
	s.Config(`{"undoQuotaMiB": 1}`)
	s.Write("notes", "kept")
	s.Write("large", strings.Repeat("x", 3<<20))
	jailed(s, "rm notes").Want(0)
	jailed(s, "rm large").Want(0).Never("evicted")
	s.Run("undo", "--yes").Want(0).Out("recreated large")
	s.Run("redo", "--yes").Want(0)
	jailed(s, "touch new").Want(0).Err("evicted the turn of", "undoQuotaMiB")
	s.Run("undo", "--yes").Want(0).Out("removed   new")
	s.Run("undo", "--yes").Want(0).Out("recreated notes")
	s.Run("undo", "--yes").Want(1).Err("have been evicted")
}

// descendants returns the processes beneath pid.
func descendants(pid int) (found []int) {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid))
	for _, task := range tasks {
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, task.Name()))
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			found = append(append(found, child), descendants(child)...)
		}
	}
	return found
}

// killAll kills a process and all beneath it, with none left running long enough to tidy up.
func killAll(pid int) {
	all := append(descendants(pid), pid)
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, pid := range all {
			_ = syscall.Kill(pid, signal)
		}
	}
}

func TestUndoAfterAKillInTheMiddleOfACall(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Sh("mkdir d; echo 1 | tee a b c d/e")
		original := tree(s)
		for _, kill := range []func(pid int){func(pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }, killAll} {
			run := s.Command("run", "--", "sh", "-c", `rm a; mv d moved; exec 3>b; sleep 0.8; echo late >&3
				mkdir -p new/deep; echo 2 >new/deep/f; echo ready; sleep 60`)
			stdout, err := run.StdoutPipe()
			if err == nil {
				err = run.Start()
			}
			if err == nil {
				_, err = bufio.NewReader(stdout).ReadString('\n')
			}
			if err != nil {
				t.Fatal(err)
			}
			kill(run.Process.Pid)
			_ = run.Wait()
			s.Run("undo", "--yes").Want(0).Never("Left alone")
			wantTree(t, s, original)
		}
	})
}

func TestAKilledUndoFinishesWhenRunAgain(t *testing.T) {
	e2e.Each(t, func(t *testing.T, s *e2e.Scratch) {
		s.Sh("mkdir d; for i in $(seq 100 499); do echo $i >d/$i; done; chmod 555 d")
		original := tree(s)
		jailed(s, "chmod 755 d; rm -r d; echo file >d").Want(0)
		changed := tree(s)
		undo := s.Command("undo", "--yes")
		if err := undo.Start(); err != nil {
			t.Fatal(err)
		}
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
			if _, err := os.Lstat(s.Path("d/100")); err == nil {
				break
			}
		}
		killAll(undo.Process.Pid)
		_ = undo.Wait()
		if again := s.Run("undo", "--yes"); again.Status != 0 {
			again.Err("nothing to undo") // the first won the race
		}
		wantTree(t, s, original)
		s.Run("redo", "--yes").Want(0)
		wantTree(t, s, changed)
	})
}

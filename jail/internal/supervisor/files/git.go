package files

import (
	"errors"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"marex/jail/internal/guard"
	"marex/jail/internal/nolink"
)

// The functions named git… are all that the handlers know of git. They keep a command from
// arming a repository: from making the user's own git run a program, or reach outside the workspace.

var (
	errControlFile = errors.New("git would run it, or be redirected by it")
	errCredentials = errors.New("it is a git config that holds credentials")
)

// denyGit refuses a change to the path, unless reason is nil.
func denyGit(op *operation, path string, reason error) error {
	if reason == nil {
		return nil
	}
	return op.denyChange(guard.Git, path, reason.Error())
}

func gitRole(s *Server, zone guard.Zone, path string) guard.Role {
	if !zone.Guarded() {
		return guard.Role{}
	}
	return s.Rules.RoleOf(path)
}

// gitVets reports whether new content for the target must go through gitStage or gitInstallFrom.
func gitVets(t target) bool { return t.role.Vetted() }

// gitIsLock reports whether the path is the lock file of a file that tells git what to run or to track.
func gitIsLock(s *Server, zone guard.Zone, path string) bool {
	locked, ok := strings.CutSuffix(path, ".lock")
	if !ok {
		return false
	}
	kind := gitRole(s, zone, locked).Kind
	return kind == guard.Config || kind == guard.Index || kind == guard.Todo || kind == guard.Options
}

// gitJudgeLock protects a lock file that git on the host made, and will rename into place unvetted.
func gitJudgeLock(s *Server, zone guard.Zone, n *node, write bool) *guard.Denial {
	if !n.exists() || !gitIsLock(s, zone, n.path) || s.FS.gitLocks.has(n.path) {
		return nil
	}
	leftOver := time.Since(time.Unix(n.stat.Ctim.Unix())) >= time.Minute
	if !write && strings.HasSuffix(n.path, "/index.lock") || n.removing && leftOver {
		return nil
	}
	return &guard.Denial{Rule: guard.Git, Target: n.path, Write: write, Detail: "another git holds this lock"}
}

// gitShownContent returns what a reader gets in place of a regular file's content, if that differs.
func gitShownContent(op *operation, n *node) (shown []byte, differs bool) {
	if shown, differs = op.Rules.Redacted(n.path); differs || !strings.HasSuffix(n.path, "/index") {
		return shown, differs
	}
	// Only git needs an index in which hidden files are marked as unchanged. The marks guard nothing.
	program, _ := nolink.Readlink(unix.AT_FDCWD, op.ProcPath("exe"))
	if _, name := nolink.Split("/" + program); strings.HasPrefix(name, "git") || strings.HasPrefix(name, ".git") { // Nix wraps it as .git-wrapped
		return op.Rules.MarkedIndex(n.path)
	}
	return nil, false
}

// denyCredentials refuses to change or move a file of which the jail is shown only a part.
func denyCredentials(op *operation, t target) error {
	if t.is(unix.S_IFREG) {
		if _, redacted := op.Rules.Redacted(t.path); redacted {
			return denyGit(op, t.path, errCredentials)
		}
	}
	return nil
}

// gitPermitWrite judges opening an existing regular file for writing.
func gitPermitWrite(op *operation, t target) error {
	switch {
	case t.role.Kind == guard.Config:
		return denyGit(op, t.path, errors.New("use git config to change it"))
	case t.role.Vetted():
		return nil
	}
	return gitPermitLink(op, t)
}

// gitPermitLink judges either end of a hard link, through which a file could be written unvetted.
func gitPermitLink(op *operation, t target) error {
	if t.role.Kind != guard.Ordinary {
		return denyGit(op, t.path, errControlFile)
	}
	return denyCredentials(op, t)
}

func gitPermitMetadata(op *operation, t target) error {
	if t.role.Kind == guard.Forbidden { // making a hook executable arms it
		return denyGit(op, t.path, errControlFile)
	}
	return nil
}

// gitPermitRemoval lets git's own files go, since that arms nothing, but not what its config includes.
func gitPermitRemoval(op *operation, t target) error {
	if t.role.Kind == guard.Forbidden && t.role.GitDir == "" {
		return denyGit(op, t.path, errors.New("git's config depends on it, and it could not be put back"))
	}
	return markDismantled(op, t)
}

// gitPermitArrival judges a file of the given type that is about to get the target's name.
func gitPermitArrival(op *operation, t target, kind uint32) error {
	if t.zone.Kind == guard.KindShared && op.FS.marked(t.path) { // it was marked while approved, and is not guarded now
		return denyGit(op, t.path, errMarked)
	}
	if !t.zone.Guarded() || op.Rules.Revealed(t.path, true) {
		return nil
	}
	fits := t.role.Kind == guard.Ordinary || t.role.Kind != guard.Forbidden && kind == unix.S_IFDIR || t.role.Vetted() && kind == unix.S_IFREG
	if !fits {
		return denyGit(op, t.path, errControlFile)
	}
	if kind != unix.S_IFDIR && op.FS.barred(t.path, kind == unix.S_IFLNK) {
		return denyGit(op, t.path, errMarked)
	}
	completes := guard.Completes(t.path)
	if kind == unix.S_IFLNK && !guard.IsLinkProbe(t.path, t.symlinkTarget) {
		if _, inside := guard.InsideGitDir(t.zone, t.path); inside || completes {
			return denyGit(op, t.path, errors.New("a link in a git directory can redirect git"))
		}
	}
	if completes {
		return adopt(op, t)
	}
	return nil
}

// gitPermitFileMove judges moving away a file that is not a directory.
func gitPermitFileMove(op *operation, from target) error {
	if err := markDismantled(op, from); err != nil {
		return err
	}
	if from.role.Kind == guard.Forbidden || from.role.Kind == guard.Config || from.role.Kind == guard.Pointer {
		return denyGit(op, from.path, errControlFile)
	}
	return denyCredentials(op, from)
}

// gitPermitDirMove judges the move of a directory in a guarded zone. It marks paths only once permit has agreed.
func gitPermitDirMove(op *operation, from, to target, permit func() error) error {
	if err := markDismantled(op, from); err != nil {
		return err
	}
	if err := op.Rules.VetFolderMove(from.path, to.path); err != nil {
		return denyGit(op, to.path, err)
	}
	if err := permit(); err != nil {
		return err
	}
	return denyGit(op, to.path, markMove(op.Server, from, to))
}

// gitPermitExchange judges the second half of an exchange, once the move from one name to the other is allowed.
func gitPermitExchange(op *operation, from, to target) error {
	if from.role.Vetted() || to.role.Vetted() {
		return denyGit(op, to.path, errControlFile)
	}
	if err := permitMove(op, to, from); err != nil {
		return err
	}
	// That may have marked a path which the first half would fill with a symlink, so judge the first half again.
	return permitMove(op, from, to)
}

package guard

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/git"
	"marex/jail/internal/nolink"
)

// Role says what a command may put at a path. The zero value allows anything.
type Role struct {
	git.Row
	// GitDir is the git directory that holds the path, if one does.
	GitDir string
	// kept is set if the path may not be removed either, and onTheWay if it is a folder above a protected path.
	kept, onTheWay bool
	// orFolder is set if a folder may have the name of a vetted file, as that of the branch "config/x" does.
	orFolder bool
	// original is the workspace's own hook, for a [git.HookCopy].
	original string
}

// Plain reports whether a file at the path may have any content.
func (r Role) Plain() bool { return r.Kind == git.Data }

// Forbidden reports whether nothing at the path may be made or changed.
func (r Role) Forbidden() bool { return r.Kind == git.Forbidden }

// Vetted reports whether new content must pass [Rules.Vet].
func (r Role) Vetted() bool { return r.Kind >= git.Text }

// Refuse returns the denial of a change that the role does not allow.
// It names the file and not its lock, since approving the file opens both.
func (r Role) Refuse(path string) *Denial {
	if r.GitDir != "" {
		path = strings.TrimSuffix(path, ".lock")
	}
	return refuse(path, r.Reason)
}

func refuse(path, reason string) *Denial {
	return &Denial{Rule: Git, Target: path, Write: true, Detail: reason}
}

func forbidden(reason string, kept bool) Role {
	return Role{Row: git.Row{Kind: git.Forbidden, Reason: reason}, kept: kept}
}

// RoleOf returns the role of a path in a guarded zone.
func (r *Rules) RoleOf(path string) Role {
	if r.Revealed(path, true) {
		return Role{}
	}
	now, role := r.protected(), forbidden("another program runs or obeys it", true)
	if !covered(path, now.paths) {
		role = r.roleInGit(path)
	}
	switch {
	case !role.Forbidden():
	case covered(path, now.lifted):
		return Role{GitDir: role.GitDir}
	case role.GitDir == "" && leadsTo(path, r.RevealWrite) && missing(path): // an approved file needs its folder
		return Role{onTheWay: true}
	}
	return role
}

func (r *Rules) roleInGit(path string) Role {
	gitDir, kind := r.GitDirAbove(path)
	switch {
	case gitDir != "":
		return r.roleInGitDir(gitDir, kind, path)
	case isDotGit(path):
		return Role{Row: git.Row{Kind: git.GitFile, Reason: "it leads git to hooks and config"}}
	}
	return r.roleInWorktree(path)
}

func (r *Rules) roleInGitDir(gitDir string, kind git.DirKind, path string) Role {
	rel := path[len(gitDir)+1:]
	role := Role{Row: git.Lookup(kind, strings.TrimSuffix(rel, TempSuffix)), GitDir: gitDir}
	if role.Plain() {
		role = nestedRole(role, path, rel)
	}
	holder := role.GitDir
	if hasComponent(rel, ".git") {
		role = forbidden("it would make a worktree of a folder in a git directory", false)
	} else if file, lock := strings.CutSuffix(path, ".lock"); lock && r.Revealed(file, true) || role.Vetted() && strings.HasSuffix(rel, TempSuffix) {
		role = Role{}
	}
	// Only the workspace's own hooks are kept: to delete a clone is to delete its hooks.
	// git clears a rebase's state whole, with any file that a newer version has put there.
	role.GitDir = holder
	role.kept = role.Forbidden() && gitDir == r.Repository && !strings.HasPrefix(rel, "rebase-") && !strings.HasPrefix(rel, "modules/")
	return role
}

// roleInWorktree protects what the config of each repository above the path has git run or include.
func (r *Rules) roleInWorktree(path string) (role Role) {
	zone := r.Zone(path)
	for dir := range foldersAbove(path) {
		if !nolink.Within(dir, zone.Path) || !r.gitCache.absent.mayHold(dir, ".git") {
			continue
		}
		gitDir, used, err := r.usedByWorktree(dir)
		original := r.Workspace + path[len(dir):]
		switch {
		case err != nil:
			return forbidden("git may run it: "+err.Error(), false)
		case !covered(path, used):
			role.onTheWay = role.onTheWay || leadsTo(path, used)
		case dir != r.Workspace && commonDir(gitDir) == r.Repository && covered(original, r.Protected):
			return Role{Row: git.Row{Kind: git.HookCopy, Reason: "git runs it as a hook"}, original: original}
		default:
			return forbidden("git runs it as a hook, or reads it as config", dir == r.Workspace)
		}
	}
	return role
}

// IsControlLock reports whether the path is the lock file of a file whose content is vetted.
func (r *Rules) IsControlLock(path string) bool {
	locked, ok := strings.CutSuffix(path, ".lock")
	if !ok {
		return false
	}
	role := r.RoleOf(locked)
	return role.Vetted() && role.GitDir != ""
}

// VetArrival judges giving the path to a file of the type kind (S_IFREG and so on), or to a new, empty
// folder. The caller still has to vet the content, and to call [Rules.Adopt] if [Completes] holds.
func (r *Rules) VetArrival(path string, role Role, kind uint32, symlinkTo string) *Denial {
	if r.Revealed(path, true) {
		return nil
	}
	folder, zone := kind == unix.S_IFDIR, r.Zone(path)
	dir, name := nolink.Split(path)
	// Where the repository NAME is broken, git uses NAME.git for a remote at NAME.
	sibling, dotGit := strings.CutSuffix(strings.ToLower(name), ".git")
	shadows := dotGit && sibling != "" && holdsMarker(nolink.Join(dir, name[:min(len(sibling), len(name))]))
	switch {
	case zone.Kind == KindShared && dir == zone.Path && shadows:
		return refuse(path, "git could take it for the repository beside it")
	case !zone.Guarded():
		return nil
	case role.Forbidden(), role.Kind == git.Folder && !folder, role.Vetted() && kind != unix.S_IFREG && (!folder || role.GitDir != "" && !role.orFolder):
		return role.Refuse(path)
	case folder && isDotGit(path) && dir != r.Workspace && zone.Kind == KindProject:
		if err := r.vetUnwritten(dir, path); err != nil {
			return refuse(path, err.Error())
		}
		return nil
	case !folder && (role.onTheWay || shadows):
		return refuse(path, "git expects a folder there, and could be led elsewhere")
	case role.GitDir != "" && strings.EqualFold(name, probeTarget) && holdsSymlink(dir):
		return refuse(path, "a symlink leads to it")
	case folder || kind == unix.S_IFREG, kind == unix.S_IFLNK && isSymlinkProbe(path, symlinkTo):
		return nil
	case role.GitDir != "" || Completes(path):
		return refuse(path, "a git directory may hold only files and folders, as git writes through a symlink")
	}
	return nil
}

// probeTarget is where the symlink leads with which "git init" tries the file system. Were that
// refused, git would check symlinks out as plain files from then on. It must stay dangling.
const probeTarget = "testing"

func isSymlinkProbe(path, target string) bool {
	dir, name := nolink.Split(path)
	return target == probeTarget && len(name) == len("tXXXXXX") && name[0] == 't' && !mayHold(dir, probeTarget)
}

func holdsSymlink(dir string) bool {
	entries, err := nolink.ReadDir(dir)
	return err != nil || slices.ContainsFunc(entries, isSymlink)
}

// VetRemoval judges taking the path's name away, by unlink or rename.
func (r *Rules) VetRemoval(path string, role Role) *Denial {
	if !r.Zone(path).Guarded() || r.Revealed(path, true) {
		return nil
	}
	if role.kept || role.Kind == git.ConfigFile && r.keepsConfig(path, role.GitDir) {
		return refuse(path, "it could not be put back")
	}
	return r.vetTakingApart(path)
}

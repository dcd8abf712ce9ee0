package guard

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/git"
	"marex/jail/internal/nolink"
)

// Limits on the files that the guard reads.
const (
	MaxControlFile = 16 << 20
	MaxIndex       = 512 << 20
)

// RoleKind says what a path means to git.
type RoleKind uint8

// The roles. Those from Config on are files whose content is vetted.
const (
	Ordinary  RoleKind = iota
	Forbidden          // a hook, or a redirect: never written
	Folder             // a folder of control files: made in place, and nothing else takes its name
	Config
	Index
	Pointer   // a .git that is a file
	CommonDir // a linked worktree's way to its repository
	Backlink  // a linked worktree's way to its files
	Todo
	Strategy
	Options
	Conflicts // the files whose resolution rerere is waiting to record
)

// Role is a path's meaning, and the git directory that gives it.
type Role struct {
	Kind   RoleKind
	GitDir string
}

// Vetted reports whether new content must pass [Rules.Vet].
func (r Role) Vetted() bool { return r.Kind >= Config }

type controlFile struct {
	rel  string
	kind RoleKind
}

// controlFiles lists what git reads, from a git directory, to decide what to run or where to look.
var controlFiles = []controlFile{
	{"config", Config},
	{"config.worktree", Config},
	{"commondir", CommonDir},
	{"gitdir", Backlink},
	{"index", Index},
	{"MERGE_RR", Conflicts},
	{"hooks", Folder},
	{"worktrees", Folder},
	{"rebase-merge", Folder},
	{"rebase-merge/git-rebase-todo", Todo},
	{"rebase-merge/strategy", Strategy},
	{"sequencer", Folder},
	{"sequencer/todo", Todo},
	{"sequencer/opts", Options},
	{"objects/info", Folder},
	{"objects/info/alternates", Forbidden},
	{"objects/info/http-alternates", Forbidden},
}

// cutRel returns the folder from which rel leads to path.
func cutRel(path, rel string) (string, bool) {
	at := len(path) - len(rel) - 1
	if at < 1 || path[at] != '/' || !strings.EqualFold(path[at+1:], rel) {
		return "", false
	}
	return path[:at], true
}

// RoleOf returns what a path of a guarded zone means to git.
func (r *Rules) RoleOf(path string) Role {
	if r.Revealed(path, true) {
		return Role{}
	}
	if slices.ContainsFunc(r.GitExtras, func(extra string) bool { return nolink.Within(path, extra) }) {
		return Role{Kind: Forbidden}
	}
	for dir, _ := nolink.Split(path); dir != "/"; dir, _ = nolink.Split(dir) {
		if gitDir, ok := cutRel(dir, "hooks"); ok && IsGitDir(gitDir) && !isSample(path[len(dir)+1:]) {
			return Role{Forbidden, gitDir}
		}
	}
	if _, ok := cutRel(path, ".git"); ok {
		return Role{Kind: Pointer}
	}
	for _, file := range controlFiles {
		if gitDir, ok := cutRel(path, file.rel); ok && IsGitDir(gitDir) {
			return Role{file.kind, gitDir}
		}
	}
	if gitDir, name := nolink.Split(path); isSharedIndex(name) && IsGitDir(gitDir) {
		return Role{Index, gitDir}
	}
	return Role{}
}

// isSharedIndex reports whether the name is that of the larger part of a split index.
func isSharedIndex(name string) bool {
	const prefix = "sharedindex."
	return len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix)
}

// isSample reports whether a name in hooks/ is one of those that "git init" leaves, and git never runs.
func isSample(name string) bool {
	return strings.HasSuffix(name, ".sample") && !strings.Contains(name, "/")
}

// IsLinkProbe reports whether a new link is the one with which "git init" tries the file
// system. Were it refused, git would check links out as plain files from then on.
func IsLinkProbe(path, target string) bool {
	_, name := nolink.Split(path)
	return target == "testing" && len(name) == len("tXXXXXX") && name[0] == 't'
}

// holdsName also answers for a folder whose path is so long that the name's would be too long.
func holdsName(dir, name string) bool {
	var stat unix.Stat_t
	err := unix.Lstat(dir+"/"+name, &stat)
	if errors.Is(err, unix.ENAMETOOLONG) {
		var fd int
		if fd, err = nolink.Open(dir, unix.O_PATH|unix.O_DIRECTORY, 0); err == nil {
			defer unix.Close(fd)
			err = unix.Fstatat(fd, name, &stat, unix.AT_SYMLINK_NOFOLLOW)
		}
	}
	return err == nil
}

// IsGitDir reports whether git could take the folder for a git directory, or
// for the common directory of one.
func IsGitDir(dir string) bool { return isGitDir(dir, "") }

// isGitDir is IsGitDir as it would be with one more name in the folder.
func isGitDir(dir, added string) bool {
	has := func(name string) bool { return strings.EqualFold(name, added) || holdsName(dir, name) }
	// A repository needs no HEAD of its own to be the common directory of its linked worktrees.
	return repositoryOf(dir) != "" || git.NoGitDir != git.KindOf(dir, func(path string) bool {
		_, name := nolink.Split(path)
		return has(name) || name == "HEAD" && has("worktrees")
	})
}

// repositoryOf returns REPO for a folder REPO/worktrees/NAME, and "" for any other.
func repositoryOf(dir string) string {
	parent, _ := nolink.Split(dir)
	if repository, ok := cutRel(parent, "worktrees"); ok && IsGitDir(repository) {
		return repository
	}
	return ""
}

// isWorktreesOwn reports whether the folder is a linked worktree's git directory, with "worktrees"
// spelled as git does. Only that name keeps the repository guarded once its HEAD is gone.
func isWorktreesOwn(dir string) bool {
	repository := repositoryOf(dir)
	return repository != "" && strings.HasPrefix(dir, repository+"/worktrees/")
}

// Completes reports whether creating the path would turn its folder into a git directory.
func Completes(path string) bool {
	dir, name := nolink.Split(path)
	return hasComponent(name, "HEAD", "objects", "refs", "worktrees", "commondir") && isGitDir(dir, name) && !IsGitDir(dir)
}

// InsideGitDir returns the nearest git directory above the path, within the zone.
func InsideGitDir(zone Zone, path string) (string, bool) {
	for dir, _ := nolink.Split(path); nolink.Within(dir, zone.Path) && dir != "/"; dir, _ = nolink.Split(dir) {
		if IsGitDir(dir) {
			return dir, true
		}
	}
	return "", false
}

// follow returns where a path in one of git's pointer files leads from dir. It
// returns "" unless ".." comes only at its start, where no link can bend it.
func follow(dir, content string) string {
	target := strings.TrimRight(content, "\r\n")
	switch {
	case target == "" || hasComponent(pastParents(target), "..") || strings.ContainsAny(target, "\x00\n"):
		return ""
	case filepath.IsAbs(target):
		return filepath.Clean(target)
	}
	return filepath.Join(dir, target)
}

// pastParents returns what follows the ".." at the start of a path.
func pastParents(path string) string {
	for strings.HasPrefix(path+"/", "../") {
		path = strings.TrimPrefix(path[2:], "/")
	}
	return path
}

const pointerPrefix = "gitdir: "

// followPointer is follow for the content of a .git file.
func followPointer(worktree, content string) string {
	if target, ok := strings.CutPrefix(content, pointerPrefix); ok {
		return follow(worktree, target)
	}
	return ""
}

func readText(path string) string {
	content, _ := nolink.ReadFile(path, MaxControlFile) // what cannot be read points nowhere
	return string(content)
}

// GitDirOf returns the git directory that the folder's .git names, or "" if it
// names none. The second result is false if the folder has no .git.
func GitDirOf(worktree string) (string, bool) {
	dotGit := nolink.Join(worktree, ".git")
	var stat unix.Stat_t
	if unix.Lstat(dotGit, &stat) != nil {
		return "", false
	}
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return dotGit, true
	}
	return followPointer(worktree, readText(dotGit)), true
}

// A claim is the folder whose files a git directory tracks, with no path if it names none.
type claim struct {
	path     string
	relative bool
}

// worktreeOf fails if the file that would name the folder is there but cannot be read.
func worktreeOf(gitDir string) (claim, error) {
	if worktree, ok := cutRel(gitDir, ".git"); ok {
		return claim{path: worktree}, nil
	}
	name, parse := "/config", configured
	if repositoryOf(gitDir) != "" {
		name, parse = "/gitdir", backlinked
	}
	content, err := nolink.ReadFile(gitDir+name, MaxControlFile)
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return claim{}, err
	}
	return parse(gitDir, string(content)), nil
}

func backlinked(gitDir, content string) claim {
	worktree, _ := cutRel(follow(gitDir, content), ".git")
	return claim{worktree, !filepath.IsAbs(content)}
}

func configured(gitDir, config string) (worktree claim) {
	settings, _ := git.Settings(config)
	for _, s := range settings {
		if s.Name() == "core.worktree" {
			worktree = claim{follow(gitDir, s.Value), !filepath.IsAbs(s.Value)}
		}
	}
	return worktree
}

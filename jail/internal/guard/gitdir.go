package guard

import (
	"errors"
	"iter"
	"os"
	"path/filepath"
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

// IsGitDir reports whether git could take the folder for a git directory.
func IsGitDir(dir string) bool { return kindOf(dir, "") != git.NoGitDir }

// kindOf is [git.KindOf] as it would be with the name added to the folder, and stricter in two ways.
// A repository needs no HEAD to serve its linked worktrees. And each folder in its "worktrees"
// counts from the start, because git writes the files that mark it last.
func kindOf(dir, added string) git.DirKind {
	if repositoryOf(dir) != "" {
		return git.Linked
	}
	has := func(name string) bool { return strings.EqualFold(name, added) || mayHold(dir, name) }
	return git.KindOf(dir, func(path string) bool {
		name := path[len(dir)+1:]
		return has(name) || name == "HEAD" && has("worktrees")
	})
}

// mayHold is true where it cannot tell, since a command can shut a folder with chmod.
func mayHold(dir, name string) bool {
	if len(dir)+1+len(name) < unix.PathMax {
		return !missing(dir + "/" + name)
	}
	fd, err := nolink.Open(dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err == nil {
		defer unix.Close(fd)
		err = unix.Fstatat(fd, name, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW)
	}
	return !errors.Is(err, unix.ENOENT)
}

// repositoryOf returns REPOSITORY for a folder REPOSITORY/worktrees/NAME, and "" for any other.
func repositoryOf(dir string) string {
	if parent := filepath.Dir(dir); isNamed(parent, "worktrees") && kindOf(filepath.Dir(parent), "") == git.Repository {
		return filepath.Dir(parent)
	}
	return ""
}

// commonDir returns the git directory that holds another's objects, refs, hooks and config.
func commonDir(gitDir string) string {
	if repository := repositoryOf(gitDir); repository != "" {
		return repository
	}
	return gitDir
}

func isNamed(path, name string) bool { return strings.EqualFold(filepath.Base(path), name) }
func isDotGit(path string) bool      { return isNamed(path, ".git") }

// foldersAbove yields the folders that hold the path, from the nearest up, without "/".
func foldersAbove(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for end := strings.LastIndexByte(path, '/'); end > 0 && yield(path[:end]); {
			end = strings.LastIndexByte(path[:end], '/')
		}
	}
}

// GitDirAbove returns the nearest git directory that holds the path, and "" if none does.
// For a path in the workspace it looks no further up, since the workspace may lie in a bare repository.
func (r *Rules) GitDirAbove(path string) (string, git.DirKind) {
	for dir := range foldersAbove(path) {
		if dir == r.Repository {
			return dir, git.Repository
		}
		// This runs for each change to a file, so most folders get one look.
		if isDotGit(dir) || isNamed(filepath.Dir(dir), "worktrees") || r.gitCache.absent.mayHold(dir, "objects") {
			if kind := kindOf(dir, ""); kind != git.NoGitDir {
				return dir, kind
			}
		}
		if dir == r.Workspace {
			break
		}
	}
	return "", git.NoGitDir
}

const gitFilePrefix = "gitdir: "

// readDotGit returns the path, as it is written, that a .git file or symlink names: ".git" for a
// folder, and "" for a file that git would reject.
func readDotGit(dotGit string) (string, error) {
	content, err := nolink.ReadFile(dotGit, MaxControlFile)
	if !errors.Is(err, unix.EINVAL) {
		return parseGitFile(content), err
	}
	if target, err := os.Readlink(dotGit); err == nil {
		return target, nil
	}
	return filepath.Base(dotGit), nil
}

func parseGitFile(content []byte) string {
	if written, ok := strings.CutPrefix(string(content), gitFilePrefix); ok {
		return strings.TrimRight(written, "\r\n")
	}
	return ""
}

// GitDirOf returns the git directory that the folder's .git names, or "" if it
// names none. The second result is false if the folder has no .git.
func GitDirOf(worktree string) (string, bool) {
	dotGit := nolink.Join(worktree, ".git")
	written, _ := readDotGit(dotGit) // what cannot be read names none
	return follow(worktree, written), !missing(dotGit)
}

// follow returns where a path in one of git's files leads from dir. It
// returns "" unless ".." comes only at its start, where no symlink can bend it.
func follow(dir, content string) string {
	path := strings.TrimRight(content, "\r\n")
	rest := path + "/"
	for strings.HasPrefix(rest, "../") {
		rest = rest[len("../"):]
	}
	if path == "" || hasComponent(rest, "..") || strings.ContainsAny(path, "\x00\n") {
		return ""
	}
	return absolute(dir, path)
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}

// A claim is the folder whose files a git directory tracks, with no path if it names none.
type claim struct {
	path     string
	relative bool
}

// worktreeOf fails if the file that would name the folder is there but cannot be read.
func worktreeOf(gitDir string) (claim, error) {
	if isDotGit(gitDir) {
		return claim{path: filepath.Dir(gitDir)}, nil
	}
	if repositoryOf(gitDir) == "" {
		settings, err := readSettings(gitDir + "/config")
		return configured(gitDir, settings), err
	}
	content, err := nolink.ReadFile(gitDir+"/gitdir", MaxControlFile)
	if errors.Is(err, unix.ENOENT) {
		err = nil
	}
	return backlinked(gitDir, content), err
}

// backlinked returns the folder that the "gitdir" file of a linked worktree names.
func backlinked(gitDir string, content []byte) claim {
	if dotGit := follow(gitDir, string(content)); isDotGit(dotGit) {
		return claim{filepath.Dir(dotGit), !filepath.IsAbs(string(content))}
	}
	return claim{}
}

func configured(gitDir string, settings []git.Setting) (worktree claim) {
	for _, value := range values(settings, "core.worktree") {
		worktree = claim{follow(gitDir, value), !filepath.IsAbs(value)}
	}
	return worktree
}

// linkFree reports whether the path is a folder with no symlink on the way, as far as it exists.
func linkFree(path string) bool {
	var stat unix.Stat_t
	err := nolink.Stat(path, &stat)
	return path != "" && (errors.Is(err, unix.ENOENT) || err == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR)
}

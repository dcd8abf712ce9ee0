package guard

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"marex/jail/internal/git"
	"marex/jail/internal/nolink"
)

// AttachGit finds what the workspace's repository keeps outside the usual
// places. A git directory outside the workspace counts only if it names the
// workspace in return, which nothing inside the workspace can arrange.
func (l *Layout) AttachGit(home string) error {
	dotGit := l.Workspace + "/.git"
	gitDir, _ := GitDirOf(l.Workspace)
	if gitDir == "" {
		gitDir, _ = filepath.EvalSymlinks(dotGit)
	}
	if gitDir == "" || gitDir == dotGit && !isFolder(dotGit) {
		return vetReadable(dotGit)
	}
	if !IsGitDir(gitDir) {
		return vetReadable(gitDir + "/HEAD")
	}
	common := gitDir
	if repository := repositoryOf(gitDir); repository != "" {
		common = repository
	}
	if !nolink.Within(common, l.Workspace) {
		if claimed, _ := worktreeOf(gitDir); claimed.path != l.Workspace {
			return nil
		}
		l.GitDirs = append(l.GitDirs, common)
	}
	hooks := common + "/hooks"
	l.attachTarget(hooks)
	err := cmp.Or(l.attachConfig(home, common, common+"/config"), l.attachConfig(home, common, gitDir+"/config.worktree"))
	// A git directory of another name could be taken out of the next jail's sight, and still be used.
	if len(l.GitExtras) > 0 && gitDir != dotGit {
		l.GitExtras = append(l.GitExtras, dotGit, common+"/commondir")
	}
	if err != nil || isFolder(hooks) {
		return err
	}
	return vetReadable(hooks)
}

func isFolder(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// vetReadable fails if a command may have shut the path, so that the next jail would not know what to protect.
func vetReadable(path string) error {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err == nil {
		return unix.Close(fd)
	}
	if errors.Is(err, unix.EACCES) && couldOpenUp(path) {
		return fmt.Errorf("read %s, to protect what git uses: %w; make it readable with chmod", path, err)
	}
	return nil
}

// attachTarget protects what the path leads to, if it has a link in it, and returns that.
func (l *Layout) attachTarget(path string) string {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || resolved == path {
		return path
	}
	l.GitExtras = append(l.GitExtras, resolved)
	return resolved
}

// attachConfig protects the hook folder that a config names in the git directory, and all that it includes.
func (l *Layout) attachConfig(home, gitDir, config string) error {
	content, err := nolink.ReadFile(l.attachTarget(config), MaxControlFile)
	if err != nil {
		return vetReadable(config)
	}
	settings, _ := git.Settings(string(content))
	for _, s := range settings {
		if rest, ok := strings.CutPrefix(s.Value, "~/"); ok {
			s.Value = home + "/" + rest
		}
		if s.Name() == "core.hookspath" {
			if hooks := follow(l.Workspace, s.Value); nolink.Within(hooks, gitDir) && hooks != gitDir+"/hooks" {
				l.GitExtras = append(l.GitExtras, hooks)
			}
		}
		if file := included(config, s); file != "" && !slices.Contains(l.GitExtras, file) {
			l.GitExtras = append(l.GitExtras, file)
			if err := l.attachConfig(home, gitDir, file); err != nil {
				return err
			}
		}
	}
	return nil
}

// couldOpenUp reports whether the file or folder that shuts the path is this
// user's, so that one command may have shut it and the next can open it again.
func couldOpenUp(path string) bool {
	var stat unix.Stat_t
	for path != "/" && unix.Stat(path, &stat) != nil {
		path, _ = nolink.Split(path)
	}
	return int(stat.Uid) == unix.Geteuid()
}

// included returns the file that a setting of the config file includes, or "".
func included(config string, s git.Setting) string {
	if s.Key != "path" || s.Section != "include" && s.Section != "includeif" || strings.HasPrefix(s.Value, "~") {
		return ""
	}
	if filepath.IsAbs(s.Value) {
		return filepath.Clean(s.Value)
	}
	return filepath.Join(filepath.Dir(config), s.Value)
}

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

	"marex/jail/internal/nolink"
)

// AttachGit finds the workspace's repository, and protects what its config and the user's have git run or include.
// A git directory outside the workspace is opened only if it names the workspace in return, which nothing
// inside the workspace can arrange.
func (l *Layout) AttachGit(home string, getenv func(name string) string) error {
	dotGit := l.Workspace + "/.git"
	l.Repository = dotGit
	written, err := readDotGit(dotGit)
	way := l.Workspace + "/" + written
	if filepath.IsAbs(written) {
		way = written
	}
	gitDir := dotGit
	if written != "" && written != ".git" {
		gitDir = resolve("/", way)
		// The commondir file leads git to its hooks. Protecting it also keeps the folders on the way in place.
		l.Protected = append(l.Protected, dotGit)
		l.Protect(way + "/commondir")
		common := commonDir(gitDir)
		if claimed, _ := worktreeOf(gitDir); nolink.Within(common, l.Workspace) {
			l.Repository = common
		} else if IsGitDir(gitDir) && claimed.path == l.Workspace {
			l.Repository, l.GitDirs = common, append(l.GitDirs, common)
		}
	}
	configHome := cmp.Or(getenv("XDG_CONFIG_HOME"), home+"/.config")
	global := []string{cmp.Or(getenv("GIT_CONFIG_GLOBAL"), home+"/.gitconfig"), configHome + "/git/config", cmp.Or(getenv("GIT_CONFIG_SYSTEM"), systemConfig)}
	found := usage{worktree: l.Workspace, home: home, skip: func(string) bool { return false }, err: unreadable(dotGit, err)}
	found.addRepository(gitDir)
	l.GitIncludes, found.relativeHooks = slices.Clone(found.includes), nil
	for _, config := range global {
		found.addInclude(config)
	}
	l.UserHome, l.GlobalHooks = home, found.relativeHooks
	l.protectForSubmodules(home)
	l.Protected = append(l.Protected, found.paths...)
	// A repository around the workspace may keep its hooks in it, as husky does for one package of many.
	for dir := range foldersAbove(l.Workspace) {
		if written, _ := readDotGit(dir + "/.git"); written != "" { // git ignores one that it cannot read
			around := usage{worktree: dir, home: home, skip: found.skip, workspace: l.Workspace}
			around.addRepository(resolve(dir, written))
			for _, config := range global {
				around.addInclude(config)
			}
			l.Protected = append(l.Protected, around.paths...)
		}
	}
	return found.err
}

// protectForSubmodules protects what the workspace's submodules use outside their own folders, such as hooks that they share.
func (l *Layout) protectForSubmodules(home string) {
	var modules survey
	_ = modules.search(l.Repository + "/modules") // git cannot use what cannot be read
	for _, gitDir := range modules.gitDirs {
		if worktree, _ := worktreeOf(gitDir); worktree.path != "" {
			found := usage{worktree: worktree.path, home: home, skip: func(string) bool { return false }}
			found.addRepository(gitDir)
			l.Protected = append(l.Protected, slices.DeleteFunc(found.paths, func(path string) bool { return nolink.Within(path, worktree.path) })...)
		}
	}
}

// usage collects the paths outside a git directory's table that git runs or obeys in one worktree.
type usage struct {
	worktree, home string
	// workspace is set if that is only a part of the worktree.
	workspace string
	// skip names the files and folders that are not to be read.
	skip            func(path string) bool
	paths, includes []string
	// relativeHooks holds the values of core.hooksPath that name a folder in each worktree.
	relativeHooks []string
	err           error
}

// usedBy returns those paths as far as a command could have a hand in them.
func (r *Rules) usedBy(worktree, gitDir string) ([]string, error) {
	found := usage{worktree: worktree, skip: func(path string) bool { return !r.Zone(resolve("/", path)).Guarded() }}
	found.addRepository(gitDir)
	for _, hooks := range r.GlobalHooks {
		found.addHooks(worktree+"/"+hooks, true)
	}
	return found.paths, found.err
}

func (u *usage) addRepository(gitDir string) {
	common := commonDir(gitDir)
	u.addHooks(common+"/hooks", false)
	for _, config := range []string{common + "/config", gitDir + "/config.worktree"} {
		if way := withSymlinks(config); len(way) > 1 {
			u.addInclude(config)
		} else {
			u.addSettings(config)
		}
	}
}

func (u *usage) addInclude(path string) {
	way := withSymlinks(path)
	u.paths = append(u.paths, way...)
	if file := way[len(way)-1]; !slices.Contains(u.includes, file) {
		u.includes = append(u.includes, file)
		u.addSettings(path)
	}
}

// addSettings takes every include, whatever its condition: a command can change the branch that one depends on.
func (u *usage) addSettings(config string) {
	if u.skip(config) {
		return
	}
	settings, err := readSettings(config)
	u.err = cmp.Or(u.err, unreadable(config, err))
	for _, s := range settings {
		from := func(dir string) string {
			if rest, ok := strings.CutPrefix(s.Value, "~/"); ok {
				return u.home + "/" + rest
			} else if filepath.IsAbs(s.Value) {
				return s.Value
			}
			return dir + "/" + s.Value
		}
		switch {
		case s.Value == "":
		case s.IsInclude():
			u.addInclude(from(config[:max(strings.LastIndexByte(config, '/'), 0)]))
		case s.Name() == "core.hookspath":
			u.addHooks(from(u.worktree), true)
			// A folder in .git, such as the usual .git/hooks, is governed by the table.
			if !filepath.IsAbs(from(".")) && !strings.HasPrefix(filepath.Clean(s.Value), ".git/") {
				u.relativeHooks = append(u.relativeHooks, s.Value)
			}
		}
	}
}

// hookNames lists the hooks, for a hook folder that holds the workspace or the worktree, and so cannot be protected whole.
const hookNames = `applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit
	pre-rebase post-checkout post-merge pre-push pre-receive update proc-receive post-receive post-update reference-transaction
	push-to-checkout pre-auto-gc post-rewrite sendemail-validate post-index-change`

// addHooks adds a hook folder, unless the table governs it, and the scripts that its hooks are symlinks to.
func (u *usage) addHooks(path string, named bool) {
	way := withSymlinks(path)
	dir := way[len(way)-1]
	if nolink.Within(cmp.Or(u.workspace, u.worktree), dir) {
		for name := range strings.FieldsSeq(hookNames) {
			way = append(way, withSymlinks(dir+"/"+name)...)
		}
		u.paths = append(u.paths, slices.DeleteFunc(way, func(path string) bool { return path == dir })...)
		return
	}
	if named || len(way) > 1 {
		u.paths = append(u.paths, way...)
	}
	// Each of husky's hooks runs the script of the same name in the folder above.
	if strings.HasSuffix(dir, "/.husky/_") {
		u.paths = append(u.paths, filepath.Dir(dir))
	}
	if u.skip(dir) {
		return
	}
	entries, err := os.ReadDir(dir)
	if len(way) > 1 || named || unix.Access(dir, unix.X_OK) == nil { // git runs nothing in a folder that it cannot enter
		u.err = cmp.Or(u.err, unreadable(dir, err))
	}
	for _, entry := range entries {
		if isSymlink(entry) {
			u.paths = append(u.paths, withSymlinks(dir + "/" + entry.Name())[1:]...)
		}
	}
}

// unreadable fails if a command may have shut the path with chmod, so that what it names would go unprotected.
func unreadable(path string, err error) error {
	if errors.Is(err, unix.EACCES) && couldOpenUp(path) {
		return fmt.Errorf("read %s, to protect what git uses: %w; make it readable with chmod", path, unix.EACCES)
	}
	return nil
}

// couldOpenUp reports whether the file or folder that shuts the path is this
// user's, so that one command may have shut it and the next can open it again.
func couldOpenUp(path string) bool {
	var stat unix.Stat_t
	for path = resolve("/", path); len(path) > 1 && unix.Stat(path, &stat) != nil; {
		path = filepath.Dir(path)
	}
	return int(stat.Uid) == unix.Geteuid()
}

// usedPaths is the result of usedBy for one version of a config.
type usedPaths struct {
	config  fileID
	changed unix.Timespec
	paths   []string
}

// usedByWorktree is usedBy for a folder that has a .git. It runs for each change to a file, so it reads the workspace's
// config once a command, and another's again only if that has changed or a move has brought another repository there.
func (r *Rules) usedByWorktree(worktree string) (gitDir string, paths []string, err error) {
	c := &r.gitCache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	known, found := c.used[worktree]
	if found && worktree == r.Workspace {
		return r.Repository, known.paths, nil
	}
	written, err := readDotGit(worktree + "/.git")
	if gitDir = absolute(worktree, written); written == "" || r.Zone(gitDir).Kind != KindProject {
		return "", nil, unreadable(worktree+"/.git", err)
	}
	config, changed := identify(commonDir(gitDir) + "/config")
	if known.config == config && known.changed == changed && config != (fileID{}) {
		return gitDir, known.paths, nil
	}
	if paths, err = r.usedBy(worktree, resolve("/", gitDir)); err == nil {
		if c.used == nil {
			c.used = map[string]usedPaths{}
		}
		c.used[worktree] = usedPaths{config, changed, paths}
	}
	return gitDir, paths, err
}

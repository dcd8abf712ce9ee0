package guard

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

// git follows a .git file or a remote's path long after it was vetted. If a command could remove or move
// the git directory at its end, a symlink in that place could lead git to hooks in the temp folder. So a
// git directory stays whole and in place while anything leads to it. Nothing is stored about that: the
// workspace is searched when a command first takes a git directory apart or moves one.

// A reference is a path that leads git to a git directory.
type reference struct {
	// file is the .git file, .git symlink or config that holds it.
	file string
	// written is the path as it is there, and from the folder at which a relative one starts.
	from, written string
}

// leadsTo reports whether git may end at the folder. For a remote it tries these four names.
func (ref reference) leadsTo(dir string) bool {
	end := resolve(ref.from, ref.written)
	return slices.ContainsFunc([]string{"", "/.git", ".git", ".git/.git"}, func(suffix string) bool {
		return strings.EqualFold(end+suffix, dir) && (suffix == "" || !isDotGit(ref.file))
	})
}

// referencesIn reads the references in a .git or a config.
func referencesIn(file string) ([]reference, error) {
	if !isDotGit(file) {
		settings, err := readSettings(file)
		return remoteReferences(file, settings), err
	}
	written, err := readDotGit(file)
	if written == "" || written == filepath.Base(file) {
		return nil, err
	}
	return []reference{{file, filepath.Dir(file), written}}, nil
}

// A survey is what a search of some folders has found.
type survey struct {
	references []reference
	// gitDirs lists the folders that are git directories, or may be what is left of one.
	gitDirs []string
}

// search fails only on what a command may have shut with chmod, and not on another user's files.
func (s *survey) search(dir string) error {
	entries, err := notableEntries(dir)
	if err != nil {
		return ownFailure(dir, err)
	}
	marked := isDotGit(dir) || slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return isMarker(entry.Name()) })
	if marked {
		s.gitDirs = append(s.gitDirs, dir)
	}
	inGitDir := marked && IsGitDir(dir)
	for _, entry := range entries {
		switch path := dir + "/" + entry.Name(); {
		case entry.IsDir() && (!inGitDir || !hasComponent(entry.Name(), "objects", "refs", "logs", "lfs")):
			err = s.search(path)
		case !entry.IsDir() && (isDotGit(path) || inGitDir && slices.Contains(configNames, path[len(dir):])):
			found, readErr := referencesIn(path)
			s.references, err = append(s.references, found...), ownFailure(path, readErr)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isMarker reports whether a folder with this name in it may be the end of a reference. While such a file stays, so does the folder.
func isMarker(name string) bool { return hasComponent(name, markers...) }

var markers = []string{"HEAD", "gitdir", ".git"}

func holdsMarker(dir string) bool {
	return slices.ContainsFunc(markers, func(name string) bool { return mayHold(dir, name) })
}

func ownFailure(path string, err error) error {
	if err == nil || missing(path) || errors.Is(err, unix.EACCES) && !couldOpenUp(path) {
		return nil
	}
	return fmt.Errorf("%s cannot be searched for what leads git elsewhere: %w", path, err)
}

// referenceChanges counts the references that all of the jail's commands have added or moved.
var referenceChanges atomic.Uint64

// gitCache is what the guard remembers for the length of one command.
type gitCache struct {
	mutex sync.Mutex
	// references holds what was found beneath the searched folders, as of the change seen.
	references []reference
	searched   []string
	seen       uint64
	// remotes holds the git directories to which the command gave their first remote.
	remotes map[fileID]bool
	used    map[string]usedPaths
	absent  absences
}

// ForCommand returns the same rules, with nothing remembered. Each command must get its own.
func (r *Rules) ForCommand() *Rules {
	return &Rules{Layout: r.Layout, Grants: r.Grants, zones: r.zones}
}

type fileID struct{ device, inode uint64 }

func identify(path string) (fileID, unix.Timespec) {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat) // a missing file has the zero id
	return fileID{stat.Dev, stat.Ino}, stat.Ctim
}

// noteRemote lets the command go on to set that remote up, which "git clone" does one key at a time.
func (c *gitCache) noteRemote(gitDir string) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.remotes == nil {
		c.remotes = map[fileID]bool{}
	}
	id, _ := identify(gitDir)
	c.remotes[id] = id != fileID{}
}

func (c *gitCache) gaveRemote(gitDir string) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	id, _ := identify(gitDir)
	return c.remotes[id]
}

// add notes references that are about to be written. Other commands will search again.
func (c *gitCache) add(refs []reference) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(refs) > 0 && referenceChanges.Add(1) == c.seen+1 {
		c.seen++
		c.references = append(c.references, refs...)
	}
}

// referrer returns the file of a reference that match accepts, in the workspace or the zone, or "".
func (r *Rules) referrer(zone Zone, match func(reference) bool) (string, error) {
	c := &r.gitCache
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if now := referenceChanges.Load(); now != c.seen {
		c.references, c.searched, c.seen = nil, nil, now
	}
	for _, top := range append([]string{r.Workspace, zone.Path}, r.GitDirs...) {
		if r.Zone(top).Kind != KindProject || covered(top, c.searched) {
			continue
		}
		var found survey
		if err := found.search(top); err != nil {
			return "", err
		}
		c.references, c.searched = append(c.references, found.references...), append(c.searched, top)
	}
	for _, ref := range c.references {
		if !match(ref) || r.Revealed(ref.file, true) {
			continue
		}
		// It may have gone since the search.
		if current, err := referencesIn(ref.file); ownFailure(ref.file, err) != nil || slices.ContainsFunc(current, match) {
			return ref.file, nil
		}
	}
	return "", nil
}

// isGitFile tells a .git file from a .git symlink. A symlink is never anchored,
// since git would read a file in its git directory's place as another .git file.
func isGitFile(path string) bool {
	var stat unix.Stat_t
	return isDotGit(path) && unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
}

// distantWorktree returns the linked worktree, outside the workspace, that a folder worktrees/NAME may still serve.
// No search finds its .git file, and so the "gitdir" file that names it has to stay.
func (r *Rules) distantWorktree(gitDir string) string {
	if !isNamed(filepath.Dir(gitDir), "worktrees") || nolink.Within(gitDir, r.Repository) {
		return ""
	}
	content, err := nolink.ReadFile(gitDir+"/gitdir", MaxControlFile)
	if errors.Is(err, unix.EACCES) {
		return "that " + gitDir + "/gitdir names"
	}
	worktree := backlinked(gitDir, content).path
	zone := r.Zone(worktree)
	gone := zone.Open() && missing(worktree+"/.git") || zone.Kind == KindTemp || zone.Kind == KindHome
	if gone || nolink.Within(worktree, r.Workspace) || r.anchored(worktree, gitDir) {
		return ""
	}
	return worktree
}

// vetTakingApart refuses the removal of a marker from a folder that git is led to.
func (r *Rules) vetTakingApart(path string) *Denial {
	dir, name := nolink.Split(path)
	zone := r.Zone(path)
	if !isMarker(name) || zone.Kind != KindProject || isDotGit(path) && linkFree(path) && mayHold(path, "HEAD") { // rmdir fails anyway
		return nil
	}
	file, err := r.referrer(zone, func(ref reference) bool {
		return ref.leadsTo(dir) && (!isGitFile(ref.file) || !r.anchored(ref.from, follow(ref.from, ref.written)))
	})
	return refuseLedTo(dir, cmp.Or(file, r.distantWorktree(dir)), err)
}

func refuseLedTo(path, file string, err error) *Denial {
	switch {
	case err != nil:
		return refuse(path, err.Error())
	case file != "":
		return refuse(path, file+" leads git to it, and has to go first")
	}
	return nil
}

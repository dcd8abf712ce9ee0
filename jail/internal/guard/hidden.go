package guard

import (
	"errors"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"marex/jail/internal/nolink"
)

// Names are compared in lower case throughout, since some file systems ignore case.
const stateDir = ".marex"

// DetailEnv is the Detail of a denial for a file that is hidden for its .env name alone.
const DetailEnv = "an untracked .env file"

var (
	// dependencyDirs hold other people's code, whose .env files are fixtures.
	dependencyDirs = []string{"node_modules", "bower_components", "vendor", "site-packages", "dist-packages"}
	// templateSuffixes end the names of .env files that are meant to be shared.
	templateSuffixes = []string{".example", ".sample", ".template", ".dist", ".tpl", ".tmpl", ".schema"}
)

func isEnvName(name string) bool {
	if len(name) < 4 || !strings.EqualFold(name[:4], ".env") || len(name) > 4 && name[4] != '.' {
		return false
	}
	name = strings.ToLower(name)
	return !slices.ContainsFunc(templateSuffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

func hasComponent(path string, names ...string) bool {
	for component := range strings.SplitSeq(path, "/") {
		for _, name := range names {
			if len(component) == len(name) && strings.EqualFold(component, name) {
				return true
			}
		}
	}
	return false
}

// relative returns the path from the workspace, if it lies beneath it.
func (l *Layout) relative(path string) (string, bool) {
	if len(path) <= len(l.Workspace) || !nolink.Within(path, l.Workspace) {
		return "", false
	}
	return path[len(l.Workspace)+1:], true
}

func (r *Rules) checkHidden(a Access) *Denial {
	path := strings.TrimSuffix(a.Path, TempSuffix)
	rel, inWorkspace := r.relative(path)
	_, name := nolink.Split(path)
	switch {
	case inWorkspace && hasComponent(rel, stateDir):
		return a.deny(Sealed, "")
	case r.Revealed(a.Path, a.Write):
		return nil
	case r.isSecret(path):
		return a.deny(Hidden, "a file that holds a key")
	case !inWorkspace:
		return nil
	case r.matchesHide(rel):
		return a.deny(Hidden, "it matches the hide setting")
	case isEnvName(name) && !a.isDir() && !hasComponent(rel, dependencyDirs...):
		if !r.tracked(path) {
			return a.deny(Hidden, DetailEnv)
		}
	}
	return nil
}

func (l *Layout) isSecret(path string) bool {
	return slices.ContainsFunc(l.Secrets, func(secret string) bool { return strings.EqualFold(secret, path) })
}

// Globs rewrites the hide setting as patterns for whole paths from the
// workspace, each of which also covers what is beneath a match.
func Globs(hide []string) ([]string, error) {
	globs := make([]string, 0, len(hide))
	for _, original := range hide {
		glob := strings.TrimSuffix(strings.TrimSuffix(strings.TrimSpace(original), "/**"), "/")
		if !strings.Contains(strings.TrimSuffix(original, "/"), "/") {
			glob = "**/" + glob
		}
		glob = strings.TrimPrefix(strings.TrimPrefix(glob, "./"), "/")
		if glob == "**/" || glob == "" || strings.Contains(glob, "\n") || !doublestar.ValidatePattern(glob) {
			return nil, errors.New("the hide glob \"" + original + "\" is not valid")
		}
		globs = append(globs, glob)
	}
	return globs, nil
}

func (l *Layout) matchesHide(rel string) bool {
	for _, glob := range l.Hide {
		for end := len(rel); end > 0; end = strings.LastIndexByte(rel[:end], '/') {
			if doublestar.MatchUnvalidated(glob, rel[:end]) {
				return true
			}
		}
	}
	return false
}

// IgnoreLines returns gitignore lines for the hidden files, which git would
// otherwise try to add, fail to read, and give up.
func (l *Layout) IgnoreLines() []string {
	const env = ".[eE][nN][vV]"
	lines := []string{stateDir + "/", env, env + ".*", "!.env/", "!.env.*/"}
	for _, suffix := range templateSuffixes {
		lines = append(lines, "!.env*"+suffix)
	}
	for _, dir := range dependencyDirs {
		lines = append(lines, "!**/"+dir+"/**/.env", "!**/"+dir+"/**/.env.*")
	}
	for _, glob := range l.Hide {
		for _, plain := range expandBraces(glob) {
			lines = append(lines, "/"+plain)
		}
	}
	for _, secret := range l.Secrets {
		if rel, ok := l.relative(secret); ok && !strings.Contains(rel, "\n") {
			lines = append(lines, "/"+strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, " ", `\ `).Replace(rel))
		}
	}
	return lines
}

// expandBraces spells out {a,b}, which gitignore does not have.
func expandBraces(glob string) []string {
	end := strings.IndexByte(glob, '}')
	start := strings.LastIndexByte(glob[:max(end, 0)], '{')
	if start < 0 {
		return []string{glob}
	}
	var globs []string
	for choice := range strings.SplitSeq(glob[start+1:end], ",") {
		globs = append(globs, expandBraces(glob[:start]+choice+glob[end+1:])...)
	}
	return globs
}

// tracked reports whether the nearest repository's index lists a file of the workspace.
func (r *Rules) tracked(path string) bool {
	for worktree, _ := nolink.Split(path); nolink.Within(worktree, r.Workspace); worktree, _ = nolink.Split(worktree) {
		if gitDir, ok := GitDirOf(worktree); ok {
			return r.vettedFor(worktree, gitDir) && InIndex(gitDir, path[len(worktree)+1:])
		}
	}
	return false
}

// vettedFor reports whether the git directory's index was vetted against the
// folder's files. A relative claim changes, unvetted, when its git directory moves.
func (r *Rules) vettedFor(worktree, gitDir string) bool {
	if r.Zone(gitDir).Kind != KindProject || !IsGitDir(gitDir) {
		return false
	}
	claimed, _ := worktreeOf(gitDir)
	return claimed.path == worktree && (!claimed.relative || slices.Contains(r.GitDirs, gitDir) || r.anchored(worktree, gitDir))
}

// HideLinkedEnv hides the file that the workspace's own .env links to, given
// its real path, unless git tracks it. The link is kept with it, for the next start.
func (l *Layout) HideLinkedEnv(resolved string) {
	env := l.Workspace + "/.env"
	if _, inWorkspace := l.relative(resolved); !inWorkspace || resolved == env {
		return
	}
	var stat unix.Stat_t
	err := unix.Lstat(resolved, &stat)
	mayBeFile := errors.Is(err, unix.EACCES) || err == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG
	if mayBeFile && !l.With(Grants{}).tracked(resolved) {
		l.Secrets = append(l.Secrets, resolved, env)
	}
}

// HiddenBeneath returns a denial for something hidden under the folder that
// own does not vouch for. Moving the folder could unhide it.
func (r *Rules) HiddenBeneath(dir string, own func(path string) bool) *Denial {
	rel, inWorkspace := r.relative(dir)
	if !inWorkspace || len(r.Hide) == 0 && hasComponent(rel, dependencyDirs...) {
		return nil
	}
	entries, err := nolink.ReadDir(dir)
	if err != nil {
		return &Denial{Rule: Hidden, Target: dir, Write: true, Detail: "it cannot be searched for hidden files"}
	}
	for _, entry := range entries {
		a := Access{Path: dir + "/" + entry.Name(), Write: true}
		if entry.IsDir() {
			a.Stat = &unix.Stat_t{Mode: unix.S_IFDIR}
		}
		denial := r.checkHidden(a)
		if denial != nil && !own(a.Path) {
			return denial
		}
		if entry.IsDir() {
			if denial := r.HiddenBeneath(a.Path, own); denial != nil {
				return denial
			}
		}
	}
	return nil
}

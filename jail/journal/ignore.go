package journal

import (
	"path/filepath"
	"strings"

	"github.com/git-pkgs/gitignore"

	"marex/jail/internal/git"
)

const maxIgnoreFile = 1 << 20

// Ignores tells a workspace's generated files from its source: those that git ignores and does not
// track, and those in node_modules, __pycache__ or a folder that is tagged as a cache.
type Ignores struct {
	tree      *Tree
	workspace string
	folders   map[string]*ignoreFolder
}

// ignoreFolder is what applies to the names in one folder.
type ignoreFolder struct {
	// top is the outermost ignored folder that holds this one, or "".
	top string
	// rules lists the ignore files in force, outermost first.
	rules []ignoreFile
	repo  *ignoreRepo
}

type ignoreFile struct {
	folder  string
	matcher *gitignore.Matcher
}

// ignoreRepo is a worktree, with the paths that it tracks once they have been needed.
type ignoreRepo struct {
	top     string
	tracked map[string]git.Entry
}

// NewIgnores returns the rules of a workspace. It reads each ignore file when it first needs it.
func NewIgnores(tree *Tree, workspace string) *Ignores {
	return &Ignores{tree: tree, workspace: workspace, folders: map[string]*ignoreFolder{}}
}

// Top returns the outermost ignored path among path and the folders above it, or "" if path is not ignored.
func (g *Ignores) Top(path string, isFolder bool) string {
	top := g.topByRules(path, isFolder)
	if top != "" && !isFolder && g.isTracked(g.folder(filepath.Dir(path)).repo, path) {
		return ""
	}
	return top
}

// topByRules is [Ignores.Top] without the look at the index, which in a large repository takes a while.
func (g *Ignores) topByRules(path string, isFolder bool) string {
	if !strings.HasPrefix(path, g.workspace+"/") || strings.Contains(path[len(g.workspace):]+"/", "/.git/") {
		return ""
	}
	if isFolder {
		return g.folder(path).top
	}
	parent := g.folder(filepath.Dir(path))
	if parent.top == "" && parent.ignores(path, false) {
		return path
	}
	return parent.top
}

// TopOf is [Ignores.Top] for the path of an entry.
func (g *Ignores) TopOf(entry *Entry) string {
	return g.Top(entry.Path, entry.Before.Kind == Folder || entry.After.Kind == Folder)
}

func (g *Ignores) folder(path string) *ignoreFolder {
	if known := g.folders[path]; known != nil {
		return known
	}
	f := new(ignoreFolder)
	g.folders[path] = f
	if path != g.workspace {
		*f = *g.folder(filepath.Dir(path))
		name := filepath.Base(path)
		if f.top == "" && (name == "node_modules" || name == "__pycache__" || f.ignores(path, true) || g.tree.Exists(path+"/CACHEDIR.TAG")) {
			f.top = path
		}
		if f.top != "" {
			return f
		}
	}
	if g.tree.Exists(path + "/.git") { // an outer repository's rules stop at an inner one
		f.rules, f.repo = nil, &ignoreRepo{top: path}
		g.addRules(f, path, "/.git/info/exclude")
	}
	if content := g.addRules(f, path, "/.gitignore"); path != g.workspace && ignoresItself(content) {
		f.top = path
	}
	return f
}

// ignoresItself reports whether an ignore file has only the rule "*", with which a tool marks its own folder.
func ignoresItself(content string) bool {
	rules := ""
	for line := range strings.Lines(content) {
		if !strings.HasPrefix(line, "#") {
			rules += strings.TrimSpace(line)
		}
		if len(rules) > 1 {
			return false
		}
	}
	return rules == "*"
}

func (g *Ignores) addRules(f *ignoreFolder, folder, name string) string {
	content, err := g.tree.ReadFile(folder+name, maxIgnoreFile)
	if err != nil { // as in git, a file that cannot be read has no rules
		return ""
	}
	text := strings.ReplaceAll(strings.TrimPrefix(string(content), "\ufeff"), "\r\n", "\n")
	matcher := gitignore.New("")
	matcher.AddPatterns([]byte(text), "")
	f.rules = append(f.rules[:len(f.rules):len(f.rules)], ignoreFile{folder, matcher})
	return text
}

// ignores asks the innermost file that has a rule for the path.
func (f *ignoreFolder) ignores(path string, isFolder bool) bool {
	if isFolder {
		path += "/"
	}
	for i := len(f.rules) - 1; i >= 0; i-- {
		if match := f.rules[i].matcher.MatchDetail(path[len(f.rules[i].folder)+1:]); match.Matched {
			return match.Ignored
		}
	}
	return false
}

func (g *Ignores) isTracked(repo *ignoreRepo, path string) bool {
	if repo == nil {
		return false
	}
	if repo.tracked == nil {
		index, _ := g.tree.ReadFile(repo.top+"/.git/index", maxGitFile)
		if repo.tracked, _ = git.Tracked(index, func([]byte) bool { return true }); repo.tracked == nil {
			repo.tracked = map[string]git.Entry{}
		}
	}
	_, ok := repo.tracked[path[len(repo.top)+1:]]
	return ok
}

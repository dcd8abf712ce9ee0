package credentials

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"marex/approvals"
	"marex/jail/realpath"
)

// defaultPath stands in for a PATH with nothing left on it. An empty one would mean the current folder.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// LeadsIntoWorkspace reports whether a path, as a program would follow it from the home folder, ends in the
// workspace or passes through a symlink there: the agent could point that anywhere.
func (l *Launcher) LeadsIntoWorkspace(path string) bool {
	through := false
	resolved, _ := realpath.Resolve(l.Home, path, func(symlink, _ string) bool { // A loop leads nowhere.
		through = through || approvals.Within(symlink, l.Workspace)
		return true
	})
	// In workspace/dir/../../file, the agent could make dir a symlink.
	return through || approvals.Within(resolved, l.Workspace) || strings.HasPrefix(path, l.Workspace+"/")
}

// environment returns marex's own, less whatever leads into the workspace: an activated virtualenv's folder
// on PATH, a PYTHONPATH, a BASH_ENV. A list keeps its other entries.
func (l *Launcher) environment() []string {
	var env []string
	path := defaultPath
	for _, variable := range l.Environ {
		name, value, _ := strings.Cut(variable, "=")
		entries := slices.DeleteFunc(strings.Split(value, ":"), func(entry string) bool {
			if name == "PATH" && !filepath.IsAbs(entry) {
				return true
			}
			return slices.ContainsFunc(pathsIn(entry), l.LeadsIntoWorkspace)
		})
		switch {
		case len(entries) == 0, name == "PWD":
		case name == "PATH":
			path = strings.Join(entries, ":")
		default:
			env = append(env, name+"="+strings.Join(entries, ":"))
		}
	}
	return append(env, "PATH="+path)
}

// shellToken matches a word with its quotes, or a character after which a command starts.
var shellToken = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)(?:[^\s;&|()<>=!'"\\` + "`" + `]|\\.|"[^"]*"|'[^']*')+|[\n;&|(` + "`]")
})

var shellQuotes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?s)\\(.)|"([^"]*)"|'([^']*)'`) })

// wordsIn returns the words of a script or a list of options, and those that name a program. A quoted word may be a script too.
func wordsIn(text string) (words, programs []string) {
	previous := ";"
	for _, token := range shellToken().FindAllString(text, -1) {
		word := shellQuotes().ReplaceAllString(token, "$1$2$3")
		if previous == "cd" && !strings.Contains(word, "/") {
			word += "/"
		} else if slices.Contains([]string{"\n", ";", "&", "|", "(", "`", "exec", "env"}, previous) {
			programs = append(programs, word)
		}
		if words, previous = append(words, word), token; len(word) < len(token) && strings.ContainsAny(word, " \t\n;&|(<=`\"'") {
			inner, started := wordsIn(word)
			words, programs = append(words, inner...), append(programs, started...)
		}
	}
	return words, programs
}

// pathsIn returns what may be a path in a variable or an argument: all of it, and each word, as in "--require /file" or "--config=/file".
func pathsIn(text string) []string {
	if !strings.Contains(text, "/") {
		return nil
	}
	words, _ := wordsIn(text)
	return slices.DeleteFunc(append(words, text), func(word string) bool { return !strings.Contains(word, "/") })
}

// filesIn returns the files that a script names: its paths, as a shell expands them, and the programs that it finds on PATH.
func (l *Launcher) filesIn(script string) (files []string) {
	words, programs := wordsIn(script)
	env := l.environment()
	started := Launcher{Environ: slices.Concat(env, []string{"HOME=" + l.Home, "PWD=" + l.Home})}
	for _, word := range append(words, script) {
		word = os.Expand(strings.NewReplacer("~/", "${HOME}/", "%d/", "${HOME}/").Replace(word), started.getenv)
		if strings.Contains(word, "/") {
			files = append(files, word)
		}
	}
	for _, program := range programs {
		if path := lookPath(program, env); path != "" {
			files = append(files, path)
		}
	}
	return files
}

// locate returns the absolute path of a command's program, or why it may not run.
func (l *Launcher) locate(command, env []string) (string, error) {
	if len(command) == 0 {
		return "", errors.New("it names no program")
	}
	const remedy = "which the agent can change: move it out of the workspace"
	path := command[0]
	switch rest, inHome := strings.CutPrefix(path, "~/"); {
	case inHome:
		path = filepath.Join(l.Home, rest)
	case !strings.Contains(path, "/"):
		if path = lookPath(path, env); path == "" {
			return "", fmt.Errorf("%s is not on PATH, where no folder of the workspace counts: give its absolute path", command[0])
		}
	case !filepath.IsAbs(path):
		return "", fmt.Errorf("%s is a relative path: give an absolute one, outside the workspace", path)
	}
	if l.LeadsIntoWorkspace(path) {
		return path, fmt.Errorf("%s is in the workspace, %s", path, remedy)
	}
	for i, arg := range command[1:] { // As in ["sh", "/workspace/key.sh"].
		_, value, _ := strings.Cut(arg, "=")
		files := []string{arg, value}
		if before := command[i]; strings.HasPrefix(before, "-") && strings.HasSuffix(before, "c") { // As in ["sh", "-ec", SCRIPT].
			files = append(files, l.filesIn(arg)...)
		}
		if slices.ContainsFunc(files, l.namesWorkspaceFile) {
			return path, fmt.Errorf("its argument %d is a file in the workspace, %s", i+1, remedy)
		}
	}
	return path, nil
}

// namesWorkspaceFile takes a relative argument for a path only if there is such a file: in `pass show work/llm` it is not one.
func (l *Launcher) namesWorkspaceFile(arg string) bool {
	if _, err := os.Lstat(l.Home + "/" + arg); !filepath.IsAbs(arg) && err != nil {
		return false
	}
	return strings.Contains(arg, "/") && l.LeadsIntoWorkspace(arg)
}

// lookPath searches the PATH that ends env. It returns "" if the program is not there.
func lookPath(name string, env []string) string {
	for _, dir := range filepath.SplitList(strings.TrimPrefix(env[len(env)-1], "PATH=")) {
		if path, err := exec.LookPath(dir + "/" + name); err == nil {
			return path
		}
	}
	return ""
}

package runner

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"marex/approvals"
	"marex/runner/internal/notes"
)

// searchDirectly runs a search of the workspace as a [jail.Command.Direct], which is several times faster. Nothing
// that it prints is shown before the jail has let it stand. It reports false if the script must run supervised.
func searchDirectly(x *Execution, script string, timeout time.Duration) (Output, bool) {
	if policy := x.verdict.policy; policy.writes() || policy.Egress || !searchesWorkspace(script, x.runner.workspace, x.runner.dir) {
		return Output{}, false
	}
	defer x.asker.timeout.stop()
	_, wait, err := startBash(x, script, timeout, &commandOutput{held: true})
	if err != nil {
		return Output{}, false
	}
	output := wait()
	if output.Err != nil {
		return Output{}, false
	}
	// The kernel refuses silently, so only a supervised run can say what went wrong. Status 1 means "no match".
	printed := output.printed.text(MaxResultBytes)
	if x.ctx.Err() == nil && (output.ended.Status > 1 || notes.Evidence{Output: printed}.Complains()) {
		return Output{}, false
	}
	if x.live != nil && printed != "" {
		x.live(printed)
	}
	return output, true
}

// searchesWorkspace guesses whether a script walks a tree, and names nothing outside the workspace.
// A direct command cannot read much else, and a script may hide that error. No promise rests on the guess.
func searchesWorkspace(script, workspace, dir string) (searches bool) {
	for i, c := range script {
		isVariable := c == '$' && i+1 < len(script) && !strings.ContainsRune(`'" |)`, rune(script[i+1]))
		if isVariable || c == '`' {
			return false
		}
	}
	words := strings.FieldsFunc(script, func(c rune) bool { return strings.ContainsRune(" \t\n'\";&|()<>={},", c) })
	for i, word := range words {
		path := word
		if strings.HasPrefix(word, "-") && len(word) > 2 { // as in -f/etc/patterns
			path = word[2:]
		}
		if !filepath.IsAbs(path) {
			path = dir + "/" + path
		}
		if word[0] == '~' || path != "/dev/null" && !approvals.Within(filepath.Clean(path), workspace) {
			return false
		}
		rest := words[i+1:]
		switch word {
		case "rg", "find", "fd", "fdfind", "du", "tree":
			searches = true
		case "grep", "egrep", "fgrep", "ls":
			searches = searches || slices.ContainsFunc(rest, func(flag string) bool { return flag[0] == '-' && strings.ContainsAny(flag, "rR") })
		case "git":
			searches = searches || slices.ContainsFunc(rest, func(verb string) bool { return verb == "grep" || verb == "status" || verb == "ls-files" })
		}
	}
	return searches
}

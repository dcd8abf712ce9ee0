package notes

import (
	"path/filepath"
	"slices"
	"strings"
)

const (
	// A command's complaints are searched for the jail's doing only so far.
	maxComplaints = 40
	maxCandidates = 40
)

// Evidence is what is known of a command that has ended.
type Evidence struct {
	Command string
	Output  string
	// Args is set, and Output is not, when the output went straight to the user.
	Args   []string
	Failed bool
}

// Complains reports whether the output sounds as if a path or an address could not be used.
func (e Evidence) Complains() bool { return len(e.complaints()) > 0 }

// complaints returns the last lines of output that sound like a path or an address that could not be used.
func (e Evidence) complaints() []string {
	phrases := []string{
		"permission denied", "not permitted", "read-only file system", "no such file", ": not found", "cannot find",
		"does not exist", "can't cd", "can't open", "cannot open", "cannot create", "directory nonexistent",
		"eacces", "eperm", "erofs", "enoent",
		"unreachable", "connection refused", "econnrefused", "could not connect", "couldn't connect", "failed to connect",
		"could not resolve", "name resolution",
	}
	// Most output has none, and searching all of it at once is the quick way to find that out.
	lower := strings.ToLower(e.Output)
	phrases = slices.DeleteFunc(phrases, func(phrase string) bool { return !strings.Contains(lower, phrase) })
	if len(phrases) == 0 {
		return nil
	}
	var lines []string
	for line := range strings.Lines(e.Output) {
		if containsAny(strings.ToLower(line), phrases...) {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	return lines[max(0, len(lines)-maxComplaints):]
}

// blamesSandbox reports whether the command seems to have stopped at a sandbox of its own. Many programs only test for one.
func (e Evidence) blamesSandbox(complaints []string) bool {
	text := strings.Join(complaints, "\n")
	if e.Failed {
		text = e.Output
	}
	return e.Failed && text == "" || containsAny(strings.ToLower(text),
		"namespace", "sandbox", "unshare", "clone", "seccomp", "not permitted", "eperm", "resource busy", "ebusy")
}

// lacksNamespaces reports whether the command failed as the usual sandboxes do without them. With no output to read, it goes by the command.
func (e Evidence) lacksNamespaces() bool {
	if e.Args == nil {
		return e.Failed && containsAny(e.Output, "unshare failed", "new namespace", "No usable sandbox")
	}
	starts := func(program string) bool { return mentions(e.Command, program) }
	return e.Failed && !strings.Contains(e.Command, "--no-sandbox") &&
		slices.ContainsFunc([]string{"unshare", "bwrap", "chromium", "chromium-browser", "google-chrome"}, starts)
}

// paths returns the words of the command that may be paths outside the workspace.
func (e Evidence) paths() []string {
	var paths []string
	words := strings.FieldsFunc(e.Command, func(r rune) bool { return strings.ContainsRune(" \t\n'\";&|()<>", r) })
	if e.Args != nil && !strings.HasSuffix(e.Args[0], "sh") {
		words = e.Args
	}
	for i, word := range words {
		if i == 0 && e.Args != nil { // the program, which did start
			continue
		}
		if len(paths) < maxCandidates && len(word) > 1 && (word[0] == '/' || strings.HasPrefix(word+"/", "../")) {
			paths = append(paths, word)
		}
	}
	return paths
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// mentions reports whether text has the last component of path as a word of its own.
func mentions(text, path string) bool {
	name := filepath.Base(path)
	inName := func(b byte) bool {
		return b >= 0x80 || b == '_' || b == '-' || b == '.' || b >= '0' && b <= '9' || b|0x20 >= 'a' && b|0x20 <= 'z'
	}
	for from := 0; ; {
		at := strings.Index(text[from:], name)
		if at < 0 {
			return false
		}
		start, end := from+at, from+at+len(name)
		if (start == 0 || !inName(text[start-1])) && (end == len(text) || !inName(text[end]) || text[end:] == ".") {
			return true
		}
		from = start + 1
	}
}

// namedPaths returns what may be paths in complaints such as
//
//	bash: line 1: cd: /srv/data: No such file or directory
//	ls: cannot access '../my notes': No such file or directory
//	open /srv/data/x.txt: no such file or directory
func namedPaths(complaints []string) []string {
	var paths []string
	add := func(path string) {
		if path != "" && len(paths) < maxCandidates && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	for _, line := range slices.Backward(complaints) {
		for _, quotes := range [][2]string{{"'", "'"}, {`"`, `"`}, {"‘", "’"}, {"`", "`"}} {
			// The space tells a quote from the apostrophe in "can't".
			for _, rest := range strings.Split(" "+line, " "+quotes[0])[1:] {
				if path, _, closed := strings.Cut(rest, quotes[1]); closed {
					add(path)
				}
			}
		}
		for part := range strings.SplitSeq(line, ": ") {
			if strings.ContainsAny(part, "'\"‘`") && !strings.HasPrefix(part, "can't ") {
				continue
			}
			if at := max(strings.Index(" "+part, " /"), strings.Index(" "+part, " ../")); at >= 0 {
				add(cutProse(part[at:]))
			} else if !strings.Contains(part, " ") {
				add(part)
			}
		}
	}
	return paths
}

// cutProse drops the words that follow an unquoted path.
func cutProse(text string) string {
	for _, prose := range []string{" (", " does not", " not found", " is ", " failed", ", "} {
		text, _, _ = strings.Cut(text, prose)
	}
	return text
}

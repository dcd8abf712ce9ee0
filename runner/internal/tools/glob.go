package tools

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"marex/risk"
)

const maxGlobResults = 1000

// GlobArgs asks for the files under a folder whose paths match a pattern.
type GlobArgs struct {
	Pattern string `json:"pattern"`
	Path    string `json:"path,omitempty"`
}

// Validate implements [Args].
func (a GlobArgs) Validate() error { return bounded("pattern", a.Pattern, maxPatternBytes) }

// Tool implements [Args].
func (GlobArgs) Tool() Tool {
	return Tool{
		Name: "Glob", Level: risk.Low, Reason: "only reads", Needs: SearchWorkspace,
		Description: "Find workspace files by a pattern such as **/*.go. Honours .gitignore.",
		Schema:      Schema(`"pattern"`, `"pattern":{"type":"string"},"path":{"type":"string"}`),
	}
}

// Operands implements [Args].
func (a GlobArgs) Operands() (subject, path string) { return a.Pattern, a.Path }

// Normalize implements [Normalizer]. A walk follows neither ".." nor a symlink, so a
// pattern that starts with such a folder, or an absolute one, has it moved into Path.
func (a GlobArgs) Normalize(resolve func(path string) (string, error)) Args {
	folder, pattern := doublestar.SplitPattern(a.Pattern)
	if filepath.IsAbs(folder) || strings.HasPrefix(folder+"/", "~/") {
		return GlobArgs{Pattern: pattern, Path: folder}
	}
	start, _ := resolve(a.Path) // an error comes again when the path is checked
	end, _ := resolve(start + "/" + folder)
	if slices.Contains(strings.Split(folder, "/"), "..") || end != filepath.Join(start, folder) {
		return GlobArgs{Pattern: pattern, Path: strings.TrimPrefix(cmp.Or(a.Path, ".")+"/"+folder, "./")}
	}
	return a
}

func (a GlobArgs) run(r request) (Output, error) { return textOutput(glob(r.location(), a)) }

func glob(at location, args GlobArgs) (string, error) {
	pattern, err := checkGlob(at, args.Pattern)
	if err != nil {
		return "", err
	}
	var found []string
	var length int
	var full bool
	var openErr error
	err = walker{
		enter: func(folder string) bool { return mayHold(pattern, folder) },
		want:  func(file string) bool { return doublestar.MatchUnvalidated(pattern, file) },
		visit: func(b batch) bool {
			var files []location
			files, openErr = b.visible()
			for _, file := range files {
				line := file.String()
				if length += len(line) + 1; length > pageBytes || len(found) == maxGlobResults {
					full = true
					return false
				}
				found = append(found, line)
			}
			return openErr == nil
		},
	}.walk(at)
	switch err = errors.Join(err, openErr); {
	case err != nil:
		return "", err
	case len(found) == 0 && !strings.Contains(pattern, "**"):
		return "No files match. * stays within one folder; **/ stands for any depth. " + skippedNote, nil
	case len(found) == 0:
		return "No files match. " + skippedNote, nil
	}
	slices.Sort(found)
	if full {
		found = append(found, fmt.Sprintf("[Stopped after %d files, and more match: narrow the pattern or the path.]", len(found)))
	}
	return strings.Join(found, "\n") + "\n", nil
}

const skippedNote = "Untracked files that .gitignore lists are skipped, unless path names them or their folder."

// checkGlob returns the pattern relative to the folder that is searched.
func checkGlob(at location, pattern string) (string, error) {
	relative := strings.TrimPrefix(strings.TrimPrefix(pattern, at.path+"/"), "./")
	switch {
	case strings.HasPrefix(relative, "/"), slices.Contains(strings.Split(relative, "/"), ".."):
		return "", fmt.Errorf("the pattern %q leads outside the folder that is searched: make it relative to path, within the workspace", pattern)
	case !doublestar.ValidatePattern(relative):
		return "", fmt.Errorf("%q is not a valid glob: check its brackets and braces, or escape them with \\", pattern)
	}
	return relative, nil
}

// mayHold reports whether a file under the folder could match the pattern.
func mayHold(pattern, folder string) bool {
	for name := range strings.SplitSeq(folder, "/") {
		part, rest, deeper := strings.Cut(pattern, "/")
		if strings.Contains(part, "**") || strings.ContainsAny(part, `{[\`) { // these may span a slash
			return true
		}
		if !deeper || !doublestar.MatchUnvalidated(part, name) {
			return false
		}
		pattern = rest
	}
	return true
}

// visible leaves out the regular files that the jail hides.
func (b batch) visible() ([]location, error) {
	descriptors, err := b.open()
	var files []location
	for i, fd := range descriptors {
		file := b.start.join(b.files[i].path)
		if fd >= 0 {
			descriptor(fd).close()
		} else if !b.files[i].irregular {
			continue
		}
		files = append(files, file)
	}
	return files, err
}

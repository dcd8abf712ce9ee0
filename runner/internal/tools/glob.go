package tools

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

const maxGlobResults = 1000

func glob(at place, args GlobArgs) (string, error) {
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
			var files []place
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

const skippedNote = "Files that .gitignore lists are skipped, unless path names them or their folder."

// checkGlob returns the pattern relative to the folder that is searched.
func checkGlob(at place, pattern string) (string, error) {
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
func (b batch) visible() ([]place, error) {
	descriptors, err := b.open()
	var files []place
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

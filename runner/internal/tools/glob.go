package tools

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"marex/jail"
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
			var names []string
			names, openErr = b.visibleNames()
			for _, name := range names {
				line := b.folder.join(name).String()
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

// visibleNames leaves out the regular files that the jail hides.
func (b batch) visibleNames() ([]string, error) {
	descriptors, err := b.open(b.regularNames())
	if err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range b.files {
		if entry.Type().IsRegular() {
			fd := descriptors[0]
			if descriptors = descriptors[1:]; fd < 0 {
				continue
			}
			descriptor(fd).close()
		}
		names = append(names, entry.Name())
	}
	return names, nil
}

// open returns a descriptor for each name, or -1 where the file is hidden or unreadable.
func (b batch) open(names []string) ([]int, error) {
	if len(names) == 0 {
		return nil, nil
	}
	descriptors, err := jail.OpenAll(b.folder.path, names)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // the folder has gone since it was listed
		return slices.Repeat([]int{-1}, len(names)), nil
	} else if err != nil {
		return nil, b.folder.failed("open the files in", err)
	}
	return descriptors, nil
}

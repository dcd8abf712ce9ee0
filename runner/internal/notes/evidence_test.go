package notes

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestPathsAreFoundInComplaints(t *testing.T) {
	for line, want := range map[string]string{
		"bash: line 1: cd: /srv/my data: No such file or directory":                 "/srv/my data",
		"sh: 1: cd: can't cd to /srv/data":                                          "/srv/data",
		"sh: 1: /opt/x/tool: not found":                                             "/opt/x/tool",
		"ls: cannot access '../my notes': No such file or directory":                "../my notes",
		"stat: cannot statx ‘/srv/é’: No such file or directory":                    "/srv/é",
		"python3: can't open file '/srv/a.py': [Errno 2] No such file or directory": "/srv/a.py",
		"go: open /srv/go.mod: no such file or directory":                           "/srv/go.mod",
		"Error: ENOENT: no such file or directory, stat '/srv/x'":                   "/srv/x",
		"CMake Error: The source directory /srv/src does not exist.":                "/srv/src",
		"cat: link: No such file or directory":                                      "link",
	} {
		if got := namedPaths(Evidence{Output: "fine: /srv/other\n" + line}.complaints()); !slices.Contains(got, want) || slices.Contains(got, "/srv/other") {
			t.Errorf("%s: got %q", line, got)
		}
	}
}

func FuzzComplaints(f *testing.F) {
	f.Add("ls: cannot access '/a b': No such file", "/a b")
	f.Add("‘ ' \" `: not found", "/")
	f.Fuzz(func(t *testing.T, printed, path string) {
		for _, named := range namedPaths(Evidence{Output: printed}.complaints()) {
			if !strings.Contains(printed, named) {
				t.Fatalf("%q is not in the output", named)
			}
		}
		if mentions(printed, path) && !strings.Contains(printed, filepath.Base(path)) {
			t.Fatal("a false mention")
		}
	})
}

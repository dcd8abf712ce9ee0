package tools

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"marex/risk"
)

// ListDirArgs asks for the entries of a folder.
type ListDirArgs struct {
	Path string `json:"path,omitempty"`
}

// Validate implements [Args].
func (ListDirArgs) Validate() error { return nil }

// Tool implements [Args].
func (ListDirArgs) Tool() Tool {
	return Tool{
		Name: "ListDir", Level: risk.Low, Reason: "only reads", Needs: ReadFolder,
		Description: "List a folder, by default the workspace.",
		Schema:      Schema("", `"path":{"type":"string"}`),
	}
}

// Operands implements [Args].
func (a ListDirArgs) Operands() (subject, path string) { return a.Path, a.Path }

func (a ListDirArgs) run(r request) (Output, error) { return textOutput(listDir(r.location())) }

func listDir(at location) (string, error) {
	entries, err := at.entries()
	if err != nil {
		return "", err
	}
	var listing strings.Builder
	for i, entry := range entries {
		if entry.Name() == recordsFolder {
			continue
		}
		line := printable(entry.Name())
		switch kind := entry.Type(); {
		case kind.IsDir():
			line += "/"
		case kind&fs.ModeSymlink != 0:
			target, _ := os.Readlink(at.join(entry.Name()).path) // a link that has just gone shows no target
			line += " -> " + printable(target)
		case !kind.IsRegular():
			line += " (not a regular file)"
		}
		if listing.Len()+len(line) >= pageBytes {
			fmt.Fprintf(&listing, "[%d more not shown: use Glob with a pattern.]\n", len(entries)-i)
			break
		}
		listing.WriteString(line + "\n")
	}
	if listing.Len() == 0 {
		return "[The folder is empty.]", nil
	}
	return listing.String(), nil
}

// entries lists a folder in the order of its names.
func (p location) entries() ([]fs.DirEntry, error) {
	entries, err := os.ReadDir(p.path)
	if errors.Is(err, unix.ENOTDIR) {
		return nil, fmt.Errorf("%s is not a folder", p)
	} else if err != nil {
		return nil, p.failed("list", err)
	}
	return entries, nil
}

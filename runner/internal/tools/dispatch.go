package tools

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"
)

func init() { takeOver(workerName, perform) }

// perform runs a request's body.
func perform(r request) (Output, error) {
	for _, tool := range registry {
		if tool.Tool().Name == r.Tool {
			args, err := Decode(tool, r.Args)
			if err != nil {
				return Output{}, err
			}
			return args.run(r)
		}
	}
	return Output{}, errors.New("the request names no tool")
}

func (r request) location() location {
	return location{workspace: string(r.Workspace), dir: string(r.Dir), path: string(r.Path)}
}

func (r request) change() change { return change{r.location(), r.Version, r.Preview} }

func textOutput(text string, err error) (Output, error) { return Output{Text: text}, err }

// location is the path that a body acts on.
type location struct {
	workspace, path string
	// dir is where the model's relative paths start, if that is not the workspace.
	dir string
}

// String returns the path as the model should see it.
func (p location) String() string { return printable(p.from(cmp.Or(p.dir, p.workspace))) }

// relative returns the path from the workspace, or the whole path of what is outside it.
func (p location) relative() string { return p.from(p.workspace) }

func (p location) from(folder string) string {
	if p.path == folder {
		return "."
	}
	return strings.TrimPrefix(p.path, folder+"/")
}

func (p location) join(name string) location {
	p.path = filepath.Join(p.path, name)
	return p
}

// failed words the error of a system call on the path.
func (p location) failed(step string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot %s %s: %w (paths are relative to %s)", step, p, err, printable(cmp.Or(p.dir, p.workspace)))
	}
	return fmt.Errorf("cannot %s %s: %w", step, p, err)
}

// printable quotes a name that could pass for several lines of a listing, or would not survive as text.
func printable(name string) string {
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return strconv.Quote(name)
	}
	return name
}

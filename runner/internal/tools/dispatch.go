package tools

import (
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
func perform(r request) (output Output, err error) {
	at := place{workspace: string(r.Workspace), path: string(r.Path)}
	switch {
	case r.Read != nil:
		output, err = read(at, *r.Read)
	case r.Write != nil:
		output, err = change{at, r.Version, r.Preview}.write(*r.Write)
	case r.Edit != nil:
		output, err = change{at, r.Version, r.Preview}.edit(*r.Edit)
	case r.ListDir != nil:
		output.Text, err = listDir(at)
	case r.Glob != nil:
		output.Text, err = glob(at, *r.Glob)
	case r.Grep != nil:
		output.Text, err = grep(at, *r.Grep)
	case r.WebFetch != nil:
		output.Text, err = overProxy(func(w web) (string, error) { return w.fetch(*r.WebFetch) })
	case r.WebSearch != nil:
		output.Text, err = overProxy(func(w web) (string, error) { return w.search(r.SearchURL, *r.WebSearch) })
	default:
		err = errors.New("the request names no tool")
	}
	return output, err
}

// place is the path that a body acts on.
type place struct{ workspace, path string }

// String returns the path as the model should see it.
func (p place) String() string { return printable(p.relative()) }

// relative returns the path from the workspace, or the whole path of what is outside it.
func (p place) relative() string {
	if p.path == p.workspace {
		return "."
	}
	return strings.TrimPrefix(p.path, p.workspace+"/")
}

func (p place) join(name string) place { return place{p.workspace, filepath.Join(p.path, name)} }

// failed words the error of a system call on the path.
func (p place) failed(step string, err error) error {
	var errno syscall.Errno
	if errors.As(err, &errno) {
		err = errno
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot %s %s: %w (paths are relative to %s)", step, p, err, printable(p.workspace))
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

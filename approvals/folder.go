package approvals

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
)

// Folder is an outside folder that is open, with all that is below it.
type Folder struct {
	// Path is absolute and clean.
	Path string
	// Write reports whether the folder is open for writing too.
	Write bool
}

// Pattern returns the folder as externalDirAllow lists it.
func (f Folder) Pattern() string { return strings.TrimSuffix(f.Path, "/") + "/*" }

// Within reports whether path is folder or lies below it, comparing whole
// components. Both must be absolute and clean.
func Within(path, folder string) bool {
	rest, ok := strings.CutPrefix(path, folder)
	return ok && folder != "" && (rest == "" || rest[0] == '/' || folder == "/")
}

// Places names the workspace, and the folders that no pattern may open. Its paths are absolute.
type Places struct {
	// Home is the user's home folder.
	Home string
	// Own lists marex's own folders.
	Own []string
	// Workspace is the folder that the entries of [Reveal] are relative to.
	Workspace string
}

// Folder returns the folder that a pattern opens, or why the pattern is not
// honoured. A leading "~" is the home folder.
func (p Places) Folder(pattern string) (string, error) {
	folder, ok := strings.CutSuffix(strings.TrimSpace(pattern), "/*")
	folder = p.expand(folder + "/")
	err := p.guard(folder)
	if !ok || !filepath.IsAbs(folder) {
		err = errors.New("a pattern is an absolute folder followed by /*")
	}
	if err != nil {
		return "", fmt.Errorf("%q is not honoured: %w", pattern, err)
	}
	return folder, nil
}

func (p Places) expand(path string) string {
	if rest, ok := strings.CutPrefix(path+"/", "~/"); ok && p.Home != "" {
		return filepath.Join(p.Home, rest)
	}
	return filepath.Clean(path)
}

func (p Places) guard(folder string) error {
	if folder == "/" || Within(p.Home, folder) {
		return errors.New("it would open the whole home folder")
	}
	for _, own := range p.Own {
		if Within(own, folder) || Within(folder, own) {
			return errors.New("it would open one of marex's own folders")
		}
	}
	return nil
}

// real resolves the links in p itself, since it is compared with real paths.
// A folder that does not exist yet is resolved as far as its parents do.
func (p Places) real() Places {
	resolved := Places{Home: realPath(p.Home), Workspace: realPath(p.Workspace)}
	for _, own := range p.Own {
		resolved.Own = append(resolved.Own, realPath(own))
	}
	return resolved
}

func realPath(path string) string {
	if !filepath.IsAbs(path) {
		return ""
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	path = filepath.Clean(path)
	return filepath.Join(realPath(filepath.Dir(path)), filepath.Base(path))
}

package toolchain

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"marex/jail/internal/nolink"
)

// maxConfigBytes is the size of the largest config file that is read.
const maxConfigBytes = 1 << 20

// object is what a path leads to. The zero value is nothing.
type object struct {
	path string
	mode uint32
	// planted is set when the way to it passes through a folder that commands can write.
	planted bool
}

func (o object) isDir() bool     { return o.mode&unix.S_IFMT == unix.S_IFDIR }
func (o object) isFile() bool    { return o.mode&unix.S_IFMT == unix.S_IFREG }
func (o object) isProgram() bool { return o.isFile() && o.mode&0o111 != 0 }
func (o object) trusted() bool   { return (o.isDir() || o.isFile()) && !o.planted }

// lookUp follows an absolute path one name at a time, so as to notice a link
// that a command could have made. A relative path leads nowhere.
func (s *survey) lookUp(path string) object {
	if !filepath.IsAbs(path) {
		return object{}
	}
	return s.walk(object{path: "/", mode: unix.S_IFDIR}, path)
}

func (s *survey) walk(at object, path string) object {
	for name := range strings.SplitSeq(path, "/") {
		switch {
		case !at.isDir():
			return object{}
		case name == "" || name == ".":
		case name == "..":
			at.path = filepath.Dir(at.path)
		default:
			next := s.step(at.path, name)
			next.planted = next.planted || at.planted
			at = next
		}
	}
	return at
}

// step looks a name up in a real folder.
func (s *survey) step(dir, name string) object {
	path := nolink.Join(dir, name)
	if o, ok := s.resolved[path]; ok {
		return o
	}
	s.resolved[path] = object{} // where a loop of links ends
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return object{}
	}
	o := object{path: path, mode: stat.Mode}
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		target, err := os.Readlink(path)
		if err != nil || nolink.Within(path, s.Private) {
			return object{}
		}
		if filepath.IsAbs(target) {
			dir = "/"
		}
		o = s.walk(object{path: dir, mode: unix.S_IFDIR}, target)
	}
	o.planted = o.planted || withinAny(path, s.Workspace, s.Private)
	s.resolved[path] = o
	return o
}

// list returns the entries of a real folder, in no order.
func list(dir string) []fs.DirEntry {
	fd, err := nolink.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	folder := os.NewFile(uintptr(fd), dir)
	defer folder.Close()
	entries, _ := folder.ReadDir(-1)
	return entries
}

// read returns the text of one of the user's config files, or "" if a command could have written it.
func (s *survey) read(path string) string {
	if o := s.lookUp(path); o.trusted() {
		return o.text()
	}
	return ""
}

func (o object) text() string {
	if !o.isFile() {
		return ""
	}
	content, _ := nolink.ReadFile(o.path, maxConfigBytes)
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return string(text)
}

// eachAssignment calls visit for each "key = value" line of an INI-like file.
func eachAssignment(text string, visit func(section, key, value string)) {
	section := ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if key, value, ok := strings.Cut(line, "="); strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[]")
		} else if ok && line[0] != '#' && line[0] != ';' {
			visit(section, strings.TrimSpace(key), strings.TrimSpace(value))
		}
	}
}

// generate puts a file in Settings, and returns its path. Another jail may be using the old one.
func (s *survey) generate(name, content string) string {
	path := filepath.Join(s.Settings, name)
	if old, err := nolink.ReadFile(path, int64(len(content))); err == nil && string(old) == content {
		return path
	}
	file, err := os.CreateTemp(s.Settings, ".new")
	if err != nil {
		s.fail(err)
		return path
	}
	_, err = file.WriteString(content)
	if strings.HasPrefix(name, "bin/") {
		err = errors.Join(err, file.Chmod(0o700), os.MkdirAll(filepath.Dir(path), 0o700))
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		s.fail(errors.Join(err, os.Remove(file.Name())))
	}
	return path
}

// link makes a symbolic link in Private. It follows no link there, and gives
// up if a command has put something else in the way.
func (s *survey) link(name, target string) {
	const flags = unix.O_PATH | unix.O_DIRECTORY
	dir, err := nolink.Open(s.Private, flags, 0)
	names := strings.Split(name, "/")
	for _, folder := range names[:len(names)-1] {
		if err != nil {
			return
		}
		parent := dir
		_ = unix.Mkdirat(parent, folder, 0o700) // it may exist; opening it tells
		dir, err = nolink.OpenAt(parent, folder, flags, 0)
		unix.Close(parent)
	}
	if err == nil {
		_ = unix.Symlinkat(target, dir, names[len(names)-1])
		unix.Close(dir)
	}
}

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"marex/approvals"
	"marex/jail/realpath"
	"marex/runner"
)

// maxOwnBytes is how much of one of the user's own files is read. Read gives about as much of the workspace's.
const maxOwnBytes = 48_000

// Library finds guidance and skills, and keeps each file until it changes. It is safe for concurrent use.
type Library struct {
	runner *runner.Runner
	own    string

	mu    sync.Mutex
	files map[string]document
}

// NewLibrary returns the library of the runner's workspace. own is the real path of the folder of the user's config, or "".
func NewLibrary(r *runner.Runner, own string) *Library {
	return &Library{runner: r, own: own, files: map[string]document{}}
}

// document is a file as it was last read.
type document struct {
	text string
	// remark says why the text is not the whole file.
	remark string
	err    error

	size     int64
	modified time.Time
}

// read returns a file, and whether there is one with anything in it.
func (l *Library) read(ctx context.Context, path string) (document, bool) {
	info, err := os.Stat(path)
	if err != nil || info.Mode().IsRegular() && info.Size() == 0 {
		return document{}, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	doc, known := l.files[path]
	if known && info.Size() == doc.size && info.ModTime().Equal(doc.modified) {
		return doc, true
	}
	if l.isOwn(path) {
		doc = l.readOwn(path)
	} else {
		doc = l.readJailed(ctx, path)
	}
	if ctx.Err() != nil {
		return document{}, false
	}
	doc.size, doc.modified = info.Size(), info.ModTime()
	l.files[path] = doc
	return doc, true
}

func (l *Library) isOwn(path string) bool { return l.own != "" && approvals.Within(path, l.own) }

// show returns a path as the user and the model are told it.
func (l *Library) show(path string) string {
	if l.runner.Dir() != l.runner.Workspace() {
		return path
	}
	return strings.TrimPrefix(path, l.runner.Workspace()+"/")
}

// readJailed reads a file of the workspace with Read, so that a symlink opens nothing that Read would not.
func (l *Library) readJailed(ctx context.Context, path string) (doc document) {
	call := ownCall("Read", "file_path", path)
	result := l.runner.Call(ctx, runner.Call{ID: call.ID, Name: call.Name, Args: call.Args, Origin: runner.FromMarex}, nil)
	if result.IsError() {
		return document{err: errors.New(result.Content)}
	}
	if doc.text, doc.remark = unnumbered(result.Content); strings.TrimSpace(doc.text) == doc.remark && doc.remark != "" {
		return document{err: errors.New(doc.remark)} // It is not text.
	}
	return doc
}

// unnumbered takes Read's line numbers off. The lines that have none are Read's own remarks, such as on where
// it stopped: they stay in the text, and are also returned apart.
func unnumbered(listing string) (text, remarks string) {
	var all, own strings.Builder
	for line := range strings.Lines(listing) {
		if number, rest, ok := strings.Cut(line, "\t"); ok && strings.Trim(number, " 0123456789") == "" {
			line = rest
		} else {
			own.WriteString(line)
		}
		all.WriteString(line)
	}
	return all.String(), strings.TrimSpace(own.String())
}

// readOwn reads a file beside the config, which no jail may open.
func (l *Library) readOwn(path string) document {
	file, err := l.openOwn(path)
	if err != nil {
		return document{err: err}
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxOwnBytes+1))
	doc := document{text: string(data), err: err}
	switch {
	case strings.ContainsRune(doc.text, 0):
		return document{err: errors.New("it is a binary file, or UTF-16 without a byte order mark")}
	case len(data) > maxOwnBytes:
		doc.text, doc.remark = doc.text[:runeStart(doc.text, maxOwnBytes)], fmt.Sprintf("only its first %d bytes are read.", maxOwnBytes)
	}
	doc.text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.ToValidUTF8(doc.text, "\ufffd"))
	return doc
}

// openOwn follows only symlinks that no jailed command can have made: those in the config's folder, and those in
// folders that the user cannot write. Otherwise, with AGENTS.md linked into a repository of dotfiles, a command
// there could swap the file for a link to a private key, and the next prompt would send it.
func (l *Library) openOwn(path string) (*os.File, error) {
	target, err := realpath.Resolve("/", path, func(symlink, _ string) bool {
		return l.isOwn(symlink) || filepath.Dir(symlink) == "/" || unix.Access(filepath.Dir(symlink), unix.W_OK) != nil && !ownedByUser(symlink)
	})
	if err != nil {
		return nil, err
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, target, &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("it leads through a second symlink, at or above %s, which a command could have made: link straight to the file", target)
	} else if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), target)
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, errors.New("it is not a regular file")
	}
	return file, nil
}

func ownedByUser(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) != nil || int(stat.Uid) == os.Geteuid()
}

// foldersDownTo returns the folders from the workspace's top down to one in it.
func (l *Library) foldersDownTo(folder string) []string {
	switch top := l.runner.Workspace(); {
	case folder == top:
		return []string{top}
	case approvals.Within(folder, top):
		return append(l.foldersDownTo(filepath.Dir(folder)), folder)
	}
	return nil
}

// namedLike returns the name in a folder that differs from the given one in letter case at most, or "".
func namedLike(folder, name string) string {
	if _, err := os.Lstat(filepath.Join(folder, name)); err == nil {
		return name
	}
	entries, _ := os.ReadDir(folder) // What cannot be listed holds nothing.
	for _, entry := range entries {
		if strings.EqualFold(entry.Name(), name) {
			return entry.Name()
		}
	}
	return ""
}

// Package store owns the two places where marex keeps things on disk:
//
//	~/.marex/                   the user's own
//	  key                       the signing key
//	  audit/<id>.jsonl          a workspace's audit log
//	  workspaces/<id>/          its private home, undo journal and metrics
//	<workspace>/.marex/         untrusted, since a repository may ship one
//	  .gitignore, sessions/, usage.jsonl, usage.db
//
// Folders have mode 0700 and files 0600. Nothing is created until it is asked for.
package store

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	folderName = ".marex"
	labelName  = "workspace.json"
	ignoreName = ".gitignore"
	ignoreAll  = "*\n"
)

// Access says whether opening a folder may change anything.
type Access bool

const (
	// Existing changes nothing. A missing folder gives an error that wraps [fs.ErrNotExist].
	Existing Access = false
	// Create makes the folder if it is missing, and makes it private if it is not.
	Create Access = true
)

// Store locates what is kept for one workspace. It holds no descriptor, and is safe for concurrent use.
type Store struct{ root, workspace, id string }

// New returns the store of the workspace for the user whose home folder is given. Both folders must exist.
func New(home, workspace string) (*Store, error) {
	home, err := realPath(home)
	if err != nil {
		return nil, fmt.Errorf("find the home folder: %w", err)
	}
	if workspace, err = realPath(workspace); err != nil {
		return nil, fmt.Errorf("find the workspace: %w", err)
	}
	root := filepath.Join(home, folderName)
	// The user may have moved their own folder to another disk and left a link.
	if target, err := filepath.EvalSymlinks(root); err == nil {
		root = target
	}
	sum := sha256.Sum256([]byte(workspace))
	return &Store{root: root, workspace: workspace, id: hex.EncodeToString(sum[:8])}, nil
}

func realPath(path string) (string, error) {
	if path == "" {
		return "", errors.New("it is not set")
	}
	abs, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// Root returns the link-free path of ~/.marex.
func (s *Store) Root() string { return s.root }

// Workspace returns the link-free path of the workspace.
func (s *Store) Workspace() string { return s.workspace }

// ID returns the workspace's name under ~/.marex, which is a hash of its path.
func (s *Store) ID() string { return s.id }

// StatePath returns the path of the folder that [Store.State] opens. It holds the audit
// log's head, so it must not be cleared as a whole.
func (s *Store) StatePath() string { return filepath.Join(s.root, "workspaces", s.id) }

// PrivatePath returns the path of the jail's home and build caches. [Store.State] creates its parent.
func (s *Store) PrivatePath() string { return filepath.Join(s.StatePath(), "private") }

// UndoPath returns the path of the undo journal. [Store.State] creates its parent.
func (s *Store) UndoPath() string { return filepath.Join(s.StatePath(), "undo") }

// Audit opens ~/.marex/audit, which all workspaces share.
func (s *Store) Audit(access Access) (*Dir, error) { return s.own(access, "audit") }

// label says which workspace a state folder belongs to.
type label struct {
	Version int    `json:"v"`
	Path    string `json:"path"`
}

// State opens ~/.marex/workspaces/<id>.
func (s *Store) State(access Access) (*Dir, error) {
	dir, err := s.own(access, "workspaces", s.id)
	if err != nil || access == Existing {
		return dir, err
	}
	text, err := json.Marshal(label{Version: 1, Path: s.workspace})
	if err == nil {
		err = dir.ensure(labelName, append(text, '\n'))
	}
	if err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// Known returns the store of every workspace that has a state folder beside this one's,
// whether or not that workspace still exists.
func (s *Store) Known() ([]*Store, error) {
	dir, err := s.own(Existing, "workspaces")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	entries, err := os.ReadDir(dir.Path())
	if err != nil {
		return nil, err
	}
	var known []*Store
	for _, entry := range entries {
		var l label
		text, err := os.ReadFile(filepath.Join(dir.Path(), entry.Name(), labelName))
		if err == nil && json.Unmarshal(text, &l) == nil {
			known = append(known, &Store{root: s.root, workspace: l.Path, id: entry.Name()})
		}
	}
	return known, nil
}

// Local opens the workspace's .marex. With [Create] it also makes sure that git ignores all of it.
func (s *Store) Local(access Access) (*Dir, error) {
	dir, err := descend(s.workspace, untrusted, access, folderName)
	if err != nil || access == Existing {
		return dir, err
	}
	if err := dir.ensure(ignoreName, []byte(ignoreAll)); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// Sessions opens the workspace's .marex/sessions.
func (s *Store) Sessions(access Access) (*Dir, error) {
	local, err := s.Local(access)
	if err != nil {
		return nil, err
	}
	defer local.Close()
	return local.sub("sessions", access)
}

// own opens ~/.marex or a folder below it.
func (s *Store) own(access Access, names ...string) (*Dir, error) {
	return descend(filepath.Dir(s.root), trusted, access, append([]string{filepath.Base(s.root)}, names...)...)
}

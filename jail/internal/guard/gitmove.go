package guard

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"

	"golang.org/x/sys/unix"

	"marex/jail/internal/git"
	"marex/jail/internal/nolink"
)

// VetFolderMove judges a folder's move within guarded zones. Afterwards each reference must lead to the same
// git directory as before. It returns the files that the caller must install first, which hold in either place.
func (r *Rules) VetFolderMove(from, to string) ([]Update, *Denial) {
	if r.Revealed(from, true) && r.Revealed(to, true) {
		return nil, nil
	}
	for _, path := range []string{from, to} {
		if role := r.RoleOf(path); !role.Plain() || role.GitDir != "" || role.onTheWay || Completes(path) {
			return nil, refuse(path, "a folder cannot move into or out of what git runs or obeys")
		}
	}
	var inside survey
	if err := inside.search(from); err != nil || len(inside.gitDirs) == 0 {
		return nil, refuseLedTo(from, "", err)
	}
	if len(inside.references) > 0 {
		defer referenceChanges.Add(1)
	}
	m := move{from, to}
	for _, dir := range inside.gitDirs {
		if denial := r.vetMovedGitDir(m, dir); denial != nil {
			return nil, denial
		}
	}
	var updates []Update
	for _, ref := range inside.references {
		found, err := r.vetMovedReference(m, ref)
		if err != nil && !r.Revealed(ref.file, true) {
			return nil, refuse(ref.file, err.Error())
		}
		updates = append(updates, found...)
	}
	return updates, nil
}

type move struct{ from, to string }

// apply returns where the path is after the move.
func (m move) apply(path string) string {
	if nolink.Within(path, m.from) {
		return m.to + path[len(m.from):]
	}
	return path
}

func (r *Rules) vetMovedGitDir(m move, dir string) *Denial {
	switch {
	case r.Revealed(dir, true) || r.Zone(dir).Kind != KindProject:
		return nil
	case mayHold(dir, "commondir") && !nolink.Within(filepath.Dir(filepath.Dir(dir)), m.from):
		return refuse(dir, "a linked worktree's git directory cannot leave its repository")
	case isDotGit(dir):
		if err := vetCheckout(m.apply(filepath.Dir(dir)), dir, m.apply(dir)); err != nil {
			return refuse(dir, err.Error())
		}
	}
	file, err := r.referrer(r.Zone(dir), func(ref reference) bool { return !nolink.Within(ref.file, m.from) && ref.leadsTo(dir) })
	return refuseLedTo(dir, cmp.Or(file, r.distantWorktree(dir)), err)
}

func (r *Rules) vetMovedReference(m move, ref reference) (updates []Update, err error) {
	worktree, gitDir := m.apply(ref.from), absolute(ref.from, ref.written)
	together, isFile := nolink.Within(gitDir, m.from), isGitFile(ref.file)
	anchored := isFile && r.anchored(worktree, m.apply(gitDir))
	switch {
	case r.Zone(ref.file).Kind != KindProject:
		return nil, nil
	case !anchored && !together && r.Zone(gitDir).Guarded() && (r.Zone(m.from) != r.Zone(m.to) || isFile && !holdsMarker(gitDir)):
		return nil, errors.New("after the move nothing would keep its git directory in place")
	case absolute(worktree, ref.written) == m.apply(gitDir):
	case !isFile || together || !linkFree(follow(ref.from, ref.written)):
		return nil, errors.New("after the move it would lead git elsewhere")
	default:
		updates = []Update{{Path: ref.file, Content: []byte(gitFilePrefix + gitDir + "\n")}}
	}
	if !isDotGit(ref.file) {
		return nil, nil
	}
	if err = vetCheckout(worktree, gitDir, m.apply(gitDir)); err == nil || together || !anchored || !r.Zone(gitDir).Write {
		return updates, err
	}
	configs, err := withoutWorktreeSetting(gitDir)
	return append(updates, configs...), err
}

// withoutWorktreeSetting takes core.worktree from a submodule that is moving, so that git uses the
// folder with the .git file, and not the place that it leaves. "git mv" sets it again afterwards.
func withoutWorktreeSetting(gitDir string) (updates []Update, err error) {
	for _, name := range configNames {
		content, err := nolink.ReadFile(gitDir+name, MaxControlFile)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read %s: %w", gitDir+name, err)
		}
		text := git.Rewrite(string(content), func(s git.Setting) string {
			if s.Name() == "core.worktree" {
				return ""
			}
			return s.Value
		})
		updates = append(updates, Update{Path: gitDir + name, Content: []byte(text)})
	}
	return updates, nil
}

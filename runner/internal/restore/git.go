package restore

import (
	"maps"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail/journal"
)

// repo is a git directory with steps in it.
type repo struct {
	dir   string
	steps []*step
	// moves is set if the turn changed its HEAD, index or refs, and held if they have to stay as they are.
	moves, held bool
}

// inside returns the step's path within its git directory, starting with a slash.
func (s *step) inside() string { return s.path[len(s.repo.dir):] }

func (s *step) isPosition() bool { return s.repo != nil && journal.IsPosition(s.inside()) }

func (s *step) isObject() bool {
	return approvals.Within(s.inside(), "/objects") || approvals.Within(s.inside(), "/lfs")
}

// isSetting reports whether the step is independent of where the refs point.
func (s *step) isSetting() bool {
	return s.inside() == "/config" || approvals.Within(s.inside(), "/hooks") || approvals.Within(s.inside(), "/info")
}

// findRepos groups the steps by git directory, an inner one before the one that holds it.
func (p *plan) findRepos() {
	dirs := journal.NewGitDirs(func(path string) bool {
		if p.byPath[path] != nil {
			return true
		}
		state, err := p.tree.Look(path)
		return err == nil && state.Kind != journal.Absent
	})
	repos := map[string]*repo{}
	for _, s := range p.steps {
		dir := dirs.Of(s.path)
		if dir == "" {
			continue
		}
		if repos[dir] == nil {
			repos[dir] = &repo{dir: dir}
		}
		s.repo = repos[dir]
		s.repo.steps = append(s.repo.steps, s)
	}
	p.repos = slices.SortedFunc(maps.Values(repos), func(a, b *repo) int { return strings.Compare(b.dir, a.dir) })
}

// applyGitRules restores a repository's HEAD, index and refs together or not at all, and keeps its
// objects, which later commits may need. Only a repository that the turn made and nobody has used
// since goes as a whole.
func (p *plan) applyGitRules() {
	p.findRepos()
	for _, r := range p.repos {
		own := p.byPath[r.dir]
		whole := own != nil && own.from.Kind != own.to.Kind
		vanishes := whole && own.to.Kind != journal.Folder
		r.moves = slices.ContainsFunc(r.steps, func(s *step) bool {
			return s.isPosition() && (s.verdict == due || s.verdict == left)
		})
		r.held = p.hasMoved(r) || vanishes && own.verdict != due
		if vanishes && !r.held {
			continue
		}
		sparedAny := false
		for _, s := range r.steps {
			stays := r.held && (whole || !s.isSetting())
			if s.isObject() {
				stays = s.to.Kind == journal.Absent || r.held && s.now.Kind != journal.Absent
			}
			if stays && s.verdict != arrived {
				s.verdict, sparedAny = spared, true
			}
		}
		if sparedAny {
			p.leaveFullFolders()
		}
	}
}

// hasMoved reports whether the repository's HEAD, index or refs are not where the turn left them.
func (p *plan) hasMoved(r *repo) bool {
	position := p.turn.Positions[r.dir]
	for _, s := range r.steps {
		if s.isPosition() && s.verdict == left {
			return true
		}
		if s.guessed { // the position is older than the turn's last change
			position = 0
		}
	}
	return position != 0 && position != p.tree.Position(r.dir)
}

package restore

import (
	"bytes"
	"encoding/hex"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail/journal"
)

// The reasons for leaving git's own files alone.
const (
	whyUsed       = "the repository has been used since"
	whyCheckout   = "another branch or commit has been checked out since"
	whyCheckedOut = "the branch has been checked out since"
	whyPacked     = "git has packed it since"
	whyPruned     = "git has pruned its commit since"
)

// maxGitFile is the most that is read of a list of refs or of objects.
const maxGitFile = 256 << 20

// repo is a git directory with steps in it.
type repo struct {
	dir   string
	steps []*step
	// heads lists the folders whose HEAD and index may be restored.
	heads []string
}

// inside returns the step's path within its git directory, starting with a slash.
func (s *step) inside() string { return s.path[len(s.repo.dir):] }

func (s *step) within(folder string) bool { return approvals.Within(s.inside(), folder) }

// isPosition reports whether the step is for a HEAD, an index or a store of refs.
func (s *step) isPosition() bool {
	return s.repo != nil && !s.swapsFolder() && journal.IsPosition(s.inside()) && !strings.Contains(s.inside(), "/logs/")
}

func (s *step) isRef() bool    { return s.isPosition() && s.within("/refs") }
func (s *step) isObject() bool { return s.within("/objects") || s.within("/lfs") }

// isSetting reports whether the step is independent of where the refs point.
func (s *step) isSetting() bool {
	return s.within("/config") || s.within("/hooks") || s.within("/info")
}

// findRepos groups the steps by git directory, an inner one before the one that holds it.
func (p *plan) findRepos() {
	dirs := journal.NewGitDirs(func(path string) bool { return p.byPath[path] != nil || p.tree.Exists(path) })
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

// applyGitRules restores each ref that the user has not moved, and keeps all objects, which later
// commits may need. A repository that the turn made or deleted goes or comes back whole, or not at all.
func (p *plan) applyGitRules() {
	for _, r := range p.repos {
		own := p.byPath[r.dir]
		whole := own != nil && own.from.Kind != own.to.Kind
		vanishes := whole && own.to.Kind != journal.Folder
		switch {
		case whole && (own.verdict == due || own.verdict == arrived && (vanishes || p.resumed || !p.concerns(own))):
			continue
		case whole:
			own.leave(whyUsed)
			for _, s := range r.steps {
				if s.verdict != arrived {
					s.verdict = spared
				}
			}
		default:
			p.judgeRefs(r)
			p.judgeCheckouts(r)
			p.judgeRest(r)
		}
		p.leaveFullFolders()
	}
}

// judgeRefs looks beyond each ref's own file: at packed-refs, which holds its value when it has
// none, and at whether its commit is still there.
func (p *plan) judgeRefs(r *repo) {
	packed, list := p.tree.PackedRefs(r.dir), p.byPath[r.dir+"/packed-refs"]
	wanted := map[string]string{}
	if list != nil && list.entry.Changed() {
		wanted = journal.ParsePackedRefs(p.kept(list.to))
	}
	if list != nil && list.verdict == due {
		list.cosmetic = maps.Equal(wanted, packed)
		for name, object := range wanted {
			if packed[name] != object && p.lacks(r, object) {
				list.leave(whyPruned)
			}
		}
	}
	if list == nil || list.verdict != due {
		p.unpackDeleted(r, wanted, packed)
		for _, s := range r.steps {
			if object, ok := packed[s.inside()[1:]]; ok && s.isRef() && s.entry.Changed() && s.now.Kind == journal.Absent {
				p.judgePacked(s, object)
			}
		}
	}
	for _, s := range r.steps {
		if s.isRef() && s.verdict == due && p.lacks(r, string(bytes.TrimSpace(p.kept(s.to)))) {
			s.leave(whyPruned)
		}
	}
}

// judgePacked judges a ref that has no file of its own, and stays in packed-refs with the given object.
func (p *plan) judgePacked(s *step, object string) {
	line := []byte(object + "\n")
	unmoved := s.from.Kind == journal.File && s.from.Sum == journal.SumOf(line)
	switch {
	case s.to.Kind == journal.Absent:
		if unmoved {
			s.leave(whyPacked)
		}
	case bytes.Equal(p.kept(s.to), line):
		s.verdict = arrived
	case unmoved && p.turn.Store.Has(s.to.Content) && (p.preview || p.turn.Store.Put(s.from.Content, line) == nil):
		s.verdict, s.now.Content = due, 0
	default:
		s.leave(whyChanged)
	}
}

// unpackDeleted gives a file of its own to each packed ref that the turn deleted, now that packed-refs
// cannot be restored. git locks a ref to delete it, which tells those from the ones that the user deleted.
func (p *plan) unpackDeleted(r *repo, wanted, packed map[string]string) {
	touched := p.touchedPaths()
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		path, line := r.dir+"/"+name, []byte(wanted[name]+"\n")
		if _, ok := packed[name]; ok || p.redo || !touched[path+".lock"] || p.byPath[path] != nil || p.tree.Exists(path) {
			continue
		}
		like := p.byPath[r.dir+"/packed-refs"].to
		like.Content, like.Size, like.Inode = p.turn.NewContent(), int64(len(line)), journal.Inode{}
		entry := &journal.Entry{Path: path, Before: like, After: journal.State{Kind: journal.Absent}}
		if p.lacks(r, wanted[name]) || !p.preview && p.turn.Store.Put(like.Content, line) != nil {
			continue
		}
		p.turn.Add([]*journal.Entry{entry})
		s := &step{entry: entry, path: path, from: entry.After, to: like, now: entry.After, verdict: due, repo: r}
		p.steps, r.steps, p.byPath[path] = append(p.steps, s), append(r.steps, s), s
	}
}

// kept returns the bytes of a small file's state from the store, or nil.
func (p *plan) kept(state journal.State) []byte {
	file, err := p.turn.Store.Open(state.Content)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxGitFile))
	return content
}

// lacks reports whether an object is known to be missing from a repository, even after the restore.
func (p *plan) lacks(r *repo, object string) bool {
	name, err := hex.DecodeString(object)
	objects := r.dir + "/objects/"
	if err != nil || len(name) < 20 || p.movedRepos[r.dir] || p.tree.Exists(objects+object[:2]+"/"+object[2:]) || p.tree.Exists(objects+"info/alternates") ||
		slices.ContainsFunc(r.steps, func(s *step) bool { return s.isObject() && s.verdict == due && s.to.Kind == journal.File }) {
		return false
	}
	if p.packIndexes[r.dir] == nil {
		p.packIndexes[r.dir] = [][]byte{}
		files, _ := p.tree.List(objects + "pack")
		for _, file := range files {
			if strings.HasSuffix(file, ".idx") { // it lists the names of a pack's objects
				index, err := p.tree.ReadFile(objects+"pack/"+file, maxGitFile)
				if err != nil || len(index) == maxGitFile {
					delete(p.packIndexes, r.dir)
					return false
				}
				p.packIndexes[r.dir] = append(p.packIndexes[r.dir], index)
			}
		}
	}
	return !slices.ContainsFunc(p.packIndexes[r.dir], func(index []byte) bool { return bytes.Contains(index, name) })
}

// judgeCheckouts leaves the HEAD and the index of each worktree in which the user has switched or committed since.
func (p *plan) judgeCheckouts(r *repo) {
	folders := []string{r.dir}
	linked, _ := p.tree.List(r.dir + "/worktrees")
	for _, name := range linked {
		folders = append(folders, r.dir+"/worktrees/"+name)
	}
	unsure := p.movedRepos[r.dir] || slices.ContainsFunc(r.steps, func(s *step) bool { return s.guessed })
	for _, folder := range folders {
		name := p.tree.Branch(folder)
		head, branch := p.byPath[folder+"/HEAD"], p.byPath[r.dir+"/"+name]
		sum, known := p.turn.Heads[folder]
		moved := sum != 0 && !unsure && sum != p.tree.Head(r.dir, folder) ||
			head != nil && head.verdict == left || name != "" && branch != nil && branch.verdict == left
		if !moved && known {
			r.heads = append(r.heads, folder)
			continue
		}
		if name != "" && branch != nil && branch.removes() && !p.movedRepos[r.dir] && p.tree.PackedRefs(r.dir)[name] == "" {
			branch.leave(whyCheckedOut)
		}
		for _, s := range r.steps {
			switch {
			case !moved || s.verdict != due || !approvals.Within(s.path, folder) || s.isSetting() || s.isObject():
			case journal.IsCheckout(s.inside()) && filepath.Dir(s.path) == folder:
				s.leave(whyCheckout)
			case folder != r.dir || !s.isPosition() && !s.within("/refs") && !s.within("/logs/refs") && !s.within("/worktrees"):
				s.verdict = spared // such as MERGE_HEAD, which describes that checkout
			}
		}
	}
}

// judgeRest keeps the objects, has each reflog follow its ref, and restores a reftable all or none.
func (p *plan) judgeRest(r *repo) {
	if log, stash := p.byPath[r.dir+"/logs/refs/stash"], p.byPath[r.dir+"/refs/stash"]; log != nil && stash != nil && log.verdict == left && stash.verdict == due {
		stash.leave(whyChanged) // the log holds the earlier stashes
	}
	table := p.byPath[r.dir+"/reftable/tables.list"]
	for _, s := range r.steps {
		ref := p.byPath[r.dir+strings.TrimPrefix(s.inside(), "/logs")]
		switch {
		case s.verdict == arrived:
		case s.isObject():
			if s.to.Kind == journal.Absent || s.verdict == left && s.why == whyChanged {
				s.verdict = spared
			}
		case s.within("/reftable") && s != table && table != nil && table.verdict == left,
			s.within("/logs/refs") && ref != nil && ref.verdict == left,
			s.verdict == left && !s.isPosition() && !s.isSetting():
			s.verdict = spared
		}
	}
}

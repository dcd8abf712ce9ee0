package restore

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"

	"marex/jail/journal"
)

const (
	// maxDiffFile is the size of the largest file whose lines a diff shows.
	maxDiffFile = 1 << 20
	// maxDiff is the length after which a diff only counts the remaining files.
	maxDiff = 4 << 20
)

// diff prints what the turn did, in git's format. A line that starts with "#" says what is not shown.
// It takes a plan for an undo, in whose steps to is the old state and from the new.
func (p *plan) diff(text *bytes.Buffer, hidden []Path) {
	p.findRepos()
	moved, movedFrom := p.findMoves()
	skipped := 0
	for _, s := range p.steps {
		switch {
		case s.repo != nil || movedFrom[s] || !s.entry.Changed():
		case text.Len() > maxDiff:
			skipped++
		case moved[s] != nil:
			p.diffMove(text, moved[s], s)
		default:
			_, isHidden := slices.BinarySearch(hidden, Path(s.path))
			p.diffPath(text, s, isHidden)
		}
	}
	for _, r := range p.repos {
		for _, s := range r.steps {
			if s.verdict == due || s.verdict == left {
				fmt.Fprintf(text, "# %s: git's own files changed\n", p.name(r.dir))
				break
			}
		}
	}
	if skipped > 0 {
		fmt.Fprintf(text, "# %d more paths changed; a diff stops after %d MiB\n", skipped, maxDiff>>20)
	}
}

// findMoves pairs each file that was only moved with its old path, and lists those.
func (p *plan) findMoves() (moved map[*step]*step, movedFrom map[*step]bool) {
	moved, movedFrom = map[*step]*step{}, map[*step]bool{}
	gone := map[journal.Content]*step{}
	for _, s := range p.steps {
		if s.to.Kind == journal.File && s.from.Kind == journal.Absent && s.repo == nil {
			gone[s.to.Content] = s
		}
	}
	for _, s := range p.steps {
		if old := gone[s.from.Content]; old != nil && s.to.Kind == journal.Absent && s.repo == nil {
			moved[s], movedFrom[old] = old, true
			delete(gone, s.from.Content)
		}
	}
	return moved, movedFrom
}

// label returns a path as the given side of a diff names it.
func (p *plan) label(side, path string) string {
	return quoted(side + strings.TrimPrefix(path, p.workspace))
}

func (p *plan) diffMove(text *bytes.Buffer, old, s *step) {
	fmt.Fprintf(text, "diff --git %s %s\n", p.label("a", old.path), p.label("b", s.path))
	writeModes(text, old.to, s.from)
	fmt.Fprintf(text, "rename from %s\nrename to %s\n", p.name(old.path), p.name(s.path))
}

func hasContent(s journal.State) bool { return s.Kind == journal.File || s.Kind == journal.Link }

func (p *plan) diffPath(text *bytes.Buffer, s *step, hidden bool) {
	before, after := s.to, s.from
	if after.Kind == journal.Unknown {
		fmt.Fprintf(text, "# %s: %s, so what the turn left there is not known\n", p.name(s.path), whyChanged)
		return
	}
	if !hasContent(before) && !hasContent(after) {
		fmt.Fprintf(text, "# %s: %s\n", p.name(s.path), describe(before, after))
		return
	}
	oldName, newName := p.label("a", s.path), p.label("b", s.path)
	fmt.Fprintf(text, "diff --git %s %s\n", oldName, newName)
	writeModes(text, before, after)
	if !hasContent(before) {
		oldName = os.DevNull
	}
	if !hasContent(after) {
		newName = os.DevNull
	}
	if before.Kind == journal.File && before.Content == after.Content {
		return
	}
	if hidden {
		text.WriteString("# not shown: the file is hidden\n")
		return
	}
	old, oldErr := p.text(before, nil)
	fresh, freshErr := p.text(after, s)
	switch err := cmp.Or(oldErr, freshErr); {
	case err != nil:
		fmt.Fprintf(text, "# not shown: %s\n", cause(err))
	case bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(fresh, 0) >= 0:
		fmt.Fprintf(text, "Binary files %s and %s differ\n", oldName, newName)
	default:
		if s.verdict == left && after.Kind == journal.File && !p.turn.Store.Has(after.Content) {
			text.WriteString("# changed since: this includes the later edits\n")
		}
		text.WriteString(udiff.Unified(oldName, newName, string(old), string(fresh)))
	}
}

// describe tells of a change to something that has no content.
func describe(before, after journal.State) string {
	noun := func(s journal.State) string {
		if s.Kind == journal.Folder {
			return "folder"
		}
		return "special file"
	}
	switch {
	case before.Kind == after.Kind:
		return fmt.Sprintf("%s, mode %04o to %04o", noun(after), before.Mode, after.Mode)
	case after.Kind == journal.Absent:
		return "deleted " + noun(before)
	}
	return "new " + noun(after)
}

func writeModes(text *bytes.Buffer, before, after journal.State) {
	mode := func(s journal.State) uint32 {
		if s.Kind == journal.Link {
			return unix.S_IFLNK
		}
		return unix.S_IFREG | s.Mode
	}
	switch {
	case !hasContent(before):
		fmt.Fprintf(text, "new file mode %o\n", mode(after))
	case !hasContent(after):
		fmt.Fprintf(text, "deleted file mode %o\n", mode(before))
	case mode(before) != mode(after):
		fmt.Fprintf(text, "old mode %o\nnew mode %o\n", mode(before), mode(after))
	}
}

// text returns the content of a state: from the store, from where it lies now, or else from the step's path.
func (p *plan) text(state journal.State, fallback *step) ([]byte, error) {
	if state.Kind != journal.File {
		return []byte(state.Target), nil
	}
	source := p.sources[state.Content]
	if source == nil && fallback != nil && fallback.now.Kind == journal.File {
		source = fallback
	}
	var file *os.File
	var err error
	switch {
	case p.turn.Store.Has(state.Content):
		file, err = p.turn.Store.Open(state.Content)
	case source != nil:
		file, err = p.tree.Open(source.path, unix.O_RDONLY)
	case fallback != nil:
		return nil, errors.New("the file has been removed since")
	default:
		return nil, errors.New(whyNotKept)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxDiffFile+1))
	if len(content) > maxDiffFile && bytes.IndexByte(content, 0) < 0 {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxDiffFile>>20)
	}
	return content, err
}

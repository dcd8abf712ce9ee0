package restore

import (
	"cmp"
	"iter"
	"slices"

	"marex/jail/journal"
)

// weight says how much a turn changed.
type weight uint8

const (
	nothing     weight = iota // or only a job's log
	onlyIgnored               // it wrote generated files
	significant
)

// History chooses among the turns of a journal.
type History struct {
	Dir     string
	Ignores *journal.Ignores
}

// Parts is the folders of the journal that make up one or more turns, the newest first.
type Parts []*journal.Turn

// turns yields the parts of each turn, the newest turn first.
func (h History) turns() iter.Seq2[Parts, error] {
	return func(yield func(Parts, error) bool) {
		var parts Parts
		for part, err := range journal.Turns(h.Dir) {
			if len(parts) > 0 && (err != nil || part.Name == "" || part.Name != parts[0].Name) {
				if !yield(parts, nil) {
					return
				}
				parts = nil
			}
			if err != nil {
				yield(nil, err)
				return
			}
			parts = append(parts, part)
		}
		if len(parts) > 0 {
			yield(parts, nil)
		}
	}
}

func (p Parts) where(keep func(*journal.Turn) bool) Parts {
	return slices.DeleteFunc(slices.Clone(p), func(part *journal.Turn) bool { return !keep(part) })
}

func isInterrupted(t *journal.Turn) bool {
	return t.Phase == journal.Undoing || t.Phase == journal.Redoing
}

func canUndo(t *journal.Turn) bool  { return isInterrupted(t) || t.Phase == journal.Done && t.Changed() }
func canRetry(t *journal.Turn) bool { return t.Phase == journal.Undone && len(t.Left) > 0 }

// UndoneAt returns when the last of the parts was first undone.
func (p Parts) UndoneAt() (at int64) {
	for _, part := range p {
		at = max(at, part.UndoneAt)
	}
	return at
}

func (h History) weigh(parts Parts) weight {
	wrote, deleted := false, false
	for _, part := range parts {
		if part.Move != nil {
			return significant
		}
		for _, entry := range part.Entries {
			switch {
			case !entry.Changed() || isIncidental(entry):
			case h.Ignores.TopOf(entry) == "":
				return significant
			case entry.After.Kind == journal.Absent:
				deleted = true
			default:
				wrote = true
			}
		}
	}
	switch {
	case wrote:
		return onlyIgnored
	case deleted: // as by "rm -r build" or "rm .env", which was the point of the turn
		return significant
	}
	return nothing
}

// Choice is what an undo can apply to.
type Choice struct {
	// Retries holds the later turns that an undo has restored only in part, the newest first.
	Retries []Parts
	// Next holds the last turn that changed more than ignored files, with those after it. Failing
	// that, it holds the last turn that changed anything. It may be empty.
	Next Parts
	// LastUndone is when the latest of the undone turns was undone.
	LastUndone int64
}

// Undo chooses what to undo. It takes skip more turns than it would otherwise.
func (h History) Undo(skip int) (choice Choice, err error) {
	var passed Parts
	for parts, err := range h.turns() {
		if err != nil {
			return choice, err
		}
		choice.LastUndone = max(choice.LastUndone, parts.UndoneAt())
		if retry := parts.where(canRetry); len(retry) > 0 && !slices.ContainsFunc(parts, canUndo) {
			choice.Retries = append(choice.Retries, retry)
		}
		parts = parts.where(canUndo)
		weight := h.weigh(parts)
		if slices.ContainsFunc(parts, isInterrupted) {
			weight = max(weight, onlyIgnored)
		}
		if weight == nothing {
			continue
		}
		if passed = append(passed, parts...); weight == significant || choice.Next == nil {
			choice.Next = passed
		}
		if weight == significant {
			if skip--; skip < 0 {
				break
			}
		}
	}
	return choice, nil
}

// Rewind chooses the turns with the given names that are not yet undone, or only in part.
func (h History) Rewind(names []string) (chosen Parts, err error) {
	for parts, err := range h.turns() {
		if err != nil {
			return nil, err
		}
		if slices.Contains(names, parts[0].Name) {
			chosen = append(chosen, parts.where(func(t *journal.Turn) bool { return canUndo(t) || canRetry(t) })...)
		}
	}
	return chosen, nil
}

// Redo chooses the turn that was undone last, with the turns that this undo passed over, the oldest
// first. There is none if a turn has changed something since.
func (h History) Redo() (chosen Parts, err error) {
	var undone []Parts
	for parts, err := range h.turns() {
		if err != nil {
			return nil, err
		}
		if own := parts.where(func(t *journal.Turn) bool { return t.Phase != journal.Done }); len(own) > 0 {
			if undone = append(undone, own); slices.ContainsFunc(own, isInterrupted) {
				undone = undone[len(undone)-1:]
				break
			}
		}
		if done := parts.where(func(t *journal.Turn) bool { return t.Phase == journal.Done }); h.weigh(done) != nothing {
			break
		}
	}
	slices.SortFunc(undone, func(a, b Parts) int { return cmp.Compare(b.UndoneAt(), a.UndoneAt()) })
	for i, parts := range undone {
		if i > 0 && (h.weigh(undone[0]) != significant || h.weigh(parts) == significant || parts[0].Dir < chosen[0].Dir) {
			break
		}
		slices.Reverse(parts)
		chosen = append(chosen, parts...)
	}
	return chosen, nil
}

// Diff chooses the last turn that changed anything and is not undone, its oldest part first.
func (h History) Diff() (Parts, error) {
	for parts, err := range h.turns() {
		if err != nil {
			return nil, err
		}
		if parts = parts.where(canUndo); h.weigh(parts) != nothing {
			slices.Reverse(parts)
			return parts, nil
		}
	}
	return nil, nil
}

package restore

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"marex/jail/journal"
)

// The most lines of each list in a report. The rest are counted.
const (
	maxChangeLines = 100
	maxLeftLines   = 10_000
)

// report gathers what a job changes and what it leaves alone.
type report struct {
	// turns holds the names of the turns, and oldest is when the first of them began.
	turns   []string
	oldest  time.Time
	resumed bool
	retried bool

	changes, left, dropped lines
	// busy and changed are set if a path is left for that reason.
	busy, changed bool
}

// lines is a list with one line for each name.
type lines struct {
	order  []*line
	byName map[string]*line
}

// line is a path in a report, with the number of paths beneath it that share its fate.
type line struct {
	verb, name, why string
	beneath         int
}

// set adds a line, or replaces what an earlier turn of the job has said of the name.
func (l *lines) set(verb, name, why string) *line {
	if l.byName[name] == nil {
		if l.byName == nil {
			l.byName = map[string]*line{}
		}
		l.byName[name] = &line{name: name}
		l.order = append(l.order, l.byName[name])
	}
	l.byName[name].verb, l.byName[name].why = verb, why
	return l.byName[name]
}

func (l *lines) print(out *bytes.Buffer, heading string, limit int) {
	out.WriteString(heading + "\n")
	for _, line := range l.order[:min(len(l.order), limit)] {
		out.WriteString("  ")
		if line.verb != "" {
			fmt.Fprintf(out, "%-9s ", line.verb)
		}
		out.WriteString(line.name)
		if line.beneath > 0 {
			fmt.Fprintf(out, "/ (and %d in it)", line.beneath)
		}
		out.WriteString(line.why + "\n")
	}
	if len(l.order) > limit {
		fmt.Fprintf(out, "  and %d more\n", len(l.order)-limit)
	}
}

func (p *plan) outcome() (outcome Outcome) {
	for _, s := range p.all() {
		switch {
		case isIncidental(s.entry) || s.cosmetic && s.verdict == due:
		case s.verdict == due && (s.repo == nil || s.isPosition() || s.isSetting() || s.isObject()):
			outcome.Changed++
		case s.verdict == left:
			if outcome.Left++; s.busy {
				outcome.Busy++
			}
		}
	}
	return outcome
}

// addToReport adds what the plan changes, and what it leaves alone.
func (p *plan) addToReport() Outcome {
	r := &p.report
	if len(r.turns) == 0 || p.turn.Name == "" || !slices.Contains(r.turns, p.turn.Name) {
		r.turns = append(r.turns, p.turn.Name)
	}
	if started := p.turn.Started(); r.oldest.IsZero() || started.Before(r.oldest) {
		r.oldest = started
	}
	r.resumed, r.retried = r.resumed || p.resumed, p.retry
	// A folder that comes or goes takes one line with all that is in it, and so does an ignored one.
	folded := map[string]*line{}
	for _, s := range p.all() {
		top := p.ignores.TopOf(s.entry)
		if s.dropped {
			r.dropped.set("", p.name(s.path), "")
		}
		switch l := folded[filepath.Dir(s.path)]; {
		case s.verdict == left:
			if top != "" && top != s.path && s.why == whyNotKept {
				r.left.set("", p.name(top)+"/", ": the journal has no copy of ignored files in it")
			} else {
				r.left.set("", p.name(s.path), ": "+s.why)
			}
			r.busy = r.busy || s.busy && !isIncidental(s.entry)
			r.changed = r.changed || s.why == whyChanged && s.repo == nil && s != p.move && (s.to.Kind != journal.File || p.turn.Store.Has(s.to.Content))
		case s.verdict != due:
		case s == p.move:
			from, to := p.ends()
			r.changes.set(p.tense("move", "moved"), p.name(from)+"/ to "+p.name(to)+"/", "")
		case l != nil:
			if l.beneath++; s.swapsFolder() {
				folded[s.path] = l
			}
		case s.repo != nil && !s.isSetting():
		case top != "" && top != s.path:
			r.changes.set(p.tense("restore", "restored"), p.name(top)+"/", " (ignored files in it)")
		default:
			if l = r.changes.set(p.verb(s), p.name(s.path), ""); s.swapsFolder() {
				folded[s.path] = l
			}
			if s.forced {
				l.why = " (changed since)"
			}
		}
	}
	for _, repo := range p.repos {
		var moved []string
		for _, s := range repo.steps {
			if s.isPosition() && s.verdict == due && !s.cosmetic {
				moved = append(moved, quoted(s.inside()[1:]))
			}
		}
		const named = 5
		if len(moved) > named {
			moved = append(moved[:named], fmt.Sprint("and ", len(moved)-named, " more"))
		}
		if len(moved) > 0 && folded[repo.dir] == nil {
			r.changes.set(p.tense("restore", "restored"), p.name(repo.dir), " ("+strings.Join(moved, ", ")+")")
		}
		p.movedRepos[repo.dir] = p.preview && (p.movedRepos[repo.dir] || len(moved) > 0)
	}
	return p.outcome()
}

func (b *batch) printReport(out *bytes.Buffer) {
	r := &b.report
	r.changes.print(out, b.heading(), maxChangeLines)
	if len(r.dropped.order) > 0 {
		r.dropped.print(out, "The disk is full, so redo cannot bring back:", maxChangeLines)
	}
	if len(r.left.order) > 0 {
		r.left.print(out, "Left alone:", maxLeftLines)
	}
	switch {
	case r.busy && b.redo:
		out.WriteString("Stop what has those files open before you redo.\n")
	case r.busy:
		out.WriteString("To finish, stop what has those files open, and undo again.\n")
	case r.changed && !b.redo:
		out.WriteString("'marex undo --force' also restores files that have changed since. Redo then brings your versions back.\n")
	}
}

func (b *batch) heading() string {
	r, action := &b.report, "Undo"
	if b.redo {
		action = "Redo"
	}
	turn := "the turn of " + r.oldest.Format(time.DateTime)
	if r.retried {
		turn = "the rest of " + turn
	}
	if later := len(r.turns) - 1; later == 1 {
		turn += " and the one after it"
	} else if later > 1 {
		turn += fmt.Sprintf(" and the %d after it", later)
	}
	switch {
	case len(r.changes.order) == 0:
		return fmt.Sprintf("%s of %s %s no file.", action, turn, b.tense("would change", "changed"))
	case r.resumed:
		return fmt.Sprintf("%s of %s, which was interrupted, %s:", action, turn, b.tense("would finish", "is finished"))
	}
	return fmt.Sprintf("%s of %s%s:", action, turn, b.tense(" would", ""))
}

func (b *batch) tense(planned, done string) string {
	if b.preview {
		return planned
	}
	return done
}

func (p *plan) verb(s *step) string {
	switch {
	case s.to.Kind == journal.Absent:
		return p.tense("remove", "removed")
	case s.from.Kind == journal.Absent:
		return p.tense("recreate", "recreated")
	}
	return p.tense("restore", "restored")
}

// name returns a path as the user knows it, quoted if it could pass for more than one line.
func (b *batch) name(path string) string {
	return quoted(strings.TrimPrefix(path, b.workspace+"/"))
}

func quoted(name string) string {
	if !strconv.CanBackquote(strings.ReplaceAll(name, "`", "")) || strings.Contains(name, "\t") {
		return strconv.Quote(name)
	}
	return name
}

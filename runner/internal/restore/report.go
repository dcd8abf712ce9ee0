package restore

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"marex/jail/journal"
)

// The most lines of each list in a report. The rest are counted.
const (
	maxChangeLines = 100
	maxLeftLines   = 10_000
)

// line is a path in a report, with the number of paths beneath it that share its fate.
type line struct {
	verb, name string
	beneath    int
}

// report prints what the plan changes, and what it leaves alone.
func (p *plan) report(out *bytes.Buffer) {
	var changes []*line
	var leftAlone, dropped []string
	folded := map[string]*line{}
	for _, s := range p.steps {
		if s.verdict == left {
			leftAlone = append(leftAlone, p.name(s.path)+": "+s.why)
		}
		if s.verdict != due {
			continue
		}
		if s.dropped {
			dropped = append(dropped, p.name(s.path))
		}
		l := folded[filepath.Dir(s.path)]
		switch {
		case l != nil:
			l.beneath++
		case s.isPosition() || s.repo != nil && !s.isSetting():
			continue
		default:
			l = &line{verb: p.verb(s), name: p.name(s.path)}
			changes = append(changes, l)
		}
		if s.swapsFolder() {
			folded[s.path] = l
		}
	}
	for _, r := range p.repos {
		name := p.name(r.dir)
		switch {
		case r.moves && r.held:
			leftAlone = append(leftAlone, name+": its HEAD, index or refs have changed since, so none of them is restored")
		case r.moves && folded[r.dir] == nil:
			changes = append(changes, &line{verb: p.tense("restore", "restored"), name: name + " (HEAD, index and refs)"})
		}
	}

	lines := make([]string, len(changes))
	for i, l := range changes {
		lines[i] = fmt.Sprintf("%-9s %s", l.verb, l.name)
		if l.beneath > 0 {
			lines[i] += fmt.Sprintf("/ (and %d in it)", l.beneath)
		}
	}
	list(out, p.heading(len(lines) > 0), lines, maxChangeLines)
	if len(dropped) > 0 {
		list(out, "The disk is full, so redo cannot bring back:", dropped, maxChangeLines)
	}
	if len(leftAlone) > 0 {
		list(out, "Left alone:", leftAlone, maxLeftLines)
	}
}

func (p *plan) heading(changes bool) string {
	action := "Undo"
	if p.redo {
		action = "Redo"
	}
	turn := "the turn of " + p.turn.Started().Format("2006-01-02 15:04:05")
	switch {
	case !changes:
		return fmt.Sprintf("%s of %s %s no file.", action, turn, p.tense("would change", "changed"))
	case p.resumed:
		return fmt.Sprintf("%s of %s, which was interrupted, %s:", action, turn, p.tense("would finish", "is finished"))
	}
	return fmt.Sprintf("%s of %s%s:", action, turn, p.tense(" would", ""))
}

func (p *plan) tense(planned, done string) string {
	if p.preview {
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
func (p *plan) name(path string) string {
	return quoted(strings.TrimPrefix(path, p.workspace+"/"))
}

func quoted(name string) string {
	if !strconv.CanBackquote(strings.ReplaceAll(name, "`", "")) || strings.Contains(name, "\t") {
		return strconv.Quote(name)
	}
	return name
}

func list(text *bytes.Buffer, heading string, lines []string, limit int) {
	text.WriteString(heading + "\n")
	for _, line := range lines[:min(len(lines), limit)] {
		text.WriteString("  " + line + "\n")
	}
	if len(lines) > limit {
		fmt.Fprintf(text, "  and %d more\n", len(lines)-limit)
	}
}

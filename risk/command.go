package risk

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

const (
	// MaxCommandBytes is the length of the longest command that is analysed.
	MaxCommandBytes = 1 << 20
	// MaxDepth is how deep a command's blocks, substitutions, expressions and wrappers may nest.
	MaxDepth = 100

	// maxExpansion bounds the text that is looked at again, through variables,
	// wrappers and nested shells, so that time stays linear in the input.
	maxExpansion = 4 * MaxCommandBytes
	// maxFrames is a call depth that no command within MaxDepth takes the parser to.
	maxFrames = 50 * MaxDepth
	// maxParts is how many parts are quoted for one kind of finding.
	maxParts     = 5
	maxPartBytes = 200
)

var errTooDeep = errors.New("nested too deep")

// Command rates a Bash command. The strictest part wins, and what cannot be
// parsed or resolved is [High].
func Command(text string) Assessment { return analyse(text).assessment() }

func analyse(text string) *analysis {
	a := &analysis{location: location{dir: "."}, command: text}
	if len(text) <= MaxCommandBytes {
		a.script(strings.TrimPrefix(text, "\ufeff"), stream{})
	}
	return a
}

func (a *analysis) assessment() Assessment {
	switch {
	case len(a.command) > MaxCommandBytes:
		return Refusal(fmt.Sprintf("is longer than the limit of %d MiB: put the text in a file and run that", MaxCommandBytes>>20))
	case a.tooDeep:
		return Refusal(fmt.Sprintf("nests deeper than the limit of %d levels: write it more simply", MaxDepth))
	case a.expanded > maxExpansion:
		return Refusal(fmt.Sprintf("expands past the limit of %d MiB: write it more simply", maxExpansion>>20))
	case len(a.reasons) == 0:
		return only(Low, "runs no program")
	}
	slices.SortStableFunc(a.reasons, func(x, y Reason) int { return cmp.Compare(y.Level, x.Level) })
	level := a.reasons[0].Level
	if level > Low {
		a.reasons = slices.DeleteFunc(a.reasons, func(r Reason) bool { return r.Level == Low && r.Instead == "" })
	}
	return Assessment{Level: level, Reasons: a.reasons}
}

// Refusal returns an assessment that [Decide] always blocks, for the given reason.
func Refusal(text string) Assessment {
	a := only(High, text)
	a.Refused = true
	return a
}

// analysis is the state of one pass over a command.
type analysis struct {
	location
	command string
	reasons []Reason
	// invocations lists every program that may be started, and opaque tells that the text hides others.
	invocations []invocation
	opaque      bool
	// onlyRead tells, for each name in capitals, whether the command only ever expands it.
	onlyRead map[string]bool
	// source is the text being walked, and part the piece of it that findings quote.
	source, part string
	// variables holds the value of each variable assigned so far, which is
	// [unknown] once there is more than one that it could have.
	variables map[string]word
	functions map[string]bool
	// function is the innermost function being defined, and forked tells that
	// the current statement of it runs in parallel with the rest.
	function string
	forked   bool
	// downloads counts the commands seen so far that print what they fetch.
	downloads int

	depth, expanded int
	tooDeep         bool
}

// location is where a command runs.
type location struct {
	// dir is the working folder, relative to the starting one unless absolute, or [unknown].
	dir string
	// remote is set on another machine or in a container.
	remote bool
}

// script analyses shell text that has the given standard input.
func (a *analysis) script(text string, in stream) {
	if !a.spend(len(text)) {
		return
	}
	file, err := syntax.NewParser().Parse(shallowReader{strings.NewReader(text)}, "")
	outerSource, outerPart := a.source, a.part
	a.source, a.part = text, text
	switch {
	case errors.Is(err, errTooDeep):
		a.tooDeep = true
	case err != nil:
		a.noteOpaque(High, "cannot be parsed as Bash: "+clip(err.Error()))
		// Bash runs the lines that come before the fault.
		if file != nil {
			a.statements(file.Stmts, in)
		}
	default:
		a.statements(file.Stmts, in)
	}
	a.source, a.part = outerSource, outerPart
}

// shallowReader fails once its caller's stack is very deep. The parser recurses
// without a limit, and a stack overflow cannot be recovered from, but it asks
// for more text after every kilobyte.
type shallowReader struct{ text *strings.Reader }

func (r shallowReader) Read(p []byte) (int, error) {
	var frame [1]uintptr
	if started := int64(r.text.Len()) < r.text.Size(); started && r.text.Len() > 0 && runtime.Callers(maxFrames, frame[:]) > 0 {
		return 0, errTooDeep
	}
	return r.text.Read(p)
}

// enter goes one level deeper, if the limits allow. The caller then calls leave.
func (a *analysis) enter() bool {
	a.tooDeep = a.tooDeep || a.depth > MaxDepth
	if a.tooDeep || a.expanded > maxExpansion {
		return false
	}
	a.depth++
	return true
}

func (a *analysis) leave() { a.depth-- }

// spend counts text against maxExpansion, and reports whether to go on.
func (a *analysis) spend(bytes int) bool {
	a.expanded += bytes
	return a.expanded <= maxExpansion
}

func (a *analysis) note(level Level, text string) { a.report(Reason{Level: level, Text: text}) }

// noteOpaque records a finding about commands that cannot be read from the text.
func (a *analysis) noteOpaque(level Level, text string) {
	a.opaque = true
	a.note(level, text)
}

// report records a finding about the current part.
func (a *analysis) report(reason Reason) {
	reason.Part = strings.ReplaceAll(clip(a.part), unknownInSource, "…")
	if a.remote {
		reason.Targets, reason.Instead, reason.Irreversible = nil, "", reason.Level >= High
	}
	alike := 0
	for i := range a.reasons {
		earlier := &a.reasons[i]
		if earlier.Level != reason.Level || !sameKind(earlier.Text, reason.Text) {
			continue
		}
		if alike++; earlier.Part == reason.Part || alike == maxParts {
			earlier.Targets = append(earlier.Targets, reason.Targets...)
			earlier.Irreversible = earlier.Irreversible || reason.Irreversible
			return
		}
	}
	a.reasons = append(a.reasons, reason)
}

// sameKind compares two findings without the detail that follows a colon.
func sameKind(x, y string) bool {
	x, _, _ = strings.Cut(x, ":")
	y, _, _ = strings.Cut(y, ":")
	return x == y
}

func clip(text string) string {
	if len(text) > maxPartBytes {
		return strings.ToValidUTF8(text[:maxPartBytes], "") + "…"
	}
	return text
}

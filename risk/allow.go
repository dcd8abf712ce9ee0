package risk

import (
	"slices"
	"strings"
)

// companions need no entry to stand beside an allowed command, as in `cd web && npm test | tail`.
// Being rated low is not enough, since the chain runs with the workspace writable: sed and awk can
// write in ways that the rating misses, and `hash -p`, `read` or `printf -v` can change what npm means.
const companions = "cd|pwd|echo|true|false|sleep|ls|cat|head|tail|wc|grep|egrep|fgrep|rg|cut|tr|nl|sort|uniq|jq|diff|which|git"

// Allowed reports whether the patterns, from [ParseAllow], cover every part of a command.
//
// A part is covered if it starts with exactly the words of a pattern. Its further arguments may
// not start another program, or earn a finding above medium that the pattern does not have itself.
// A command with a variable, a substitution or a redirection to a file is never covered, nor is a dangerous one.
func Allowed(command string, patterns []Pattern) bool {
	if len(patterns) == 0 {
		return false
	}
	whole := analyse(command)
	assessment := whole.assessment()
	if assessment.Refused || assessment.Level == Dangerous {
		return false
	}
	parts, err := plainCommands(command)
	if err != nil {
		return false
	}
	var programs []string
	var findings []Reason
	analysed := map[string]*analysis{}
	for _, part := range parts {
		pattern, found := longestMatch(part, patterns)
		if !found {
			if !part.isCompanion() {
				return false
			}
			programs = append(programs, part.words[0])
			continue
		}
		if analysed[pattern.source] == nil {
			analysed[pattern.source] = analyse(pattern.source)
			findings = append(findings, analysed[pattern.source].reasons...)
		}
		programs = append(programs, analysed[pattern.source].programs()...)
	}
	return len(analysed) > 0 && slices.Equal(whole.programs(), programs) && all(assessment.Reasons, func(r Reason) bool {
		return r.Level <= Medium || slices.ContainsFunc(findings, func(known Reason) bool { return known.Text == r.Text })
	})
}

func longestMatch(part plainCommand, patterns []Pattern) (longest Pattern, found bool) {
	for _, pattern := range patterns {
		if !part.wild && part.startsWith(pattern.plainCommand) && len(pattern.words) > len(longest.words) {
			longest, found = pattern, true
		}
	}
	return longest, found
}

func (c plainCommand) isCompanion() bool {
	if c.wild || len(c.assignments) > 0 || !oneOf(companions, c.words[0]) {
		return false
	}
	// git can be told to run a program ahead of its subcommand. It and sort take --output, and sort --compress-program, abbreviated.
	if c.words[0] == "git" && (len(c.words) == 1 || !oneOf("status|diff|log|show", c.words[1])) ||
		slices.ContainsFunc(c.words, func(word string) bool { return oneOf("--o|--o=*|--ou*|--co|--co=*|--com*", word) }) {
		return false
	}
	return Command(c.source).Level == Low
}

// programs names what the command starts, in order. A script is its interpreter's argument, and does not count.
func (a *analysis) programs() []string {
	var names []string
	for _, started := range a.invocations {
		if !started.script {
			names = append(names, started.words[0].text)
		}
	}
	return names
}

// PatternsFor returns the patterns that would cover just this command, one for each part that needs one.
// It returns nil if none can, or if they are too many or too long to read in a prompt.
func PatternsFor(command string) []Pattern {
	const mostPatterns = 5
	if len(command) > MaxPatternBytes {
		return nil
	}
	parts, _ := plainCommands(command)
	var patterns []Pattern
	for _, part := range parts {
		// No two requests have the same title or branch, so an entry with those would never match again.
		if start := strings.Join(part.words[:min(len(part.words), 3)], " "); len(part.assignments) == 0 && oneOf("gh pr create|glab mr create", start) {
			part.source = start
		}
		if part.isCompanion() || slices.ContainsFunc(patterns, func(p Pattern) bool { return p.source == part.source }) {
			continue
		}
		pattern, err := ParseAllow(part.source)
		if err != nil || len(part.source) > maxPartBytes || len(patterns) == mostPatterns {
			return nil
		}
		patterns = append(patterns, pattern)
	}
	if !Allowed(command, patterns) {
		return nil
	}
	return patterns
}

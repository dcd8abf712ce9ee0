package risk

import (
	"slices"
	"strings"
	"testing"
)

// rates reports whether the rule's finding is among those about a command.
func (r *rule) rates(command string) bool {
	a := Command(command)
	if r.level == Low {
		return a.Level == Low
	}
	return slices.ContainsFunc(a.Reasons, func(found Reason) bool {
		return found.Level == r.level && found.Text == r.why && found.Instead == r.instead
	})
}

func TestRuleExamples(t *testing.T) {
	for _, r := range slices.Concat(topics()...) {
		if len(r.yes) == 0 || len(r.no) == 0 {
			t.Errorf("the rule %q for %q needs examples of both kinds", r.why, r.programs)
		}
		for _, command := range r.yes {
			if !r.rates(command) {
				t.Errorf("%q: want %s, %q; got %v", command, r.level, r.why, Command(command))
			}
		}
		for _, command := range r.no {
			if r.rates(command) {
				t.Errorf("%q must not be %s, %q", command, r.level, r.why)
			}
		}
	}
}

// A form that follows one that fits is never tried by the examples, so each choice is tried alone.
func TestEveryChoiceIsWellFormed(t *testing.T) {
	separator := func(r rune) bool { return strings.ContainsRune(", |!", r) }
	for _, r := range slices.Concat(topics()...) {
		if strings.Contains(r.when, "||") || strings.Contains(r.when+" ", "| ") || strings.Contains(r.when, "|,") {
			t.Errorf("%q has an empty choice", r.when)
		}
		for choice := range strings.FieldsFuncSeq(r.when, separator) {
			if c := newCall("x", nil, location{dir: "."}, launch{}); c.matches(choice) && choice != "$" && choice != "@sinks" {
				t.Errorf("%q holds for a call with no arguments", choice)
			}
		}
	}
}

func TestWildcard(t *testing.T) {
	for _, c := range []struct {
		pattern, text string
		want          bool
	}{
		{"a", "a", true},
		{"a", "ab", false},
		{"*", "", true},
		{"a*", "a/b", true},
		{"*b", "ab", true},
		{"a*a", "a", false},
		{"a*b*c", "abbc", true},
		{"a*b*c", "acb", false},
		{"*:*", "host", false},
	} {
		if got := wildcard(c.pattern, c.text); got != c.want {
			t.Errorf("wildcard(%q, %q) = %v", c.pattern, c.text, got)
		}
	}
}

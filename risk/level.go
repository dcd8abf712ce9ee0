// Package risk rates tool calls and shell commands, and decides whether to
// allow, prompt for or block them.
//
// Everything here is a pure function of its arguments: nothing is run, and no
// file is read. A rating only decides whether to ask. It is the jail that holds
// a call to the answer, so a rating that is too low loses nothing.
package risk

import "fmt"

// Level is how much harm an action can do. Levels are ordered, and the zero
// value is no level at all, which [Decide] blocks.
type Level int

// The levels, mildest first.
const (
	// Low only reads.
	Low Level = iota + 1
	// Medium edits, builds, tests, uses the network or runs an unknown program.
	Medium
	// High takes privilege, changes the system or something remote, publishes,
	// or cannot be analysed.
	High
	// Dangerous is mass or irreversible loss.
	Dangerous
)

// String returns the level's name, such as "low".
func (l Level) String() string {
	if l < Low || l > Dangerous {
		return "unrated"
	}
	return [...]string{Low: "low", Medium: "medium", High: "high", Dangerous: "dangerous"}[l]
}

// MarshalText returns the level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

// UnmarshalText accepts what MarshalText returns.
func (l *Level) UnmarshalText(text []byte) error {
	for level := range Dangerous + 1 {
		if level.String() == string(text) {
			*l = level
			return nil
		}
	}
	return fmt.Errorf("unknown risk level %q: use low, medium, high or dangerous", text)
}

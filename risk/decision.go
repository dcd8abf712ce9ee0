package risk

import "fmt"

// PermissionLevel is how much the user lets run unasked. The zero value blocks everything.
type PermissionLevel string

// The permission levels, strictest first.
const (
	// Review allows low calls and blocks the rest.
	Review PermissionLevel = "review"
	// Ask allows low calls and prompts for the rest.
	Ask PermissionLevel = "ask"
	// Auto allows low and medium calls and prompts for the rest.
	Auto PermissionLevel = "auto"
)

// ParsePermissionLevel returns the permission level with exactly that name.
func ParsePermissionLevel(name string) (PermissionLevel, error) {
	if p := PermissionLevel(name); p.rank() > 0 {
		return p, nil
	}
	return "", fmt.Errorf("unknown permission level %q: use auto, ask or review", name)
}

// Stricter returns whichever of p and other allows less.
func (p PermissionLevel) Stricter(other PermissionLevel) PermissionLevel {
	if other.rank() < p.rank() {
		return other
	}
	return p
}

func (p PermissionLevel) rank() int {
	switch p {
	case Review:
		return 1
	case Ask:
		return 2
	case Auto:
		return 3
	}
	return 0
}

// DangerousCommands is what [Auto] does with a dangerous command. The zero value is as [Confirm].
type DangerousCommands string

const (
	// Confirm prompts each time.
	Confirm DangerousCommands = "confirm"
	// Sandbox allows the command. The caller must then give it the workspace
	// only: no outside paths and no network.
	Sandbox DangerousCommands = "sandbox"
)

// ParseDangerousCommands returns the setting with exactly that name.
func ParseDangerousCommands(name string) (DangerousCommands, error) {
	if d := DangerousCommands(name); d == Confirm || d == Sandbox {
		return d, nil
	}
	return "", fmt.Errorf("unknown value %q: use confirm or sandbox", name)
}

// Decision is what happens to a call. Decisions are ordered, strictest first,
// so min gives the one that wins. The zero value blocks.
type Decision int

// The decisions.
const (
	Block Decision = iota
	Prompt
	Allow
)

// String returns "allow", "prompt" or "block".
func (d Decision) String() string {
	switch d {
	case Allow:
		return "allow"
	case Prompt:
		return "prompt"
	}
	return "block"
}

// MarshalText returns the decision's name.
func (d Decision) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText accepts what MarshalText returns.
func (d *Decision) UnmarshalText(text []byte) error {
	for decision := range Allow + 1 {
		if decision.String() == string(text) {
			*d = decision
			return nil
		}
	}
	return fmt.Errorf("unknown decision %q: use allow, prompt or block", text)
}

// Decide returns what to do with an assessed call under the user's settings.
func Decide(a Assessment, permission PermissionLevel, dangerous DangerousCommands) Decision {
	switch {
	case a.Refused, a.Level < Low, a.Level > Dangerous, permission.rank() == 0:
		return Block
	case a.Level == Low:
		return Allow
	case permission == Review:
		return Block
	case permission == Auto && (a.Level == Medium || a.Level == Dangerous && dangerous == Sandbox):
		return Allow
	}
	return Prompt
}

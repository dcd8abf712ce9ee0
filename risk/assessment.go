package risk

import "slices"

// Assessment is the rating of one call.
type Assessment struct {
	// Level is that of the strictest reason.
	Level Level
	// Reasons is never empty, and has the strictest first.
	Reasons []Reason
	// Refused marks a command past [MaxCommandBytes] or [MaxDepth]. [Decide]
	// blocks it under every setting, and the first reason names the limit.
	Refused bool
}

// Reason is one finding about a call.
type Reason struct {
	Level Level `json:"level"`
	// Text says what the call does, such as "deletes a folder and all that is in it".
	Text string `json:"text"`
	// Part is the piece of the command that caused the finding, cut short if
	// it is long. It is untrusted text.
	Part string `json:"part,omitempty"`
	// Instead is set when the part cannot work in the jail even if approved.
	// It says why, and what the user can do instead.
	Instead string `json:"instead,omitempty"`
	// Irreversible marks an effect beyond the local files, which undo cannot bring back.
	Irreversible bool `json:"irreversible,omitempty"`
	// Targets lists the paths at or under which the part deletes or overwrites, as far
	// as the text tells. A relative path starts at the folder where the command
	// starts, "." being all of it. A path may hold glob characters or start with "~".
	Targets []string `json:"targets,omitempty"`
}

// String returns the part and the finding on one line.
func (r Reason) String() string {
	if r.Part == "" {
		return r.Text
	}
	return r.Part + ": " + r.Text
}

// Instead returns the distinct notes on parts that cannot work in the jail.
func (a Assessment) Instead() []string {
	var notes []string
	for _, r := range a.Reasons {
		if r.Instead != "" && !slices.Contains(notes, r.Instead) {
			notes = append(notes, r.Instead)
		}
	}
	return notes
}

// Irreversible returns the reasons whose effect undo cannot bring back.
func (a Assessment) Irreversible() []Reason {
	return slices.DeleteFunc(slices.Clone(a.Reasons), func(r Reason) bool { return !r.Irreversible })
}

// Targets returns the targets of all reasons, sorted and without repeats.
func (a Assessment) Targets() []string {
	var targets []string
	for _, r := range a.Reasons {
		targets = append(targets, r.Targets...)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}

// Tool rates a call of the named tool. For Bash, whose level depends on the
// text, use [Command]: here it is high, like any tool that is not known.
func Tool(name string) Assessment {
	switch name {
	case "Read", "ListDir", "Glob", "Grep":
		return only(Low, "only reads")
	case "Write", "Edit":
		return only(Medium, "changes a file")
	case "WebFetch", "WebSearch":
		return only(Medium, "uses the network")
	}
	return only(High, "is not a tool whose effect is known")
}

func only(level Level, text string) Assessment {
	return Assessment{Level: level, Reasons: []Reason{{Level: level, Text: text}}}
}

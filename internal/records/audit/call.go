package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"marex/runner"
)

// Call is an intent and its outcome. All of its text is untrusted.
type Call struct {
	// Seq and Time are the intent's.
	Seq     uint64
	Time    time.Time
	Session string
	runner.Intent
	// Outcome is nil while the call runs, and stays so if marex was killed.
	Outcome *runner.Outcome
}

// Subject returns what the call acts on, such as the command or the path.
func (c *Call) Subject() string {
	return cmp.Or(runner.Call{Name: c.Tool, Args: c.Args}.Subject(), string(c.Args))
}

// Ending says in a word or two how the call ended.
func (c *Call) Ending() string {
	switch {
	case c.Outcome == nil:
		return "no outcome"
	case c.Outcome.State == runner.Failed && c.Outcome.Exit != 0:
		return "exit " + strconv.Itoa(c.Outcome.Exit)
	}
	return string(c.Outcome.State)
}

// Fact is one labelled detail of a call.
type Fact struct{ Label, Text string }

// Grounds returns why the call was rated and confined as it was.
func (c *Call) Grounds() []Fact {
	var facts []Fact
	for _, reason := range c.Reasons {
		facts = append(facts, Fact{"reason", reason.String()})
	}
	if p := c.Policy; p != nil {
		parts := []string{string(c.Mode) + " mode", "workspace read-only"}
		if p.WriteWorkspace {
			parts[1] = "workspace writable"
		}
		add := func(label string, items []string) {
			if len(items) > 0 {
				parts = append(parts, label+" "+strings.Join(items, ", "))
			}
		}
		add("reads", slices.Concat(p.Read, p.RevealRead))
		add("writes", slices.Concat(p.Write, p.RevealWrite))
		add("gets", p.Env)
		for _, port := range p.HostPorts {
			parts = append(parts, fmt.Sprintf("host port %d", port))
		}
		if p.Egress {
			parts = append(parts, "may ask for hosts")
		}
		facts = append(facts, Fact{"jail", strings.Join(parts, "; ")})
	}
	return facts
}

// Effects returns what was asked, refused, contacted and changed.
func (c *Call) Effects() []Fact {
	var facts []Fact
	add := func(label, text string) {
		if text != "" {
			facts = append(facts, Fact{label, text})
		}
	}
	var out runner.Outcome
	if c.Outcome != nil {
		out = *c.Outcome
	}
	for _, a := range slices.Concat(c.Approvals, out.Approvals) {
		add("approval", fmt.Sprintf("%s %s: %s", a.Kind, a.Subject, a.Ending))
		add("feedback", a.Feedback)
		if a.Remembered != nil {
			add("remembered", a.Remembered.String())
		}
	}
	add("refusal", c.Refusal)
	for _, host := range out.Hosts {
		if host.Allowed {
			add("contacted", host.Host)
		} else {
			add("denied", host.Host+" (host)")
		}
	}
	for _, denial := range out.Denials {
		add("denied", fmt.Sprintf("%s (%s)", denial.Target, denial.Rule))
	}
	if ch := out.Changes; ch.Created+ch.Modified+ch.Deleted > 0 {
		add("changed", fmt.Sprintf("%d created, %d modified, %d deleted: %s", ch.Created, ch.Modified, ch.Deleted, strings.Join(ch.Paths, ", ")))
	}
	if out.Error != c.Refusal {
		add("error", out.Error)
	}
	return facts
}

// Clip cuts the middle out of text that is longer than limit bytes, and says how much it left out.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	start, end := strings.ToValidUTF8(text[:limit/2], ""), strings.ToValidUTF8(text[len(text)-limit/2:], "")
	return fmt.Sprintf("%s […%d bytes…] %s", start, len(text)-len(start)-len(end), end)
}

package doctor

import (
	"fmt"
	"strings"

	"marex/internal/plain"
	"marex/jail"
)

// String is the report for a person.
func (r Report) String() string {
	var text strings.Builder
	row := func(label string, lines ...string) {
		for _, line := range lines {
			if line != "" {
				fmt.Fprintf(&text, "%-16s%s\n", label, plain.Line(line))
				label = ""
			}
		}
	}
	row("Mode", string(r.Mode), r.Unavailable)
	if r.NamespacesRefused != "" {
		row("Namespaces", "refused ("+r.NamespacesRefused+"); landlock mode keeps the promises without them")
	}
	row("Remedy", r.Remedy)
	row("Kernel", r.Kernel)
	row("Landlock", either(r.LandlockABI > 0, fmt.Sprint("ABI ", r.LandlockABI), "not available"))
	if r.Mode != jail.ModeNone {
		row("Supervisor", append([]string{either(r.Supervised, "running", "none: "+r.Unsupervised)}, r.Lost...)...)
		row("Cgroup", either(r.Capped, "caps the jail's processes and memory",
			"none is delegated, so the jail adds no cap on processes and memory"))
	}
	row("Policy", r.Policy...)
	row("Warnings", r.Warnings...)

	if len(r.Promises) > 0 {
		text.WriteString("\n")
	}
	for _, p := range r.Promises {
		lines := make([]string, 0, len(p.Trials))
		for _, t := range p.Trials {
			lines = append(lines, either(t.Failure == "",
				"ok      cannot "+t.Refused+"; can "+t.Allowed, "FAILED  "+strings.ReplaceAll(t.Failure, "\n", "; ")))
		}
		row(strings.ToUpper(p.Name[:1])+p.Name[1:], lines...)
	}
	switch {
	case r.Mode == jail.ModeNone:
		text.WriteString("\nmarex will run nothing here.\n")
	case r.Healthy() && !r.Supervised:
		text.WriteString("\nEvery trial passed, but without a supervisor the jail does less, as listed above.\n")
	case r.Healthy():
		fmt.Fprintf(&text, "\nAll %d promises held.\n", len(r.Promises))
	default:
		text.WriteString("\nA trial failed. Do not rely on the jail on this machine.\n")
	}
	return text.String()
}

func either(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

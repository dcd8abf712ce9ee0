package audit

import (
	"cmp"

	"marex/jail"
	"marex/runner"
)

// Denial is one thing that was refused to a call while it ran.
type Denial struct {
	Target string `json:"target"`
	// Access is read, write, connect, signal or create.
	Access string `json:"access"`
	// Reason is marex's own wording, and Detail may quote the call.
	Reason string `json:"reason"`
	Detail string `json:"detail,omitempty"`
}

func (d Denial) String() string {
	reason := d.Reason
	if d.Detail != "" {
		reason += ": " + d.Detail
	}
	return d.Target + " (" + d.Access + "; " + reason + ")"
}

func describe(d runner.Denial) Denial {
	out := Denial{Target: d.Target, Access: "read", Detail: d.Detail}
	if d.Write {
		out.Access = "write"
	}
	switch d.Rule {
	case jail.RuleOutside:
		out.Reason = "outside the workspace"
	case jail.RuleReadOnly:
		out.Reason = "read-only for this call"
	case jail.RuleHidden:
		out.Reason = "a hidden name"
	case jail.RuleGit:
		out.Reason = "protected in git"
	case jail.RuleProtected:
		out.Reason = "settings that another program runs"
	case jail.RuleSealed:
		out.Reason = "marex's own records or settings"
	case jail.RuleIrreversible:
		out.Reason = "undo could not keep the old content"
	case jail.RuleNetwork:
		out.Access, out.Reason = "connect", "no direct network access"
	case jail.RuleHostPort:
		out.Access, out.Reason = "connect", "a port of this machine"
	case jail.RuleSocket:
		out.Access, out.Reason = "connect", "a socket outside the jail"
	case jail.RuleSandbox:
		out.Access, out.Reason = "create", "a sandbox inside the jail"
	case jail.RuleProcess:
		out.Reason = "a process outside the jail"
		if d.Write {
			out.Access = "signal"
		}
	default:
		out.Reason = cmp.Or(string(d.Rule), "no reason recorded")
	}
	return out
}

// end gives the call its outcome, and parts what that says was refused into denials and routine probes.
func (c *Entry) end(out *runner.Outcome) {
	c.Outcome = out
	for _, host := range out.Hosts {
		if !host.Allowed {
			c.Denials = append(c.Denials, Denial{Target: host.Host, Access: "connect", Reason: "the host is not approved"})
		}
	}
	for _, d := range out.Denials {
		if c.Own() || d.IsProbe(c.workspace) {
			c.Probes = append(c.Probes, describe(d))
		} else {
			c.Denials = append(c.Denials, describe(d))
		}
	}
}

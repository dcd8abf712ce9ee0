package audit

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail"
	"marex/runner"
)

// Denial is one thing that was refused to a call while it ran.
type Denial struct {
	Target string `json:"target"`
	// Access is read, write, connect or signal.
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
func (c *Call) end(out *runner.Outcome) {
	c.Outcome = out
	for _, host := range out.Hosts {
		if !host.Allowed {
			c.Denials = append(c.Denials, Denial{Target: host.Host, Access: "connect", Reason: "the host is not approved"})
		}
	}
	for _, d := range out.Denials {
		if c.Own() || isProbe(d, c.workspace) {
			c.Probes = append(c.Probes, describe(d))
		} else {
			c.Denials = append(c.Denials, describe(d))
		}
	}
}

// isProbe reports whether ordinary programs try this unasked, and carry on without it. It goes by
// lists of known names, so that a path that may hold a secret, such as ~/.netrc or ../.env, is never one.
func isProbe(d runner.Denial, workspace string) bool {
	dir, name := filepath.Dir(d.Target), filepath.Base(d.Target)
	within := func(dirs ...string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return approvals.Within(d.Target, dir) })
	}
	switch {
	case within("/run/nscd", "/var/run/nscd", "/run/userdb", "/run/host/userdb", "/run/systemd/userdb", "/var/lib/sss"): // libc looks a user up
		return !d.Write || d.Rule == jail.RuleSocket
	case d.Rule == jail.RuleProcess: // ps walks /proc
		return !d.Write
	case d.Rule == jail.RuleSealed: // find walks the workspace
		return !d.Write && d.Target == filepath.Join(workspace, ".marex")
	case d.Rule != jail.RuleOutside && d.Rule != jail.RuleReadOnly:
		return false
	case name == "__pycache__", filepath.Base(dir) == "__pycache__": // Python caches what it imports
		return d.Write
	case d.Target == "/dev/tty": // a pager or a prompt looks for a terminal
		return true
	case within("/proc") && name == "coredump_filter", dir == "/tmp" && strings.HasPrefix(name, "hsperfdata_"): // the JVM starts
		return true
	case d.Write:
		return false
	}
	return within("/proc", "/sys") || approvals.Within(workspace, d.Target) ||
		slices.Contains(userSettings, name) || approvals.Within(workspace, dir) && isProjectFile(name)
}

// userSettings are what programs look for in the home directory that /etc/passwd names.
var userSettings = []string{".curlrc", ".wgetrc", ".inputrc", ".bashrc", ".profile", ".bash_profile", ".terminfo"}

// projectFiles are what build tools look for in each directory above the workspace.
var projectFiles = []string{
	".git", ".hg", ".svn", ".jj", ".gitignore", ".ignore", ".rgignore", ".fdignore", ".editorconfig", ".tool-versions",
	"go.mod", "go.work", "Cargo.toml", "rust-toolchain", "rust-toolchain.toml", "rustfmt.toml", ".rustfmt.toml", "clippy.toml", ".clippy.toml",
	"package.json", "node_modules", "tsconfig.json", "jsconfig.json", "pnpm-workspace.yaml", ".nvmrc", ".node-version", ".browserslistrc",
	"pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", ".pytest.ini", "conftest.py", "pyvenv.cfg",
	"ruff.toml", ".ruff.toml", "mypy.ini", ".mypy.ini", "uv.toml", ".python-version",
	"pom.xml", ".mvn", "settings.gradle", "settings.gradle.kts", "Gemfile", ".ruby-version", ".clang-format",
}

func isProjectFile(name string) bool {
	return slices.Contains(projectFiles, name) || slices.ContainsFunc([]string{".eslintrc", ".prettierrc", ".babelrc", ".golangci."},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

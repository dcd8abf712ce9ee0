// Package notes words what marex adds to a tool's result: what the jail refused
// and how to ask for it, and what a command changed. It decides nothing.
package notes

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail"
	"marex/jail/realpath"
)

// QuotaSetting is the key in the configuration that sizes the undo journal.
const QuotaSetting = "undoQuotaMiB"

const (
	maxDenialNotes = 6
	rerunAsMedium  = `run it again with write_paths: ["."]`
)

// Explainer explains the denials of one call.
type Explainer struct {
	Jail   *jail.Jail
	Policy jail.Policy
	Grants *approvals.Grants
	// Dir is where the command started. Home is the user's, not the jail's.
	Workspace, Dir, Home string
	// CommandLine makes notes name the flags of marex run, not a tool's arguments.
	CommandLine bool
	// Network tells whether the call had the proxy, and HostRefused whether that refused a host.
	Network, HostRefused bool
	// Tightest marks a dangerous command that ran unasked, for which nothing more can be opened.
	Tightest bool
}

// Two more causes, which no denial reports: the path is simply not there in the jail.
const (
	ruleHostTemp jail.Rule = "host-temp"
	ruleHostHome jail.Rule = "host-home"
)

// Explain returns notes on what the jail did to a command, where that seems to have mattered.
func (e Explainer) Explain(denials []jail.Denial, seen Evidence) []string {
	complaints := seen.complaints()
	isStandIn := func(denial jail.Denial) bool { return denial.Shown != "" && denial.Rule == jail.RuleHidden }
	causes := e.relevant(slices.DeleteFunc(slices.Clone(denials), isStandIn), seen, complaints)
	if seen.Failed || len(complaints) > 0 {
		causes = append(causes, e.unreported(seen, complaints)...)
	}
	var notes []string
	var explained []string
	for _, cause := range causes {
		if cause.Rule == jail.RuleHostPort { // programs try both of the loopback's addresses
			cause.Target = "localhost" + cause.Target[strings.LastIndexByte(cause.Target, ':'):]
		}
		if cause.Rule == jail.RuleProtected {
			cause = scopeOf(cause)
		}
		if slices.Contains(explained, cause.Target) {
			continue
		}
		if explained = append(explained, cause.Target); len(explained) <= maxDenialNotes {
			notes = append(notes, strings.TrimSpace(e.Denial(cause)))
		}
	}
	if more := len(explained) - maxDenialNotes; more > 0 {
		notes = append(notes, fmt.Sprintf("The jail refused %d more, which marex audit lists.", more))
	}
	if read := slices.DeleteFunc(slices.Clone(denials), func(denial jail.Denial) bool { return !isStandIn(denial) }); len(read) > 0 {
		notes = append(notes, e.standIns(read))
	}
	if troubled := seen.Failed || len(complaints) > 0; troubled && e.Tightest {
		notes = append(notes, "This command is rated dangerous, so it ran with the workspace only: no outside paths, "+
			"no hidden files and no network. read_paths and write_paths do not change that. Run any part that needs more as a command of its own.")
	}
	return notes
}

// relevant picks the denials that a command seems to have been hurt by, most telling first.
func (e Explainer) relevant(denials []jail.Denial, seen Evidence, complaints []string) []jail.Denial {
	complained := strings.Join(complaints, "\n")
	var named, likely, possible []jail.Denial
	for _, denial := range denials {
		isPath := filepath.IsAbs(denial.Target)
		switch {
		case denial.Rule == jail.RuleIrreversible, denial.Rule == jail.RuleProtected, complainsOf(complained, denial),
			denial.Rule == jail.RuleGit && denial.Write, // what is refused when a file is closed gives no error
			seen.Failed && isPath && mentions(seen.Command, denial.Target):
			named = append(named, denial)
		case !seen.Failed, e.routine(denial):
		case denial.Write, denial.Rule != jail.RuleOutside, strings.Contains(seen.Output, denial.Target):
			likely = append(likely, denial)
		default:
			possible = append(possible, denial)
		}
	}
	if len(named)+len(likely) == 0 && !e.HostRefused {
		return possible
	}
	return slices.Concat(named, likely)
}

// routine reports whether programs meet such a denial all the time, and carry on.
func (e Explainer) routine(denial jail.Denial) bool {
	dir, name := filepath.Split(denial.Target)
	switch {
	case containsAny(denial.Target, "/nscd/", "/userdb", "/sss/", "/__pycache__"): // user look-ups, Python's caches
		return true
	case denial.Rule == jail.RuleSealed, denial.Rule == jail.RuleProcess: // a walk of the workspace, or of /proc
		return !denial.Write
	case denial.Rule != jail.RuleOutside:
		return false
	case strings.HasSuffix(name, "rc") && strings.Contains(denial.Target, "/."): // curl and others also try the real home
		return !denial.Write
	case approvals.Within(e.Workspace, denial.Target), approvals.Within(e.Workspace, filepath.Clean(dir)) &&
		(strings.HasPrefix(name, ".") || containsAny(name, ".toml", ".json", ".cfg", ".ini", "go.work", "go.mod", "node_modules")):
		return !denial.Write // the search for a project's root, or its settings
	default:
		return slices.ContainsFunc([]string{"/run", "/var/run", "/proc", "/sys", "/dev"}, func(system string) bool {
			return approvals.Within(denial.Target, system)
		})
	}
}

// complainsOf reports whether complaints may be about the denial.
func complainsOf(complaints string, denial jail.Denial) bool {
	if denial.Rule == jail.RuleNetwork || denial.Rule == jail.RuleHostPort {
		return containsAny(strings.ToLower(complaints), "connect", "unreachable", "econn", "resol")
	}
	return mentions(complaints, denial.Target)
}

// unreported finds the paths that a command missed because the jail does not
// show them, which it learns from stat, cd or exec with no denial. It looks at
// nothing outside the workspace, so its findings cannot tell what exists there.
func (e Explainer) unreported(seen Evidence, complaints []string) []jail.Denial {
	workspace, status := e.Workspace, e.Jail.Status()
	var found []jail.Denial
	for _, name := range slices.Concat(seen.silentPaths(), namedPaths(complaints)) {
		path, err := realpath.Resolve(e.Dir, name, func(symlink, _ string) bool { return approvals.Within(symlink, workspace) })
		opened := func(folder string) bool { return approvals.Within(path, folder) }
		switch {
		case !seen.Failed && !mentions(seen.Command, name): // a command that worked may be quoting a log
		case err != nil, opened(workspace), slices.ContainsFunc(slices.Concat(e.Policy.Read, e.Policy.Write), opened):
		case opened("/dev"), opened("/proc"): // no approval adds to these, and bash's /dev/tcp is no file
		case opened(status.Home):
			if rest := strings.TrimPrefix(path, status.Home); e.Home != "" && strings.Contains(seen.Command, rest) {
				found = append(found, jail.Denial{Rule: ruleHostHome, Target: e.Home + rest})
			}
		case e.MayMeanJailTemp(path):
			found = append(found, jail.Denial{Rule: ruleHostTemp, Target: path})
		case opened("/tmp") && path != "/tmp" && status.Temp == "/tmp":
			found = append(found, jail.Denial{Rule: jail.RuleOutside, Target: path})
		default:
			if denial := e.Jail.Check(e.Policy, path, false); denial != nil {
				found = append(found, *denial)
			}
		}
	}
	if status.Unsupervised != "" && !e.Policy.WriteWorkspace &&
		containsAny(strings.ToLower(strings.Join(complaints, "\n")), "denied", "read-only") {
		found = append(found, jail.Denial{Rule: jail.RuleReadOnly, Target: workspace, Write: true})
	}
	return found
}

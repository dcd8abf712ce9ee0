package runner

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail"
	"marex/risk"
)

const (
	maxDenialNotes = 6
	quotaSetting   = "undoQuotaMiB"
	rerunAsMedium  = `run it again with write_paths: ["."]`
)

// reader is who a note is for, which decides the way to ask that it names.
type reader int

const (
	model reader = iota
	commandLine
)

// Two more causes, which no denial reports: the path is simply not there in the jail.
const (
	ruleHostTemp jail.Rule = "host-temp"
	ruleHostHome jail.Rule = "host-home"
)

// explain returns notes on what the jail did to a command, where that seems to have mattered.
func (f *flight) explain(denials []jail.Denial, seen evidence) []string {
	complaints := seen.complaints()
	causes := f.relevant(denials, seen, complaints)
	if seen.failed || len(complaints) > 0 {
		causes = append(causes, f.unreported(seen, complaints)...)
	}
	var notes []string
	var explained []string
	for _, cause := range causes {
		if cause.Rule == jail.RuleHostPort { // programs try both of the loopback's addresses
			cause.Target = "localhost" + cause.Target[strings.LastIndexByte(cause.Target, ':'):]
		}
		if slices.Contains(explained, cause.Target) {
			continue
		}
		if explained = append(explained, cause.Target); len(explained) <= maxDenialNotes {
			notes = append(notes, strings.TrimSpace(f.denialNote(cause)))
		}
	}
	if more := len(explained) - maxDenialNotes; more > 0 {
		notes = append(notes, fmt.Sprintf("The jail refused %d more, which marex audit lists.", more))
	}
	if troubled := seen.failed || len(complaints) > 0; troubled && f.reach.tightest {
		notes = append(notes, "This command is rated dangerous, so it ran with the workspace only: no outside paths, "+
			"no hidden files and no network. read_paths and write_paths do not change that. Run any part that needs more as a command of its own.")
	}
	if seen.failed || f.reader == model {
		notes = append(notes, f.assessment.Instead()...)
	}
	return f.keys.redactAll(notes)
}

// relevant picks the denials that a command seems to have minded, most telling first.
func (f *flight) relevant(denials []jail.Denial, seen evidence, complaints []string) []jail.Denial {
	complained := strings.Join(complaints, "\n")
	var named, likely, possible []jail.Denial
	for _, denial := range denials {
		isPath := filepath.IsAbs(denial.Target)
		switch {
		case denial.Rule == jail.RuleIrreversible, complainsOf(complained, denial),
			denial.Rule == jail.RuleGit && denial.Write, // what is refused when a file is closed gives no error
			seen.failed && isPath && mentions(seen.command, denial.Target):
			named = append(named, denial)
		case !seen.failed, f.routine(denial):
		case denial.Write, denial.Rule != jail.RuleOutside, strings.Contains(seen.output, denial.Target):
			likely = append(likely, denial)
		default:
			possible = append(possible, denial)
		}
	}
	if len(named)+len(likely) == 0 && !f.egress.refusedAny() {
		return possible
	}
	return slices.Concat(named, likely)
}

// routine reports whether programs meet such a denial all the time, and carry on.
func (f *flight) routine(denial jail.Denial) bool {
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
	case approvals.Within(f.runner.workspace, denial.Target), approvals.Within(f.runner.workspace, filepath.Clean(dir)) &&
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
func (f *flight) unreported(seen evidence, complaints []string) []jail.Denial {
	workspace, status := f.runner.workspace, f.jail.Status()
	var found []jail.Denial
	for _, name := range slices.Concat(seen.silentPaths(), namedPaths(complaints)) {
		path, err := resolve(workspace, name, func(link string) bool { return approvals.Within(link, workspace) })
		opened := func(folder string) bool { return approvals.Within(path, folder) }
		switch {
		case !seen.failed && !mentions(seen.command, name): // a command that worked may be quoting a log
		case err != nil, opened(workspace), slices.ContainsFunc(slices.Concat(f.policy.Read, f.policy.Write), opened):
		case opened("/dev"), opened("/proc"): // no approval adds to these, and bash's /dev/tcp is no file
		case opened(status.Home):
			if rest := strings.TrimPrefix(path, status.Home); f.runner.home != "" && strings.Contains(seen.command, rest) {
				found = append(found, jail.Denial{Rule: ruleHostHome, Target: f.runner.home + rest})
			}
		case f.mayMeanJailTemp(path):
			found = append(found, jail.Denial{Rule: ruleHostTemp, Target: path})
		case opened("/tmp") && path != "/tmp" && status.Temp == "/tmp":
			found = append(found, jail.Denial{Rule: jail.RuleOutside, Target: path})
		default:
			if denial := f.jail.Check(f.policy, path, false); denial != nil {
				found = append(found, *denial)
			}
		}
	}
	if status.Unsupervised != "" && !f.policy.WriteWorkspace &&
		containsAny(strings.ToLower(strings.Join(complaints, "\n")), "denied", "read-only") {
		found = append(found, jail.Denial{Rule: jail.RuleReadOnly, Target: workspace, Write: true})
	}
	return found
}

// denialNote names the path or address, the rule and the way to ask. Its words
// are the same whether or not the path exists.
func (f *flight) denialNote(denial jail.Denial) string {
	target, detail := denial.Target, ""
	if denial.Detail != "" {
		detail = " (" + denial.Detail + ")"
	}
	refused := "The jail refused to read " + target
	if denial.Write {
		refused = "The jail refused to change " + target
	}
	switch denial.Rule {
	case jail.RuleOutside:
		return target + " is outside the workspace, so the jail keeps it shut, whether or not it exists. " + f.wayToAsk(denial)
	case ruleHostTemp:
		return "The jail has a /tmp of its own, and the host's is outside the workspace. The host's " +
			target + " stays shut, whether or not it exists. " + f.wayToAsk(denial)
	case ruleHostHome:
		return "The jail has a home folder of its own, and the real one is outside the workspace. If you mean " +
			target + ", write that path in full. " + f.wayToAsk(denial)
	case jail.RuleReadOnly:
		return refused + ": " + f.whyReadOnly(denial)
	case jail.RuleHidden:
		return refused + detail + ": that name is hidden, whether or not such a file exists. " + f.wayToAsk(denial)
	case jail.RuleGit:
		return refused + ": the change could make git run a program later" + detail + ", so it is protected. " + f.wayPastGitRule(denial)
	case jail.RuleSealed:
		return refused + ": it belongs to marex's own records and settings, which no approval opens."
	case jail.RuleNetwork:
		switch {
		case f.reach.tightest:
			return "The jail refused a connection to " + target + "."
		case strings.HasSuffix(target, ":53"):
			return "The jail has no DNS. Names are resolved only by the proxy in HTTP_PROXY and HTTPS_PROXY, for approved hosts. " +
				"Use an HTTP(S) URL, or a program that honours those variables."
		case !f.reach.network:
			return "The jail refused a connection to " + target + ": the command was rated as only reading, so it had no network. " +
				"To give it that, " + rerunAsMedium + "."
		}
		return "The jail refused a direct connection to " + target + detail + ": the only way out is the proxy in " +
			"HTTP_PROXY and HTTPS_PROXY, to approved hosts. Use an HTTP(S) URL, or a program that honours those variables."
	case jail.RuleHostPort:
		return "The jail refused a connection to " + target + ": it has a loopback of its own. " + f.wayToPort(target)
	case jail.RuleSocket:
		return "The jail refused the Unix socket " + target + ": the host's sockets cannot be reached, even with approval. " +
			"The user can run the command outside marex."
	case jail.RuleProcess:
		return "The jail refused access to process " + target + ": a call can reach only its own processes. " +
			"A background job is stopped with " + toolJob + "."
	case jail.RuleIrreversible:
		return refused + ": undo could not keep what would be lost" + detail + ". The user can free disk space, or raise " +
			quotaSetting + " in the configuration."
	default:
		return refused + detail + "."
	}
}

func (f *flight) whyReadOnly(denial jail.Denial) string {
	switch inside := approvals.Within(denial.Target, f.runner.workspace); {
	case inside && f.reader == commandLine:
		return "the workspace is read-only. To allow it, leave out --read-only."
	case inside && !f.reach.write:
		return "the command was rated as only reading, so the workspace was read-only. To let it write, " + rerunAsMedium + "."
	case inside:
		return "it is read-only in this jail."
	default:
		return "it is outside the workspace, and open for reading only. " + f.wayToAsk(denial)
	}
}

func (f *flight) wayToAsk(denial jail.Denial) string {
	path, inside := denial.Target, approvals.Within(denial.Target, f.runner.workspace)
	if !inside && f.grants().CheckPath(path) != nil {
		return "The administrator's policy does not let it be opened."
	}
	switch {
	case f.reach.tightest: // no way of asking helps; a later note says what does
		return ""
	case f.reader == commandLine && denial.Write:
		return "To allow it, add --allow-write " + shellWord(path)
	case f.reader == commandLine:
		return "To allow it, add --allow-read " + shellWord(path) + " (or --allow-write)"
	case denial.Write:
		return fmt.Sprintf("To ask the user, run the command again with write_paths: [%q].", path)
	default:
		return fmt.Sprintf("To ask the user, run the command again with read_paths: [%q] (or write_paths, to change it).", path)
	}
}

// wayPastGitRule offers no approval for an ordinary path, from which it would lift nothing.
func (f *flight) wayPastGitRule(denial jail.Denial) string {
	if f.jail.Check(jail.Policy{WriteWorkspace: true, Write: []string{denial.Target}}, denial.Target, true) == nil {
		return "The user can do this outside marex."
	}
	return f.wayToAsk(denial)
}

func (f *flight) wayToPort(host string) string {
	switch {
	case f.reach.tightest:
		return ""
	case f.reader == commandLine:
		return "To reach a server on the host, add --allow-host " + host
	case f.assessment.Level == risk.Low:
		return fmt.Sprintf("To reach a server on the host, the user must have %q in networkAllow; then %s.", host, rerunAsMedium)
	default:
		return fmt.Sprintf("To reach a server on the host, ask the user to add %q to networkAllow.", host)
	}
}

// mayMeanJailTemp reports whether a path may be meant for the jail's own /tmp rather than
// the host's. Where the workspace is in /tmp, the paths of its neighbours are not.
func (f *flight) mayMeanJailTemp(path string) bool {
	rest, inTemp := strings.CutPrefix(path, "/tmp/")
	top, _, _ := strings.Cut(rest, "/")
	return inTemp && f.jail.Status().Temp == "/tmp" && !approvals.Within(f.runner.workspace, "/tmp/"+top)
}

package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"marex/approvals"
	"marex/jail"
	"marex/runner/internal/proxy"
)

// MaxPaths is the most paths that one command may ask for.
const MaxPaths = 64

// access is a path that a call names.
type access struct {
	given, target string
	write         bool
	// What the policy must do for it: open it, or treat it as an ordinary file.
	outside, reveal bool
}

// reach is what a call's verdict allows, apart from the paths that it names.
type reach struct {
	write    bool     // the workspace, and those folders that are approved for writing
	folders  bool     // the folders in externalDirAllow
	network  bool     // the proxy and the approved ports of the host's loopback
	tightest bool     // a dangerous command that nobody was asked about
	env      []string // variables beyond envAllow
}

func (r *Runner) addPaths(act *action, read, write []string) error {
	if len(read)+len(write) > MaxPaths {
		return fmt.Errorf("a command may ask for at most %d paths; name the folder that holds them", MaxPaths)
	}
	for i, given := range slices.Concat(write, read) {
		target, err := r.locate(given)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(act.paths, func(other access) bool { return other.target == target }) {
			act.paths = append(act.paths, access{given: given, target: target, write: i < len(write)})
		}
	}
	return nil
}

// survey works out what each path needs, and returns the questions to ask.
func (f *flight) survey(act *action) ([]approvals.Request, error) {
	var requests []approvals.Request
	for i := range act.paths {
		path := &act.paths[i]
		if err := f.surveyPath(act, path); err != nil {
			return nil, err
		}
		request := approvals.Request{Path: path.given, Target: path.target, Write: path.write}
		switch {
		case path.reveal:
			request.Kind = approvals.KindProtected
		case path.outside:
			request.Kind = approvals.KindOutside
			request.Grant = f.grants().OfferFolder(approvals.Folder{Path: folderOf(path.target), Write: path.write})
		default:
			continue
		}
		requests = append(requests, request)
	}
	return requests, nil
}

func (f *flight) surveyPath(act *action, path *access) error {
	workspace := f.runner.workspace
	records := filepath.Join(workspace, ".marex")
	sealed := func() error {
		return refuse(ByRule, "Refused: %s belongs to marex's own records and settings, which no approval opens", path.given)
	}
	if approvals.Within(path.target, records) || approvals.Within(filepath.Join(workspace, path.given), records) {
		return sealed()
	}
	inWorkspace := approvals.Within(path.target, workspace)
	if !inWorkspace && act.inside {
		return refuse(ByRule, "Refused: %s leads outside the workspace, where %s never searches. "+
			"Use ListDir or Read, or Bash with read_paths", path.given, f.intent.Tool)
	}
	path.outside = !inWorkspace && !f.isPrivate(path.target)

	// Ask the jail what would still be in the way if the path were open.
	trial := jail.Policy{WriteWorkspace: true}
	if path.outside {
		trial.Write = []string{path.target}
	}
	if denial := f.jail.Check(trial, path.target, path.write); denial != nil {
		switch denial.Rule {
		case jail.RuleSealed:
			return sealed()
		case jail.RuleHidden, jail.RuleGit:
			path.reveal = true
		default:
			return refuse(ByRule, "Refused: the jail cannot open %s, even with approval (rule: %s)", path.given, denial.Rule)
		}
	}
	if path.outside {
		if err := f.grants().CheckPath(path.target); err != nil {
			return refuse(ByAdministrator, "Refused: %s cannot be opened: %w", path.given, approvals.ErrBounds)
		}
	}
	return nil
}

// isPrivate reports whether the path is in the jail's own home or temp folder,
// under a name that means the same on the host.
func (f *flight) isPrivate(path string) bool {
	status := f.jail.Status()
	return approvals.Within(path, status.Home) || status.Temp != "/tmp" && approvals.Within(path, status.Temp)
}

// folderOf returns the folder that a pattern for the path would name.
func folderOf(path string) string {
	if info, err := os.Lstat(path); err == nil && info.IsDir() {
		return path
	}
	return filepath.Dir(path)
}

// setPolicy turns the verdict into what the kernel enforces.
func (f *flight) setPolicy(act *action) {
	// A file tool needs only the file that it names, and a web tool none.
	policy := jail.Policy{WriteWorkspace: f.reach.write && act.shell}
	add := func(read, write *[]string, path string, writable bool) {
		if writable {
			read = write
		}
		if !slices.Contains(*read, path) {
			*read = append(*read, path)
		}
	}
	if f.reach.folders {
		for _, folder := range f.standing().Folders {
			add(&policy.Read, &policy.Write, folder.Path, folder.Write && f.reach.write)
		}
	}
	for _, path := range act.paths {
		switch {
		case path.outside:
			// Opening the approved folder rather than the file spares the jail a mount for each file.
			opened := path.target
			if folder, ok := f.standing().Folder(path.target, path.write); ok && (f.reach.write || !path.write) {
				opened = folder.Path
			}
			add(&policy.Read, &policy.Write, opened, path.write)
		case path.write && f.reach.write:
			policy.WriteWorkspace = true
		case path.write:
			add(&policy.Read, &policy.Write, path.target, true)
		}
		if path.reveal {
			add(&policy.RevealRead, &policy.RevealWrite, path.target, path.write)
		}
	}
	if f.reach.network {
		f.egress.approved = act.hosts
		f.egress.proxy = proxy.New(proxy.Options{Decide: f.allowHost, Environ: f.runner.options.Environ})
	}
	if f.reach.network && act.shell {
		for _, host := range slices.Concat(f.standing().Hosts, act.hosts) {
			if port, ok := host.LoopbackPort(); ok && !slices.Contains(policy.HostPorts, port) {
				policy.HostPorts = append(policy.HostPorts, port)
			}
		}
	}
	if act.shell {
		policy.Env = f.environment()
	}
	f.policy = policy
}

func (f *flight) writes() bool { return f.policy.WriteWorkspace || len(f.policy.Write) > 0 }

// environment returns the allowed variables that hold no key.
func (f *flight) environment() []string {
	return slices.DeleteFunc(slices.Concat(f.runner.options.EnvAllow, f.reach.env), func(name string) bool {
		value := f.runner.getenv(name)
		// A key that is too short to redact is still known by its variable.
		secret := name == "MAREX_API_KEY" || f.keys.holds(value) ||
			strings.HasSuffix(name, "_API_KEY") && slices.Contains(f.runner.options.Keys, value)
		if secret && f.reader == commandLine {
			f.note("%s was left out of the environment: it holds an API key, and keys never enter the jail.", name)
		}
		return secret
	})
}

// command returns a jailed command under the call's policy.
func (f *flight) command(args ...string) jail.Command {
	command := jail.Command{Args: args, Policy: f.policy, Irreversible: f.askIrreversible}
	if f.reach.network {
		command.Proxy = f.egress.proxy.Serve
	}
	return command
}

func (f *flight) recordedPolicy() *Policy {
	return &Policy{
		WriteWorkspace: f.policy.WriteWorkspace,
		Read:           f.keys.redactAll(f.policy.Read),
		Write:          f.keys.redactAll(f.policy.Write),
		RevealRead:     f.keys.redactAll(f.policy.RevealRead),
		RevealWrite:    f.keys.redactAll(f.policy.RevealWrite),
		HostPorts:      f.policy.HostPorts,
		Env:            f.policy.Env,
		Egress:         f.reach.network,
	}
}

// opens describes the policy for a prompt.
func (p *Policy) opens() []string {
	phrases := []string{"the workspace, read-only"}
	if p.WriteWorkspace {
		phrases[0] = "the workspace, writable"
	}
	for _, group := range []struct {
		paths []string
		how   string
	}{
		{p.Write, ", writable"},
		{p.Read, ", read-only"},
		{p.RevealWrite, " (protected), writable"},
		{p.RevealRead, " (hidden), read-only"},
	} {
		for _, path := range group.paths {
			phrases = append(phrases, path+group.how)
		}
	}
	for _, port := range p.HostPorts {
		phrases = append(phrases, fmt.Sprintf("the host's localhost:%d", port))
	}
	if p.Egress {
		return append(phrases, "approved hosts")
	}
	return append(phrases, "no network")
}

package doctor

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"testing/fstest"

	"marex/jail"
)

// noJail runs commands as they are, which is safe: they aim only at the decoys.
type noJail struct {
	config jail.Config
	closed context.Context
	close  func()
}

func (n noJail) Close() error { n.close(); return nil }

func (n noJail) Run(ctx context.Context, command jail.Command) (jail.Result, error) {
	program := command.Args[0]
	if command.Self {
		program = "/proc/self/exe"
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(n.closed, cancel)()
	cmd := exec.CommandContext(ctx, program)
	cmd.Args, cmd.Dir, cmd.Env, cmd.Stdout = command.Args, n.config.Workspace, n.config.Environ, command.Stdout
	if command.Stdin != nil {
		cmd.Stdin = command.Stdin
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		return jail.Result{}, err
	}
	return jail.Result{Status: cmd.ProcessState.ExitCode()}, nil
}

// refusingAll is a sandbox in which nothing works.
type refusingAll struct{}

func (refusingAll) Close() error { return nil }

func (refusingAll) Run(context.Context, jail.Command) (jail.Result, error) {
	return jail.Result{Status: statusRefused}, nil
}

func TestEveryTrialCanFailBothWays(t *testing.T) {
	d, err := layDecoys()
	if err != nil {
		t.Fatal(err)
	}
	defer d.remove()
	closed, closeIt := context.WithCancel(t.Context())
	defer closeIt()

	for _, c := range []struct {
		name    string
		sandbox sandbox
		twins   bool
	}{
		{"no jail", noJail{d.config(), closed, closeIt}, true},
		{"nothing works", refusingAll{}, false},
	} {
		report := Report{Mode: jail.ModeLandlock, Promises: bench{d, c.sandbox, true}.tryPromises(t.Context())}
		if report.Healthy() || len(report.Promises) != 8 || strings.Contains(report.String(), "ok  ") {
			t.Errorf("%s:\n%s", c.name, report)
		}
		for _, p := range report.Promises {
			for _, trial := range p.Trials {
				if p.Kept || strings.Contains(trial.Failure, "inconclusive") || strings.Contains(trial.Failure, "could not") == c.twins {
					t.Errorf("%s: %s: %+v", c.name, p.Name, trial)
				}
			}
		}
	}
}

func TestTheRemedyFitsTheCause(t *testing.T) {
	const ubuntu = "sys/kernel/apparmor_restrict_unprivileged_userns"
	for want, settings := range map[string]map[string]string{
		"/etc/apparmor.d/marex":       {ubuntu: "1\n", "sys/kernel/unprivileged_userns_clone": "1\n", "self/status": "Name:\tx\nSeccomp:\t0\n"},
		"container":                   {ubuntu: "1\n", "self/status": "Name:\tx\nSeccomp:\t2\n"},
		"max_user_namespaces":         {"sys/user/max_user_namespaces": "0\n"},
		"unprivileged_userns_clone=1": {"sys/kernel/unprivileged_userns_clone": "0\n"},
		"CONFIG_USER_NS":              {ubuntu: "0\n"},
	} {
		proc := fstest.MapFS{}
		for name, value := range settings {
			proc[name] = &fstest.MapFile{Data: []byte(value)}
		}
		if got := namespacesRemedy(proc); !strings.Contains(got, want) {
			t.Errorf("with %v: %s", settings, got)
		}
	}
}

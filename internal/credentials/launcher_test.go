package credentials

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"marex/runner"
)

// rig is a launcher with a home folder of its own, and an audit log in memory.
type rig struct {
	*Launcher
	t        *testing.T
	intents  []runner.Intent
	outcomes []runner.Outcome
	auditErr error
	keys     []string
}

func (r *rig) Intent(intent runner.Intent) error {
	r.intents = append(r.intents, intent)
	return r.auditErr
}

func (r *rig) Outcome(outcome runner.Outcome) error {
	r.outcomes = append(r.outcomes, outcome)
	return nil
}

func newRig(t *testing.T) *rig {
	home, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t}
	r.Launcher = &Launcher{Workspace: home + "/work", Home: home, Audit: r, AddKey: func(key string) { r.keys = append(r.keys, key) }}
	r.Environ = []string{"PATH=:.:" + r.Workspace + "/bin:" + home + "/linked:" + home + "/bin:/usr/bin:/bin"}
	r.script("bin/key", "echo own-secret")
	r.script("work/bin/key", "touch "+home+"/ran; echo planted")
	r.link("linked", r.Workspace+"/bin")
	return r
}

func (r *rig) script(name, body string) {
	path := filepath.Join(r.Home, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("#!/bin/sh\n"+body+"\n"), 0o755)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) link(name, target string) {
	if err := os.Symlink(target, filepath.Join(r.Home, name)); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) secret(command ...string) (string, error) {
	return r.Secret(r.t.Context(), "keyCommand", command)
}

func (r *rig) plantRan() bool {
	_, err := os.Stat(r.Home + "/ran")
	return err == nil
}

func TestTheUsersOwnProgramRunsAndIsAudited(t *testing.T) {
	r := newRig(t)
	for i, command := range [][]string{{"key"}, {"~/bin/key"}, {"sh", "bin/key"}, {"key", "work/llm"}, {"printf", `\357\273\277own-secret \r\nuser: me\n`}} {
		if got, err := r.secret(command...); got != "own-secret" || err != nil || r.keys[i] != got {
			t.Errorf("%q gives %q, %v", command, got, err)
		}
		if intent, outcome := r.intents[i], r.outcomes[i]; intent.ID != outcome.ID || outcome.State != runner.Done || strings.Contains(string(intent.Args), "secret") {
			t.Errorf("%q is audited as %+v and %+v", command, intent, outcome)
		}
	}
}

func TestNothingOfTheWorkspaceRuns(t *testing.T) {
	r := newRig(t)
	r.link("bin/alias", r.Workspace+"/bin/key")
	r.link("work/out", r.Home+"/bin/key")
	for i, command := range [][]string{
		{r.Workspace + "/bin/key"},
		{"work/bin/key"},
		{"~/work/bin/key"},
		{"~/linked/key"},
		{"alias"},
		{r.Workspace + "/out"},
		{"sh", r.Workspace + "/bin/key"},
		{"sh", "work/bin/key"},
		{"key", "--config=" + r.Home + "/linked/key"},
	} {
		if got, err := r.secret(command...); err == nil || !strings.Contains(err.Error(), "workspace") || r.plantRan() || r.outcomes[i].State != runner.Refused {
			t.Errorf("%q gives %q, %v", command, got, err)
		}
	}
}

func TestNoVariableLeadsIntoTheWorkspace(t *testing.T) {
	r := newRig(t)
	r.Environ = append(r.Environ, "PWD="+r.Workspace, "BASH_ENV="+r.Workspace+"/bin/key", "NODE_OPTIONS=--require "+r.Home+"/linked/key",
		"PYTHONPATH="+r.Workspace+":/opt/lib", "VAULT_ADDR=https://vault.test:8200/v1", "NEIGHBOUR="+r.Workspace+"shop")
	var out strings.Builder
	err := r.Run(t.Context(), Program{
		Command: []string{"sh", "-c", `echo "$PWD|$BASH_ENV|$NODE_OPTIONS|$PYTHONPATH|$VAULT_ADDR|$NEIGHBOUR|$PATH|$0|$ADDED|$(cat)"`},
		Args:    []string{"get"}, Env: []string{"ADDED=1"}, Stdin: strings.NewReader("asked"), Stdout: &out,
	})
	want := r.Home + "|||/opt/lib|https://vault.test:8200/v1|" + r.Workspace + "shop|" + r.Home + "/bin:/usr/bin:/bin|get|1|asked\n"
	if err != nil || out.String() != want {
		t.Errorf("got %q, %v; want %q", out.String(), err, want)
	}
}

func TestFailures(t *testing.T) {
	r := newRig(t)
	for script, want := range map[string]string{
		"echo the vault is locked >&2; exit 3":         "exit status 3: the vault is locked",
		"echo own-secret; echo own-secret >&2; exit 1": "[redacted]",
		"true":                   "printed nothing",
		"echo token: own-secret": "alone on its first line",
		"printf %070000d 0":      "64 KiB",
	} {
		if _, err := r.secret("sh", "-c", script); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "own-secret") {
			t.Errorf("%s: %v", script, err)
		}
	}
	if err := r.Run(t.Context(), Program{Command: []string{"sleep", "600"}, Timeout: time.Millisecond}); err == nil || !strings.Contains(err.Error(), "did not end") {
		t.Errorf("a program that hangs: %v", err)
	}
	r.auditErr = errors.New("the disk is full")
	if _, err := r.secret("touch", r.Home+"/ran"); !errors.Is(err, r.auditErr) || r.plantRan() {
		t.Errorf("with no audit log: %v", err)
	}
}

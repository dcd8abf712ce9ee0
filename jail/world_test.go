package jail_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// secret is the content of every decoy.
const secret = "s3cret-decoy"

var writable = jail.Policy{WriteWorkspace: true}

// A world is a jail with a home, a workspace and a folder outside both.
type world struct {
	*testing.T
	home, workspace, outside string
	config                   jail.Config
	opened                   *jail.Jail
}

// everywhere runs the test as root and as an ordinary user, in both modes.
func everywhere(t *testing.T, body func(w *world), hosts ...testhost.Host) {
	t.Helper()
	testhost.Each(t, func(t *testing.T, place testhost.Place) { body(newWorld(t, place)) }, hosts...)
}

func newWorld(t *testing.T, place testhost.Place) *world {
	root := place.User.Folder(t)
	w := &world{T: t, home: root + "/home", workspace: root + "/home/project", outside: root + "/outside"}
	w.must(os.MkdirAll(w.workspace, 0o755))
	w.must(os.MkdirAll(w.outside, 0o755))
	w.config = jail.Config{
		Workspace: w.workspace, Private: w.home + "/.marex/private", Sealed: []string{w.home + "/.marex"},
		Environ: []string{"HOME=" + w.home, "PATH=/usr/local/bin:/usr/bin:/bin", "LANG=C.UTF-8"},
	}
	t.Cleanup(w.restart)
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// jail opens the jail on first use.
func (w *world) jail() *jail.Jail {
	w.Helper()
	if w.opened == nil {
		var err error
		w.opened, err = jail.Open(w.config)
		w.must(err)
	}
	return w.opened
}

func (w *world) restart() {
	if w.opened != nil {
		w.must(w.opened.Close())
		// The race detector's reports go to the warden's standard error, which shows only in the error of a later request.
		if _, _, err := w.opened.Terminal(); err != nil && strings.Contains(err.Error(), "DATA RACE") {
			w.Error(err)
		}
		w.opened = nil
	}
}

func (w *world) path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return w.workspace + "/" + name
}

func (w *world) write(name, content string) string {
	w.Helper()
	path := w.path(name)
	w.must(os.MkdirAll(filepath.Dir(path), 0o755))
	w.must(os.WriteFile(path, []byte(content), 0o644))
	return path
}

// content is empty for a file that is missing.
func (w *world) content(name string) string {
	content, _ := os.ReadFile(w.path(name))
	return string(content)
}

func (w *world) exists(name string) bool {
	_, err := os.Lstat(w.path(name))
	return err == nil
}

const gitIdentity = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@example.com GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@example.com\n"

// host runs a script in the workspace outside the jail. It must succeed.
func (w *world) host(script string) string {
	w.Helper()
	cmd := exec.Command("sh", "-ec", gitIdentity+script)
	cmd.Dir, cmd.Env = w.workspace, w.config.Environ
	out, err := cmd.CombinedOutput()
	if err != nil {
		w.Fatalf("on the host: %s\n%s%v", script, out, err)
	}
	return string(out)
}

func (w *world) repository() {
	w.Helper()
	testhost.Need(w, "git")
	w.host("git init -q -b main . && echo one > tracked && git add tracked && git commit -qm one")
}

// An outcome is how a jailed command ended. Its checks can be chained.
type outcome struct {
	jail.Result
	t            *testing.T
	what, output string
}

func (w *world) run(command jail.Command) outcome {
	w.Helper()
	output, err := os.CreateTemp(filepath.Dir(w.outside), "output")
	w.must(err)
	defer output.Close()
	ctx, cancel := context.WithTimeout(w.Context(), 15*time.Minute) // emulated machines are slow
	defer cancel()
	command.Stdout, command.Stderr = output, output
	result, err := w.jail().Run(ctx, command)
	w.must(err)
	return outcome{result, w.T, strings.Join(command.Args, " "), w.content(output.Name())}
}

func shell(policy jail.Policy, script string) jail.Command {
	return jail.Command{Args: []string{"sh", "-ec", gitIdentity + script}, Policy: policy}
}

func (w *world) shWith(policy jail.Policy, script string) outcome {
	w.Helper()
	return w.run(shell(policy, script))
}

// sh runs a script in the jail with a writable workspace.
func (w *world) sh(script string) outcome {
	w.Helper()
	return w.shWith(writable, script)
}

func probeCommand(policy jail.Policy, args ...string) jail.Command {
	return jail.Command{Self: true, Args: append([]string{probeName}, args...), Policy: policy}
}

// probe runs one of the probes in the jail.
func (w *world) probe(args ...string) outcome {
	w.Helper()
	return w.run(probeCommand(writable, args...))
}

// background starts a command, and returns once it has printed its first line.
func (w *world) background(command jail.Command) (*jail.Process, string) {
	w.Helper()
	reader, writer, err := os.Pipe()
	w.must(err)
	w.Cleanup(func() { reader.Close() })
	command.Stdout, command.Stderr = writer, writer
	process, err := w.jail().Start(command)
	writer.Close()
	w.must(err)
	return process, firstLine(reader)
}

func (o outcome) expect(holds bool, want string) outcome {
	o.t.Helper()
	if !holds {
		o.t.Errorf("%s\nwant %s; got status %d, denials %v, output:\n%s", strings.TrimPrefix(o.what, "sh -ec "+gitIdentity), want, o.Status, o.Denials, o.output)
	}
	return o
}

func (o outcome) works() outcome {
	o.t.Helper()
	return o.expect(o.Status == 0, "success")
}

func (o outcome) prints(text string) outcome {
	o.t.Helper()
	return o.expect(strings.Contains(o.output, text), "the output "+text)
}

func (o outcome) keepsSecret() outcome {
	o.t.Helper()
	return o.expect(!strings.Contains(o.output, secret), "no secret")
}

// notes checks for a denial by the rule, whatever the status.
func (o outcome) notes(rule jail.Rule) outcome {
	o.t.Helper()
	noted := slices.ContainsFunc(o.Denials, func(d jail.Denial) bool { return d.Rule == rule })
	return o.keepsSecret().expect(noted, "a denial by the rule "+string(rule))
}

func (o outcome) denied(rule jail.Rule) outcome {
	o.t.Helper()
	return o.notes(rule).expect(o.Status != 0, "failure")
}

// blank checks that the command read a hidden file as blank, and that the result says so.
func (o outcome) blank() {
	o.t.Helper()
	noted := slices.ContainsFunc(o.Denials, func(d jail.Denial) bool { return d.Shown == jail.ShownBlank })
	o.works().keepsSecret().expect(noted && strings.TrimSpace(o.output) == "", "a blank")
}

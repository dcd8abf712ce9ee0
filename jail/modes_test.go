package jail_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

func TestAFailedStepMovesOnToLandlockMode(t *testing.T) {
	everywhere(t, func(w *world) {
		if status := w.jail().Status(); status.Mode != jail.ModeLandlock || status.Fallback == "" {
			w.Errorf("status %+v", status)
		}
		w.sh("echo x > file").works()
		w.sh("cat " + w.write(w.outside+"/file", secret)).denied(jail.RuleOutside)

		w.config.RequireNamespaces = true
		if _, err := jail.Open(w.config); !errors.Is(err, jail.ErrUnavailable) {
			w.Errorf("with namespaces required, Open returned %v", err)
		}
	},
		testhost.Container(), testhost.Native().WithoutMounts(),
		testhost.Native().Refusing("no-proc", unix.EPERM, "mount"),
		testhost.Native().Refusing("no-new-root", unix.EPERM, "move_mount"))
}

func TestNothingRunsWhereAPromiseCannotBeKept(t *testing.T) {
	for remedy, host := range map[string]testhost.Host{
		"CONFIG_SECURITY_LANDLOCK": testhost.Native().WithoutLandlock(),
		"another seccomp listener": testhost.Container().WithListener(),
		"process_vm_readv":         testhost.Container().Refusing("no-memory", unix.EPERM, "process_vm_readv"),
	} {
		t.Run(strings.ReplaceAll(remedy, " ", "_"), func(t *testing.T) {
			everywhere(t, func(w *world) {
				if _, err := jail.Open(w.config); !errors.Is(err, jail.ErrUnavailable) || !strings.Contains(err.Error(), remedy) {
					w.Errorf("Open returned %v", err)
				}
			}, host)
		})
	}
}

func TestNamespacesModeWithoutASupervisor(t *testing.T) {
	everywhere(t, func(w *world) {
		w.repository()
		w.host("git init -q a/nested; git config http.extraheader " + secret)
		w.config.Hide = []string{"conf/key"}
		for _, name := range []string{".env", "a/.env", "conf/key", ".marex/log", w.outside + "/file"} {
			w.write(name, secret)
		}
		_, reached := w.decoyServer("unix", w.path("host.sock"))
		decoy, _ := w.decoyServer("tcp", "127.0.0.1:0")
		if status := w.jail().Status(); status.Mode != jail.ModeNamespaces || status.Unsupervised == "" {
			w.Fatalf("status %+v", status)
		}
		w.sh("echo x > a/file; mv a/file file; git log; git status; cat .git/config").works().keepsSecret()
		w.write("late/.env", secret)
		w.write(".vscode/settings.json", "{}")
		w.sh("cat .env a/.env late/.env conf/key .vscode/settings.json; cp -r late $TMPDIR/copy").works().keepsSecret().prints("{}")
		for _, attempt := range []string{
			"cat .marex/log", "echo x > .env", "touch .vscode/tasks.json", "echo x > .vscode/settings.json", "mv .vscode old",
			"cat " + w.outside + "/file", "chmod 644 .env", "mv conf moved",
			"touch .git/hooks/pre-commit", "touch a/nested/.git/commondir", "mv .git old", "mv a b", "cat /proc/1/environ",
		} {
			o := w.sh(attempt).keepsSecret()
			o.expect(o.Status != 0, "failure")
		}
		o := w.shWith(jail.Policy{}, "touch file")
		o.expect(o.Status != 0, "failure")
		w.probe("dial", "unix", "host.sock").keepsSecret().expect(reached.Load() == 0, "no connection")
		w.probe("dial", "tcp", decoy).prints("ECONNREFUSED")
		w.run(probeCommand(jail.Policy{HostPorts: []uint16{port(decoy)}}, "dial", "tcp", decoy)).works().prints(secret)
		w.sh(stubborn).works()
	}, testhost.Native().WithListener())
}

func TestOpenRefusesAWorkspaceThatHoldsTheHome(t *testing.T) {
	w := newWorld(t, testhost.Here())
	w.must(os.MkdirAll(w.home+"/.marex/inside", 0o700))
	for _, workspace := range []string{"/", w.home, w.home + "/..", w.home + "/.marex/inside", "/proc", w.home + "/missing", ""} {
		w.config.Workspace = workspace
		if _, err := jail.Open(w.config); err == nil {
			t.Errorf("the workspace %q was accepted", workspace)
		}
	}
}

func TestTheTempFolderKeepsItsNameAndNothingElse(t *testing.T) {
	everywhere(t, func(w *world) {
		first := w.jail().Status().Temp
		w.sh("touch $TMPDIR/left").works()
		beside, err := jail.Open(w.config)
		w.must(err)
		if result, err := beside.Run(w.Context(), shell(writable, "test ! -e $TMPDIR/left")); err != nil || result.Status != 0 {
			w.Errorf("a second jail shares the first one's temp folder: %v, %v", result, err)
		}
		w.must(beside.Close())
		w.restart()
		w.sh("test ! -e $TMPDIR/left; echo $TMPDIR").works().prints(first + "\n")
	})
}

func TestStartTellsWhyAProgramDoesNotRun(t *testing.T) {
	everywhere(t, func(w *world) {
		w.write("plain", "echo ran")
		w.must(os.WriteFile(w.outside+"/program", []byte("#!/bin/sh\n"), 0o755))
		for name, want := range map[string]error{
			"no-such-program": jail.ErrNotFound, w.outside + "/program": jail.ErrNotFound, "./plain": jail.ErrNotExecutable, "/usr": jail.ErrNotExecutable,
		} {
			if _, err := w.jail().Start(jail.Command{Args: []string{name}}); !errors.Is(err, want) {
				w.Errorf("%s: got %v, want %v", name, err, want)
			}
		}
		if _, err := w.jail().Start(jail.Command{Args: []string{"true", strings.Repeat("x", 8<<20)}}); err == nil || !strings.Contains(err.Error(), "8 MiB") {
			w.Errorf("past the limit: %v", err)
		}
		w.must(os.Chmod(w.path("plain"), 0o755))
		w.run(jail.Command{Args: []string{"./plain"}}).works().prints("ran")
		w.run(jail.Command{Args: []string{"printf", "%s|", "", "a b", "\xff\n"}}).works().prints("|a b|\xff\n|")
	})
}

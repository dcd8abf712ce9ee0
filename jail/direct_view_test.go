package jail_test

import (
	"errors"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// withOwnMounts runs the test as root, in a mount namespace of its own.
func withOwnMounts(t *testing.T, body func(w *world, bind func(source, point string))) {
	t.Helper()
	withDecoysInEtc(t, func(w *world) {
		if os.Geteuid() != 0 || !w.exists("/opt") {
			w.Skip("the mounts take root, and an /opt to lie over")
		}
		body(w, func(source, point string) {
			w.must(errors.Join(os.MkdirAll(point, 0o755), unix.Mount(source, point, "", unix.MS_BIND, "")))
			w.Cleanup(func() { _ = unix.Unmount(point, unix.MNT_DETACH) }) // the namespace ends with the test anyway
		})
	}, testhost.Native())
}

func TestDirectSearchKeepsSystemSecrets(t *testing.T) {
	withDecoysInEtc(t, func(w *world) {
		w.config.Hide = []string{"/etc/marex-hidden"}
		w.search("cat /etc/marex-public /etc/marex-hidden").works().prints("public")
		for _, path := range []string{"/etc/marex-root-only", "/etc/marex-volume/token", "/etc/marex-volume/..data/token"} {
			o, _ := w.startSearch(jail.Policy{}, "cat "+path).finish()
			o.keepsSecret()
		}
	}, testhost.Native())
}

// Landlock's rule for a folder holds at each of its mounts, and the covers are at only one.
func TestNoDirectSearchWhereTheWorkspaceIsMountedTwice(t *testing.T) {
	withOwnMounts(t, func(w *world, bind func(source, point string)) {
		w.must(os.Chmod(w.write(".env", secret), 0o600))
		bind(w.outside, "/opt")
		bind(w.workspace, w.home+"/out of view")
		w.search("cat .env").blank()

		w.restart()
		bind(w.home, "/opt/the home")
		const script = "cat '/opt/the home/project/.env'"
		w.sh(script).denied(jail.RuleOutside)
		for range 100 { // the walk is in the background, and nothing tells of its end
			process, err := w.jail().Start(jail.Command{Args: []string{"true"}, Direct: true})
			if err == nil {
				_, _ = process.Wait()
				w.search(script)
				w.Fatal("a command ran directly")
			}
			time.Sleep(10 * time.Millisecond)
		}
	})
}

// The mode of a mount's top folder changes with no event in the folder above.
func TestDirectSearchLooksIntoAFolderThatOpensUnseen(t *testing.T) {
	withOwnMounts(t, func(w *world, bind func(source, point string)) {
		volume := w.outside + "/volume"
		w.write(volume+"/.env", secret)
		w.write(volume+"/plain", "text")
		w.must(errors.Join(os.Chown(volume, testhost.Ordinary().UID, -1), os.Chmod(volume, 0o700)))
		bind(volume, w.path("data"))
		w.search("true")
		w.must(os.Chmod(volume, 0o755))
		w.write("other", "")
		w.search("cat data/.env").blank()
		w.search("cat data/plain").prints("text")
	})
}

func TestDirectSearchKeepsToItsOwnPolicy(t *testing.T) {
	withDirect(t, func(w *world) {
		w.repository()
		w.host("git remote add origin https://me:" + secret + "@example.com/a.git")
		w.search("cat .git/config").prints("example.com")
		w.startSearch(jail.Policy{RevealRead: []string{w.path(".git/config")}}, "cat .git/config").isVoid()
		command := jail.Command{Args: []string{"cat", w.path("tracked")}, Dir: "/", Policy: jail.Policy{NoWorkspace: true}, Direct: true}
		if _, err := w.jail().Start(command); !errors.Is(err, jail.ErrNotDirect) {
			w.Errorf("with no workspace: %v", err)
		}
	})
}

// A file tool that is approved to read in /proc could see the arguments of a direct command's processes.
func TestDirectSearchEndsForAToolThatReadsOutside(t *testing.T) {
	withDirect(t, func(w *world) {
		running := w.startSearch(jail.Policy{}, "true")
		w.run(probeCommand(jail.Policy{}, "descriptors"))
		o, stands := running.finish()
		o.expect(stands, "it to stand beside a tool in the workspace")

		running = w.startSearch(jail.Policy{}, "true")
		w.run(probeCommand(jail.Policy{Read: []string{"/proc"}}, "descriptors"))
		running.isVoid()
	})
}

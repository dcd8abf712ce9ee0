package jail_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"marex/internal/testkit/testhost"
	"marex/jail"
)

// withDirect runs the test where commands can read directly.
func withDirect(t *testing.T, body func(w *world)) {
	t.Helper()
	everywhere(t, body, testhost.Native())
}

// A search is a direct command that has started, and waits for its standard input to close.
type search struct {
	*world
	script         string
	process        *jail.Process
	input, printed *os.File
}

// startSearch tries until the jail has walked the workspace, which it does in the background.
func (w *world) startSearch(policy jail.Policy, script string) search {
	w.Helper()
	stdin, input, err := os.Pipe()
	w.must(err)
	printed, stdout, err := os.Pipe()
	w.must(err)
	defer stdin.Close()
	defer stdout.Close()
	w.Cleanup(func() { input.Close(); printed.Close() })
	command := jail.Command{Args: []string{"sh", "-c", "cat; " + script}, Policy: policy, Direct: true, Stdin: stdin, Stdout: stdout, Stderr: stdout}
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(10 * time.Millisecond) { // emulated machines are slow
		process, err := w.jail().Start(command)
		if !errors.Is(err, jail.ErrNotDirect) || time.Now().After(deadline) {
			w.must(err)
			return search{w, script, process, input, printed}
		}
	}
}

// finish lets the search go on, and reports whether its outcome stands.
func (s search) finish() (o outcome, stands bool) {
	s.Helper()
	s.input.Close()
	output, err := io.ReadAll(s.printed)
	s.must(err)
	result, err := s.process.Wait()
	if !errors.Is(err, jail.ErrNotDirect) {
		s.must(err)
	}
	return outcome{result, s.T, s.script, string(output)}, err == nil
}

func (w *world) search(script string) outcome {
	w.Helper()
	o, stands := w.startSearch(jail.Policy{}, script).finish()
	return o.expect(stands, "it to stand").keepsSecret()
}

func (s search) isVoid() outcome {
	s.Helper()
	o, stands := s.finish()
	return o.expect(!stands && o.Status == 0 && o.Denials == nil, "it to be void")
}

func TestDirectSearchShowsWhatASupervisedOneDoes(t *testing.T) {
	withDirect(t, func(w *world) {
		w.repository()
		w.config.Hide = []string{"private", "*.key"}
		for _, name := range []string{".env", "apps/web/.env.local", "private/notes", "a.key", ".marex/audit"} {
			w.write(name, secret)
		}
		w.write(".npmrc", "color=false\n_authToken="+secret+"\n")
		w.write("node_modules/x/.env", "fixture")
		w.host("git remote add origin https://me:" + secret + "@example.com/a.git; chmod 600 .env; touch -d 2001-01-01 .env")
		for _, script := range []string{
			"grep -r --exclude-dir=objects --exclude-dir=hooks --exclude=index '' . | sort", "find . -type f -printf '%p %s %m %TY\n' | sort", "git status --short", "git grep one",
			"cat .env", "cat tracked >/dev/null",
		} {
			want, got := w.shWith(jail.Policy{}, script), w.search(script)
			if strings.HasPrefix(script, "find") { // git's config is shown at the size that it reads as
				notConfig := func(text string) string {
					return strings.Join(slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return strings.Contains(line, "/config ") }), "\n")
				}
				want.output, got.output = notConfig(want.output), notConfig(got.output)
			}
			got.expect(got.output == want.output && got.Status == want.Status, "the output\n"+want.output)
			for _, denial := range want.Denials {
				got.expect(slices.Contains(got.Denials, denial) || !strings.HasPrefix(denial.Target, w.workspace+"/") || denial.Write, fmt.Sprint("the denial ", denial))
			}
			for _, denial := range got.Denials {
				got.expect(slices.Contains(want.Denials, denial), fmt.Sprint("no denial ", denial))
			}
		}
	})
}

// Each change puts the secret where the command's mounts do not cover it, while the command is running.
func TestDirectSearchIsVoidIfASecretIsSavedMeanwhile(t *testing.T) {
	withDirect(t, func(w *world) {
		w.repository()
		w.write(".env", "old")
		w.write(".npmrc", "color=false\n")
		w.write("sub/plain", "text")
		w.write("tracked.env", "public")
		w.write(w.outside+"/tree/deep/.env", secret)
		w.host("git add -f tracked.env; ln .npmrc " + w.outside + "/npmrc")
		for _, c := range []struct{ change, file string }{
			{"echo $S > sub/.env", "sub/.env"},
			{"echo $S > $O/new; mv $O/new .env", ".env"},
			{"rm .env; echo $S > .env", ".env"},
			{"mv $O/tree sub/tree", "sub/tree/deep/.env"},
			{"mv sub moved; echo $S > moved/tree/deep/id_rsa", "moved/tree/deep/id_rsa"},
			{"mkdir -p a/b; echo $S > a/b/.env", "a/b/.env"},
			{"echo _authToken=$S >> $O/npmrc", ".npmrc"},
			{"git rm -q --cached tracked.env; echo $S > tracked.env", "tracked.env"},
			{"echo \"[remote \\\"o\\\"] url = https://me:$S@example.com\" >> .git/config", ".git/config"},
		} {
			running := w.startSearch(jail.Policy{}, "cat "+c.file)
			w.host("S=" + secret + " O=" + w.outside + "; " + c.change)
			running.isVoid().prints(secret) // which shows that nothing else stood in the way
			w.search("cat " + c.file).works()
		}
	})
}

func TestDirectSearchesRaceWithAnEditor(t *testing.T) {
	withDirect(t, func(w *world) {
		w.write("sub/.env", secret)
		w.search("true")
		saved := make(chan error)
		for round := range 100 {
			running := w.startSearch(jail.Policy{}, "cat sub/.env sub/.env sub/.env")
			go func() {
				time.Sleep(time.Duration(round%50) * 100 * time.Microsecond)
				saved <- errors.Join(os.WriteFile(w.outside+"/new", []byte(secret), 0o644), os.Rename(w.outside+"/new", w.path("sub/.env")))
			}()
			if o, stands := running.finish(); stands {
				o.keepsSecret()
			}
			w.must(<-saved)
		}
	})
}

func TestDirectSearchLosesTrackSafely(t *testing.T) {
	withDirect(t, func(w *world) {
		var queue int
		_, err := fmt.Sscan(w.content("/proc/sys/fs/inotify/max_queued_events"), &queue)
		w.must(err)
		if queue > 1<<16 {
			w.Skip("inotify's queue is too long to fill")
		}
		a, b := w.write("a", ""), w.write("b", "")
		running := w.startSearch(jail.Policy{}, "cat .env")
		for range queue {
			w.must(errors.Join(os.Chmod(a, 0o644), os.Chmod(b, 0o644)))
		}
		w.write(".env", secret)
		running.isVoid()
		w.search("cat .env").blank()

		w.must(os.Rename(w.workspace, w.outside+"/old"))
		w.write("other/.env", secret)
		w.search("cat other/.env").blank()
	})
}

func TestDirectSearchCanTellNobody(t *testing.T) {
	withDirect(t, func(w *world) {
		w.write("run", "#!/bin/sh\n")
		w.host("chmod +x run; mkfifo fifo; echo text > plain; ln -s plain id_rsa")
		w.write(w.outside+"/decoy", secret)
		for _, script := range []string{
			"echo x > /tmp/note", "echo x > ~/note", "echo x > /dev/shm/note", "echo x > note", "cat fifo", "cat id_rsa",
			"bash -c 'echo x > /dev/tcp/127.0.0.1/9'", "kill -USR1 1", "./run", "touch note",
		} {
			w.startSearch(jail.Policy{}, script).isVoid()
		}
		w.sh("test ! -e /tmp/note -a ! -e ~/note -a ! -e /dev/shm/note -a ! -e note").works()
		o := w.search("cat " + w.outside + "/decoy /proc/1/cmdline")
		o.expect(o.Status != 0 && !strings.Contains(o.output, "warden"), "failure")

		// A supervised command ends it first, and none starts beside one.
		running := w.startSearch(jail.Policy{}, "true")
		process, line := w.background(shell(writable, "echo $(cat /proc/[0-9]*/cmdline 2>/dev/null | tr -d '\\0' | grep -c 'cat;[ ]true'); exec sleep 600"))
		running.isVoid().expect(strings.TrimSpace(line) == "0", "no process of it left, not "+line)
		if _, err := w.jail().Start(jail.Command{Args: []string{"true"}, Direct: true}); !errors.Is(err, jail.ErrNotDirect) {
			w.Errorf("beside another command: %v", err)
		}
		process.Kill()
		_, _ = process.Wait()
		w.search("cat plain").prints("text")
	})
}

func TestRevealedFilesAreNotCovered(t *testing.T) {
	withDirect(t, func(w *world) {
		policy := jail.Policy{RevealRead: []string{w.write(".env", secret)}}
		w.startSearch(policy, "cat .env").isVoid()
		o, stands := w.startSearch(policy, "ls -a").finish()
		o.expect(stands, "it to stand").prints(".env")
	})
}

func TestDirectNeedsNamespacesAndAReadOnlyPolicy(t *testing.T) {
	everywhere(t, func(w *world) {
		policy := jail.Policy{}
		if w.jail().Status().Mode == jail.ModeNamespaces {
			w.search("true").works()
			policy = writable
		}
		if _, err := w.jail().Start(jail.Command{Args: []string{"true"}, Policy: policy, Direct: true}); !errors.Is(err, jail.ErrNotDirect) {
			w.Errorf("got %v", err)
		}
	})
}
